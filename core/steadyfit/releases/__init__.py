"""Models that may leave the lab."""
