"""Find, read and split data sets."""
