"""Data sets: finding, reading, splitting and transforming them."""
