"""The routes of /v1/releases, and of the data sets' ledgers."""
