from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from steadyfit_store.database import Database
from steadyfit_store.schema import SchemaError, migrate, require_current
from steadyfit_store.tables import Base, DependencyRow


def test_the_migrations_build_exactly_the_tables(store):
    with store.database.reading() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


def test_an_old_database_is_told_the_command_and_migrating_twice_is_harmless(empty_settings):
    with closing(Database(empty_settings.database())) as database:
        with pytest.raises(SchemaError, match="steadyfit migrate"):
            require_current(database)
        for _ in range(2):
            migrate(empty_settings.database())
            require_current(database)


def test_a_newer_database_is_left_alone(store):
    with store.database.writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SchemaError, match="Upgrade steadyfit"):
        migrate(store.settings.database())


def test_foreign_keys_are_enforced(store):
    with pytest.raises(IntegrityError), store.database.writing() as session:
        session.add(DependencyRow(job_id=1, needs_id=2))
