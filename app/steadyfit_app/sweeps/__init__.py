"""The routes under /v1/sweeps: grids of experiments, and their results."""
