"""The routes of /v1/dp-baselines."""
