"""Marks that run a test on one database. A test that uses `store` or `api` and has neither runs on both.

Leave a test on both if it touches what differs between them: locks and races, JSON columns, NUL and surrogates,
the range of integers, sorting, time, search, migrations or outages. So must the first test of any new query.
"""

import pytest

on_sqlite = pytest.mark.parametrize("empty_settings", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize(
    "empty_settings", [pytest.param("postgres", marks=pytest.mark.servers)], indirect=True
)
