"""The web pages, and the report, which is one of them as a file."""
