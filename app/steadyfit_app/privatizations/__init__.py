"""/v1/privatizations, and those of one experiment."""
