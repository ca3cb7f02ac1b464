"""Connecting to Postgres: with a user's own parameters, and through PgBouncer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest
from sqlalchemy import func, select, text

from steadyfit_cli.doctor.report import CheckFailure
from steadyfit_cli.doctor.servers import check_database
from steadyfit_store.database import OUTAGE, Database
from steadyfit_store.schema import migrate, require_current
from steadyfit_store.settings import Settings
from tests.support.servers import PgBouncer, eventually

pytestmark = pytest.mark.servers

OURS = {"work_mem": "64MB", "jit": "off", "random_page_cost": "1.1", "idle_in_transaction_session_timeout": "1min"}


def parsed(url):
    return Settings(database_url=url).database()


def shown(session, names):
    return {name: session.scalar(select(func.current_setting(name))) for name in names}


@pytest.fixture(params=["direct", "session", "transaction"])
def url(request, postgres):
    if request.param == "direct":
        yield postgres.new_database()
    else:
        with closing(PgBouncer(postgres, pool_mode=request.param)) as pooler:
            yield pooler.new_database()


def test_several_migrate_at_once_and_every_transaction_has_our_settings(url):
    with ThreadPoolExecutor() as threads:
        list(threads.map(migrate, [parsed(url)] * 3))
    with closing(Database(parsed(url), waits_when_frozen=False)) as database:
        require_current(database)
        for begin, isolation in [(database.reading, "repeatable read"), (database.writing, "read committed")] * 2:
            expected = OURS | {"transaction_isolation": isolation}
            with begin() as session:
                assert shown(session, expected) == expected


def test_a_transaction_that_is_left_idle_loses_its_locks_and_is_an_outage(url):
    with closing(Database(parsed(url), idle_seconds=0.5)) as database, psycopg.connect(url, autocommit=True) as other:
        with pytest.raises(OUTAGE), database.writing() as session:  # noqa: PT012
            session.execute(select(func.pg_advisory_xact_lock(1)))
            eventually(lambda: other.execute("SELECT pg_try_advisory_xact_lock(1)", prepare=False).fetchone()[0], 30)
            session.execute(select(1))
        with database.writing() as session:
            assert session.scalar(select(1)) == 1


def test_clients_that_share_one_connection_to_the_server_leave_nothing_on_it(postgres):
    with ExitStack() as stack:
        url = stack.enter_context(
            closing(PgBouncer(postgres, pool_mode="transaction", default_pool_size=1))
        ).new_database()
        clients = [stack.enter_context(closing(Database(parsed(url)))) for _ in range(2)]
        backends = set()
        for database in clients * 8:  # psycopg would prepare a statement on its sixth use
            with database.writing() as session:
                backends.add(session.scalar(select(func.pg_backend_pid())))
        other = stack.enter_context(psycopg.connect(url))
        assert backends == set(other.execute("SELECT pg_backend_pid()").fetchone())
        assert other.execute("SELECT name FROM pg_prepared_statements").fetchall() == []
        changed = "SELECT name FROM pg_settings WHERE name = ANY(%s) AND setting <> boot_val"
        assert other.execute(changed, [list(OURS)]).fetchall() == []


def test_pgbouncers_query_timeout_makes_a_frozen_postgres_an_outage(postgres):
    with (
        closing(PgBouncer(postgres, pool_mode="transaction", query_timeout=2)) as pooler,
        closing(Database(parsed(pooler.new_database()), waits_when_frozen=False)) as database,
    ):
        with pytest.raises(OUTAGE), ExitStack() as freeze, database.reading() as session:  # noqa: PT012
            session.execute(select(1))
            freeze.enter_context(postgres.frozen())
            session.execute(select(1))
        with database.reading() as session:
            assert session.scalar(select(1)) == 1


def test_a_users_own_options_and_timeouts_win_but_for_the_limit_that_leases_need(postgres):
    plain = postgres.new_database()
    with psycopg.connect(plain) as connection:
        connection.execute("CREATE SCHEMA lab")
    options = (
        "-csearch_path%3Dlab%20--work-mem%3D8MB%20-c%20jit_above_cost%3D5%20-cidle_in_transaction_session_timeout%3D0"
    )
    url = parsed(f"{plain}?options={options}&connect_timeout=30")
    migrate(url)
    with closing(Database(url)) as database, database.reading() as session:
        assert shown(session, OURS) == OURS | {"work_mem": "8MB"}
        assert session.scalar(text("SELECT schemaname FROM pg_tables WHERE tablename = 'jobs'")) == "lab"
        given = session.connection().connection.driver_connection.info.get_parameters()
        assert (given["connect_timeout"], given["keepalives_idle"]) == ("30", "5")


def test_doctor_says_where_options_go_that_pgbouncer_refuses(postgres):
    with closing(PgBouncer(postgres)) as pooler, pytest.raises(CheckFailure, match="ALTER ROLE"):
        check_database(Settings(database_url=f"{pooler.new_database()}?options=-cjit%3Don"))
