"""What `docker compose config`, which CI runs, does not check."""

import json
import re
import shlex
from contextlib import closing

import httpx
import psycopg
import pytest
from typer.main import get_command

from steadyfit_cli.main import app
from tests.support.compose import IMAGE, ROOT, SERVICES, Compose
from tests.support.data import digits
from tests.support.deployment import Api, problem

OURS = [name for name, service in SERVICES.items() if "build" in service]


def test_whatever_is_waited_for_as_healthy_has_a_healthcheck():
    needs = [need for service in SERVICES.values() for need in service.get("depends_on", {}).items()]
    awaited = {name for name, need in needs if need["condition"] == "service_healthy"}
    assert awaited == {"postgres", "redis"}
    assert all("healthcheck" in SERVICES[name] for name in awaited)


def test_only_the_api_is_published_and_on_loopback():
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert published == {"api": ["127.0.0.1:8000:8000"]}


def test_the_database_has_no_default_password():
    assert SERVICES["postgres"]["environment"]["POSTGRES_PASSWORD"].startswith("${POSTGRES_PASSWORD:?")


@pytest.mark.parametrize("name", OURS)
def test_each_command_parses_and_waits_for_the_migration(name):
    program, verb, *options = SERVICES[name]["command"]
    assert program == "steadyfit"
    get_command(app).commands[verb].make_context(verb, options)
    assert verb == "migrate" or SERVICES[name]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"


def test_the_image_runs_as_a_user_who_is_not_root_and_owns_the_volume():
    [user] = IMAGE["USER"]
    [(uid, home)] = re.findall(rf"useradd .*--uid (\d+) {user} .*-o {user} (\S+)", "\n".join(IMAGE["RUN"]))
    assert int(uid) > 0
    for name in OURS:
        assert "user" not in SERVICES[name]
        assert SERVICES[name]["volumes"] == [f"home:{home}"]


@pytest.mark.servers
def test_the_files_own_commands_and_environment_make_a_lab_that_works(tmp_path):
    password = "0f3a9c51d27be864"
    [documented] = re.findall(
        r"^docker compose exec api (.* token .*)", (ROOT / "docs/how-to/deployment.md").read_text(), re.M
    )
    with closing(Compose(tmp_path, POSTGRES_PASSWORD=password, OMP_NUM_THREADS="1")) as compose:
        compose.up("worker", "api")
        url = compose.environment("api")["STEADYFIT_DATABASE_URL"]
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(url.replace(password, "wrong"))

        with httpx.Client(base_url=compose.url, timeout=60, trust_env=False) as http:
            for closed in ("/v1/experiments", "/metrics"):
                assert problem(http.get(closed), 401)["code"] == "unauthorized"
            token = compose.execute("api", shlex.split(documented, comments=True)).strip()
            http.headers["Authorization"] = f"Bearer {token}"
            api = Api(http)
            experiment = api.finished(api.submit(digits()))
            assert (experiment["status"], experiment["environment"]["threads"]) == ("succeeded", 1)

            # Only a fault makes a job's own process write a line.
            [replicas] = tmp_path.rglob("*replicas.safetensors")
            replicas.write_bytes(b"damaged")
            later = api.post(f"/v1/experiments/{experiment['id']}/privatizations", {"budget": 1})
            assert api.finished(f"/v1/privatizations/{later['id']}")["error"]["code"] == "internal_error"
            metrics = http.get("/metrics").text.splitlines()
        assert 'steadyfit_jobs{kind="train",status="succeeded"} 1.0' in metrics
        assert 'steadyfit_workers_live{device="cpu"} 1.0' in metrics
        assert compose.stop("worker") == compose.stop("api") == 0

    texts = {name: compose.log(name) for name in ("api", "worker")}
    assert not any(secret in text for secret in (token, password) for text in texts.values())
    of_api, of_worker = ([json.loads(line) for line in text.splitlines()] for text in texts.values())
    [created] = [line for line in of_api if (line.get("path"), line.get("status")) == ("/v1/experiments", 202)]
    assert created["experiment_id"] == experiment["id"]
    of_jobs = [line for line in of_worker if line["message"].startswith("Job ")]
    assert {(line["experiment_id"], line["job_id"], line["kind"], line["attempt"]) for line in of_jobs} == {
        (experiment["id"], number, kind, 1) for number, kind in enumerate(["train", "privatize", "privatize"], 1)
    }
    assert [line["logger"] for line in of_jobs if "traceback" in line] == ["steadyfit_worker.job_process"]
    assert "steadyfit.wake" not in texts["worker"]
