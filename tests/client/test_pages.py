"""The pages of the docs that describe the client and the commands."""

import re
from pathlib import Path

import pytest
import typer

import steadyfit
from steadyfit_cli.main import app

DOCS = Path(__file__).parents[2] / "docs" / "reference"


def test_every_command_and_public_name_is_described():
    commands, library = ((DOCS / name).read_text() for name in ("commands.md", "library.md"))
    assert [name for name in typer.main.get_command(app).commands if not re.search(f"`{name}[` ]", commands)] == []
    names = [*steadyfit.__all__, *(name for name in dir(steadyfit.Client) if name[0] != "_")]
    assert [name for name in names if not re.search(rf"[`.(]{name}[`(,]", library)] == []


@pytest.mark.servers
def test_the_clients_example_runs(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEADYFIT_URL", service.url)
    [example] = [code for code in (DOCS / "library.md").read_text().split("```") if "steadyfit.Client()" in code]
    exec(example.removeprefix("python"), {})
    assert steadyfit.load_release("model.safetensors").certificate.protects == "record"
