"""The compose file as compose itself reads it, the image's Python environment, and the README's steps on both."""

import json
import re
import subprocess
from contextlib import closing

import httpx
import psycopg
import pytest
from typer.main import get_command

from steadyfit_cli.main import app
from steadyfit_store.settings import Settings
from tests.support.compose import Compose, read_services
from tests.support.deployment import Api, problem
from tests.support.image import ROOT, STEPS, VARIABLES, WORKDIR, build_image, copy_context

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("compose")]

OURS = ["api", "gpu-worker", "migrate", "worker"]
WITH_A_GPU = {"POSTGRES_PASSWORD": "unused", "COMPOSE_PROFILES": "gpu"}


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return read_services(tmp_path_factory.mktemp("project"), **WITH_A_GPU)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return build_image(tmp_path_factory.mktemp("image"))


def test_whatever_is_waited_for_as_healthy_has_a_healthcheck(services):
    needs = [need for service in services.values() for need in service.get("depends_on", {}).items()]
    awaited = {name for name, need in needs if need["condition"] == "service_healthy"}
    assert awaited == {"postgres", "redis"}
    assert all("healthcheck" in services[name] for name in awaited)


def test_only_the_api_is_published_and_on_loopback(services):
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert published == [("api", "127.0.0.1")]


def test_the_database_has_no_default_password(tmp_path):
    with pytest.raises(AssertionError, match="POSTGRES_PASSWORD is missing a value: set it to a new password"):
        read_services(tmp_path)


def test_all_our_services_share_one_image_which_is_built_once_and_never_pulled(services):
    assert services.keys() == {*OURS, "postgres", "redis"}
    assert {(services[name]["image"], services[name]["pull_policy"]) for name in OURS} == {("steadyfit", "never")}
    assert [name for name, service in services.items() if "build" in service] == ["migrate"]


@pytest.mark.parametrize("name", OURS)
def test_each_command_parses_and_waits_for_the_migration(services, name):
    program, verb, *options = services[name]["command"]
    assert program == "steadyfit"
    get_command(app).commands[verb].make_context(verb, options)
    assert verb == "migrate" or services[name]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"


def test_the_image_runs_as_a_user_who_is_not_root_and_owns_the_volume(services):
    user, commands = dict(STEPS)["USER"], "\n".join(rest for kind, rest in STEPS if kind == "RUN")
    [(uid, home)] = re.findall(rf"useradd .*--uid (\d+) {user} .*-o {user} (\S+)", commands)
    assert int(uid) > 0
    for name in OURS:
        assert "user" not in services[name]
        written = [mount["target"] for mount in services[name]["volumes"] if not mount.get("read_only")]
        assert written == [home] == [services[name]["environment"]["STEADYFIT_HOME"]] == [WORKDIR]


def test_every_setting_in_dotenv_reaches_every_service_but_for_the_labs_own_places(services, tmp_path):
    names = [*(f"STEADYFIT_{name.upper()}" for name in Settings.model_fields), "HF_HUB_OFFLINE", "AWS_SESSION_TOKEN"]
    (tmp_path / ".env").write_text("".join(f"{name}=./mine\n" for name in names))
    with_dotenv = read_services(tmp_path, **WITH_A_GPU)
    for service in OURS:
        given, default = with_dotenv[service]["environment"], services[service]["environment"]
        fixed = {name: default[name] for name in ("STEADYFIT_HOME", "STEADYFIT_DATABASE_URL", "STEADYFIT_BROKER_URL")}
        [data] = [mount for mount in with_dotenv[service]["volumes"] if mount["source"] == str(tmp_path / "mine")]
        expected = dict.fromkeys(names, "./mine") | fixed | {"STEADYFIT_DATA_DIR": data["target"]}
        expected |= {"STEADYFIT_REQUIRE_GPU": "true"} if service == "gpu-worker" else {}
        assert {name: given[name] for name in names} == expected
        assert (data["read_only"], default["STEADYFIT_DATA_DIR"]) == (True, "")


def test_a_gpu_worker_insists_on_a_gpu_and_sees_every_card_to_choose_from(services):
    [cards] = services["gpu-worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert cards["count"] == -1  # all
    assert services["gpu-worker"]["environment"] == services["worker"]["environment"] | {
        "STEADYFIT_REQUIRE_GPU": "true"
    }


def test_no_data_or_secret_is_sent_to_the_build(tmp_path):
    kept = ["pyproject.toml", "core/steadyfit/__init__.py"]
    for name in [*kept, ".env", "patients.csv", "data/patients.csv", ".git/config", "core/steadyfit/__pycache__/a.pyc"]:
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "clone" / name).touch()
    copy_context(tmp_path / "clone", sent := tmp_path / "sent")
    assert {str(path.relative_to(sent)) for path in sent.rglob("*") if path.is_file()} == set(kept)


def test_the_images_environment_imports_every_module_and_has_torch_compile_nothing(image):
    code = """
import importlib, importlib.util, pkgutil
assert not importlib.util.find_spec("pytest")
for name in ("steadyfit", "steadyfit_store", "steadyfit_app", "steadyfit_worker", "steadyfit_cli"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if not module.name.endswith("__main__"):
            print(importlib.import_module(module.name).__file__)

from torch._native import registry
assert {kernel.dsl_name for kernels in registry._graphs.values() for kernel in kernels} <= {"native"}  # no Triton
"""
    variables = {name: value for name, value in VARIABLES.items() if WORKDIR not in value}
    files = subprocess.check_output([image / "python", "-c", code], cwd=image, env=variables, text=True).split()
    assert len(files) > 100
    assert all(file.startswith(str(image.parent)) for file in files)


def test_the_readmes_steps_lead_to_a_first_result(image, tmp_path):
    section = (ROOT / "README.md").read_text().partition("## Start a lab")[2]
    before, after = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].split("docker compose up --detach --wait\n")
    (tmp_path / ".env").write_text("OMP_NUM_THREADS=1\n")
    subprocess.run(["sh", "-ec", before], cwd=tmp_path, check=True)
    with closing(Compose(tmp_path, image)) as compose:
        compose.up()
        password = compose.environment("postgres")["POSTGRES_PASSWORD"]
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(compose.environment("api")["STEADYFIT_DATABASE_URL"].replace(password, "wrong"))

        with httpx.Client(base_url=compose.url, timeout=60, trust_env=False) as http:
            for closed in ("/v1/experiments", "/metrics"):
                assert problem(http.get(closed), 401)["code"] == "unauthorized"
            printed = compose.shell(after)
            token = printed.split()[-1]
            http.headers["Authorization"] = f"Bearer {token}"
            api = Api(http)
            [experiment] = api.get("/v1/experiments")["items"]
            assert (experiment["status"], experiment["environment"]["threads"]) == ("succeeded", 1)
            assert experiment["summary"]["accuracy"] > 0.8
            assert f"{experiment['summary']['accuracy']:.2%}" in printed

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
