"""The routes under /v1/experiments: submit, find and follow experiments, and read what they measured."""
