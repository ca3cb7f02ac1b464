"""The routes under /v1/presets: the paper's experiments."""
