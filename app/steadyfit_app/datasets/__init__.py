"""The routes under /v1/datasets: upload, list and describe data sets."""
