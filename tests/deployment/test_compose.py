"""What `docker compose config`, which CI runs, does not check."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

from steadyfit_cli.main import app

SERVICES = YAML(typ="safe").load(Path(__file__).parents[2] / "docker-compose.yml")["services"]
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
