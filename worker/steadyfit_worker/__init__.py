"""Claims jobs from the table and runs each in a process of its own. All internal."""
