"""The HTTP API: one folder for each resource. The routes are public; these modules are not."""
