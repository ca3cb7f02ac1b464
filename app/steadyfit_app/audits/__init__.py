"""The routes of /v1/audits."""
