"""docs/how-to/backup.md, by its own commands."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from steadyfit_store.schema import migrate
from steadyfit_store.settings import Settings
from steadyfit_store.tokens import create_token, revoke_token
from tests.cli.test_doctor import doctor
from tests.support.service import fill, release_from, serving

PAGE = (Path(__file__).parents[2] / "docs" / "how-to" / "backup.md").read_text()
BLOCKS = {
    section.partition("\n")[0]: "".join(blocks)
    for section in re.split(r"^#+ ", PAGE, flags=re.MULTILINE)
    if (blocks := re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
}
KINDS = [("SQLite", "a folder"), ("Postgres", "a bucket")]
PROGRAMS = {"SQLite": ["sqlite3"], "Postgres": ["pg_dump", "pg_restore", "rclone"]}


def saving(database, artifacts):
    return ["Start", f"Save {database}", f"Save {artifacts}"]


def restoring(database, artifacts):
    return ["Make the home", f"Restore {database}", f"Restore {artifacts}", "Migrate"]


def follow(headings, backup, settings):
    environment = os.environ | {f"STEADYFIT_{name.upper()}": str(value) for name, value in settings.items()}
    environment |= {"BACKUP": str(backup), "HOME": str(backup.parent)}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    script = "".join(BLOCKS[heading] for heading in headings)
    done = subprocess.run(["sh", "-euc", script], env=environment, cwd=backup.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_command_on_the_page_is_run_or_said_not_to_be():
    followed = {heading for kind in KINDS for heading in saving(*kind) + restoring(*kind)}
    assert BLOCKS.keys() - followed == {"With compose"}


@pytest.mark.servers
@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize(("database", "artifacts"), KINDS)
def test_a_running_deployment_is_restored_as_it_was_at_its_backup(database, artifacts, request, tmp_path):
    if lacking := [program for program in PROGRAMS[database] if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(lacking)}")
    old, new, backup = {"home": tmp_path / "old home"}, {"home": tmp_path / "new home"}, tmp_path / "the backup"
    if database == "Postgres":
        for settings in (old, new):
            settings["database_url"] = request.getfixturevalue("postgres").new_database()
            settings["artifacts_url"] = request.getfixturevalue("s3").new_url()
    migrate(Settings(**old).database())

    def served(api):
        api.http.headers["Authorization"] = f"Bearer {secret}"
        lists = ["/v1/experiments", "/v1/datasets", "/v1/releases", "/v1/datasets/mine/ledger"]
        parts = [f"{experiment}/{part}" for part in ("curves", "privatizations", "replicas")]
        return {path: api.http.get(path).raise_for_status().content for path in [*lists, *parts, f"{release}/model"]}

    with serving(Settings(**old)) as (api, store):
        experiment, release = fill(api, store)
        with store.database.writing() as session:
            token, secret = create_token(session, "", "lab")
        at_the_backup = served(api)
        follow(saving(database, artifacts), backup, old)
        release_from(api, store, experiment)
        spent = api.get("/v1/datasets/mine/ledger")["spent"]
        with store.database.writing() as session:
            revoke_token(session, token.id)
        for key in store.artifacts.keys(""):
            store.artifacts.discard(key)
    shutil.rmtree(old["home"])

    follow(restoring(database, artifacts), backup, new)
    assert "All 3 " in doctor([], **new)["files"]
    assert backup.stat().st_mode & 0o077 == 0
    with serving(Settings(**new)) as (api, store):
        assert served(api) == at_the_backup  # to a token that had been revoked
        assert api.get("/v1/datasets/mine/ledger")["spent"] == spent / 2
        assert api.get(release_from(api, store, experiment))["status"] == "succeeded"
