"""A short soak, with one kill of each kind, and proof that its checks see what they are there to see."""

import re
from contextlib import contextmanager

import pytest

import steadyfit
from tests.soak import checks
from tests.soak.kills import VICTIMS
from tests.soak.soak import report, soaked

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("soak")]

_LAST = "(SELECT max(number) FROM {0} JOIN jobs ON jobs.id = job_id WHERE status = 'succeeded')"
RELEASE, AUDIT = (f"number = {_LAST.format(table)}" for table in ("releases", "evaluations"))
RELEASE_JOB = f"id = (SELECT job_id FROM releases WHERE {RELEASE})"
EXPERIMENT = "(SELECT id FROM experiments WHERE spec #>> '{training, epochs}' = '6' ORDER BY number DESC LIMIT 1)"
POINT = f"experiment_id = {EXPERIMENT} AND epoch = 2"


@pytest.fixture(scope="module")
def soak(tmp_path_factory):
    with soaked(tmp_path_factory.mktemp("soak"), len(VICTIMS), seed=0) as finished:
        yield finished


@pytest.fixture
def found_by(soak):
    with steadyfit.Client(soak.lab.deployment.url) as client:
        yield lambda check, **options: "\n".join(check(soak.lab, soak.users, client, **options))


@contextmanager
def tampered(lab, table, statement):
    """The table is put back afterwards, with its triggers and its foreign keys' cascades switched off."""
    lab.sql(f"CREATE TEMPORARY TABLE saved AS TABLE {table}")
    lab.sql(statement)
    try:
        yield
    finally:
        restore = f"DELETE FROM {table}; INSERT INTO {table} TABLE saved; DROP TABLE saved"
        lab.sql(f"SET session_replication_role = replica; {restore}; RESET session_replication_role")


def test_a_kill_of_each_kind_loses_nothing_doubles_nothing_and_leaves_the_ledger_exact(soak):
    print(*report(*soak), sep="\n")
    assert checks.faults(soak.lab, soak.users) == []
    assert sorted(kill.victim for kill in soak.kills) == sorted(VICTIMS)
    assert sum(bool(kill.jobs) for kill in soak.kills) >= len(VICTIMS) / 2
    ends = {(each.kind, each.ended_as) for each in soak.users.requests if not each.is_undisturbed}
    assert ends >= {(kind, "succeeded") for kind in ("experiments", "audits", "releases")}
    assert ("releases", "cap_exceeded") in ends


@pytest.mark.parametrize(
    ("table", "statement", "check", "fault"),
    [
        ("evaluations", f"DELETE FROM evaluations WHERE {AUDIT}", checks.one_resource_for_each_request, "is missing"),
        (
            "evaluations",
            f"UPDATE evaluations SET id = 'abc' WHERE {AUDIT}",
            checks.one_resource_for_each_request,
            "audits/abc is in the API, and nobody asked",
        ),
        (
            "soak.successes",
            f"UPDATE jobs SET status = 'succeeded' WHERE {RELEASE_JOB}",
            checks.each_job_ran_to_one_end,
            "after 2 successes",
        ),
        (
            "jobs",
            f"UPDATE jobs SET status = 'running' WHERE {RELEASE_JOB}",
            checks.each_job_ran_to_one_end,
            "is still running",
        ),
        (
            "curve_points",
            f"DELETE FROM curve_points WHERE {POINT}",
            checks.results_are_those_of_an_undisturbed_run,
            r"in its curve\n.* at the epochs \[0, 1, 3, ",
        ),
        (
            "evaluations",
            f"UPDATE evaluations SET result = jsonb_set(result, '{{with_noise, auc, value}}', '0.123') WHERE {AUDIT}",
            checks.results_are_those_of_an_undisturbed_run,
            "in its findings",
        ),
        (
            "soak.models",
            f"UPDATE releases SET model_sha256 = model_sha256 WHERE {RELEASE}",
            checks.each_release_has_one_model,
            "has had 2 models",
        ),
        (
            "releases",
            f"UPDATE releases SET spending = jsonb_set(spending, '{{mu}}', '0.5') WHERE {RELEASE}",
            checks.each_release_has_one_model,
            "is certified for",
        ),
        (
            "releases",
            f"UPDATE releases SET spending = jsonb_set(spending, '{{mu}}', '0.5') WHERE {RELEASE}",
            checks.ledgers_are_exact,
            "has passed its cap",
        ),
        (
            "jobs",
            f"UPDATE jobs SET status = 'failed' WHERE {RELEASE_JOB}",
            checks.ledgers_are_exact,
            "has ε = .*, and its models compose to",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and value.islower() else "",
)
def test_the_checks_notice_a_change_of_the_database(soak, found_by, table, statement, check, fault):
    with tampered(soak.lab, table, statement):
        assert re.search(fault, found_by(check))


def test_the_checks_notice_a_second_model_and_a_file_that_was_left(soak, found_by):
    rows = soak.lab.sql("SELECT artifact FROM releases WHERE artifact IS NOT NULL LIMIT 2")
    first, second = (soak.lab.artifacts / row.artifact for row in rows)
    content, left = first.read_bytes(), soak.lab.artifacts / "scratch/forgotten"
    first.write_bytes(second.read_bytes())
    left.touch()
    found = found_by(checks.each_release_has_one_model), found_by(checks.nothing_is_left_behind, seconds=0)
    first.write_bytes(content)
    left.unlink()
    assert ("other bytes" in found[0], "forgotten is still there" in found[1]) == (True, True)
