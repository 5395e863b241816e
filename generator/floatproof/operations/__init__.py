"""What can be checked. Each operation has its columns, cases, right answers and models of faults."""
