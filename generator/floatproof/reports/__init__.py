"""What a check saves: the schemas, baselines, and a report as text, JUnit and Markdown."""
