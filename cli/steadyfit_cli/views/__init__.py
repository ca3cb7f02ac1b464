"""Print the service's answers for people to read."""
