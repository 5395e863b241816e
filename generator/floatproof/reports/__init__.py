"""The schemas of reports, audits and baselines, and their text, JUnit, Markdown and HTML."""
