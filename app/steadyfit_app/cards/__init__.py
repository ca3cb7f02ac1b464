"""The model card: one HTML file that explains a release, and may leave the lab with it."""
