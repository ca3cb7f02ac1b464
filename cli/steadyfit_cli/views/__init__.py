"""The service's answers, for people."""
