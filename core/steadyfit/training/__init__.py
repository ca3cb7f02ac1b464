"""Training the replicas."""
