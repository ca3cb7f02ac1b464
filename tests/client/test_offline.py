"""The commands with no service."""

import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import steadyfit
from steadyfit.base.messages import epsilon_text
from steadyfit.presets.catalog import PRESETS, ready_cases
from steadyfit.presets.setting import ScaleName
from steadyfit.spec.privacy import Protects, Shape
from steadyfit.spec.reading import read_fields
from steadyfit.spec.resolve import resolve
from steadyfit.spec.sweep import SweepSpec, expand
from steadyfit_cli.commands import arguments
from steadyfit_cli.commands.templates import builtin
from steadyfit_cli.wording import nats
from tests.client.support import command

HEAVY = {"torch", "pandas", "sqlalchemy", "fastapi", "scipy", "altair"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def resolved(spec):
    return resolve(spec, builtin)


@pytest.mark.parametrize(
    "words", ["ls", "show abcd", "watch abcd", "workers", "releases", "report abcd", "upload a.csv", "submit a.csv"]
)
def test_with_no_service_a_command_says_so_in_one_line(nowhere, words):
    Path("a.csv").write_text("data: {dataset: digits}")
    done = command(nowhere, *words.split(), status=4)
    [line] = done.output.splitlines()
    assert (done.stdout, nowhere in line, "steadyfit serve" in line) == ("", True, True)


@pytest.mark.parametrize(("words", "avoided"), [("submit a.yaml", HEAVY | {"numpy"}), ("init", HEAVY)])
@pytest.mark.slow
def test_commands_that_do_not_train_load_nothing_heavy(nowhere, monkeypatch, words, avoided):
    Path("a.yaml").write_text("data: {dataset: digits}")
    monkeypatch.setenv("STEADYFIT_URL", nowhere)
    code = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from steadyfit_cli.main import app
app()
"""
    done = subprocess.run([sys.executable, "-c", code, *words.split()], capture_output=True, text=True)
    assert done.returncode == (0 if words == "init" else 4)
    assert {*done.stdout.splitlines()[-1].split()} & {*avoided, "typer"} == {"typer"}


def test_init_writes_the_defaults_with_every_field_explained(nowhere):
    command(nowhere, "init", "spec.yaml")
    spec, text = steadyfit.load_spec("spec.yaml"), Path("spec.yaml").read_text()
    assert spec == steadyfit.Spec(data={"dataset": "digits"})
    assert read_fields("spec.yaml")["training"] == spec.training.model_dump()
    assert "  # Passes over the rows.\n  epochs: 50\n" in text
    assert command(nowhere, "init").stdout == text
    assert "--overwrite" in command(nowhere, "init", "spec.yaml", "--dataset", "other", status=2).stderr
    assert Path("spec.yaml").read_text() == text


def test_init_offers_the_auto_model_without_the_settings_that_it_does_not_read(nowhere):
    assert "init --auto" in command(nowhere, "init").stdout
    command(nowhere, "init", "spec.yaml", "--auto")
    assert steadyfit.load_spec("spec.yaml") == steadyfit.Spec(data={"dataset": "digits"}, model={"kind": "auto"})
    assert [*read_fields("spec.yaml")] == ["name", "seed", "data", "model", "replicas", "privacy"]


@pytest.mark.parametrize("name", ["1e3", "true", "Null", "a: b #c", "./my λ.npz"])
def test_init_keeps_a_data_sets_name_as_text(nowhere, name):
    command(nowhere, "init", "spec.yaml", "--dataset", name)
    assert steadyfit.load_spec("spec.yaml").data.dataset == name


@pytest.mark.parametrize("preset", PRESETS, ids=lambda preset: preset.name)
@pytest.mark.slow
def test_init_writes_a_presets_very_spec_and_a_valid_sweep_of_it(nowhere, preset):
    cases = ready_cases(preset, "small", None, builtin)
    command(nowhere, "init", "spec.yaml", "--preset", preset.name, "--case", len(cases))
    assert resolved(steadyfit.load_spec("spec.yaml")) == cases[-1].spec
    command(nowhere, "init", "sweep.yaml", "--preset", preset.name, "--sweep")
    assert len(expand(SweepSpec(**read_fields("sweep.yaml")), resolved)) == 3


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("init --preset weight-decya", "Did you mean 'weight-decay'?"),
        ("init --preset weight-decay --case 99", "Choose one of"),
        ("init --case 2", "Add --preset"),
        ("init --preset weight-decay --auto", "either --preset or --auto"),
        ("init spec.json", ".yaml"),
        ("submit", "Give a file"),
        ("submit a.yaml --dataset digits", "Give a file"),
        ("upload .", "Give it a name"),
        ("upload . --name folder", "zip or a tar"),
        ("upload absent.csv", "Check the path"),
        ("upload a.csv --columns {a}", "not valid JSON"),
        ("edit abcd", "Say what to change"),
        ("delete", "Give either"),
        ("release abcd -o model --no-wait", "takes waiting"),
    ],
)
def test_bad_arguments_get_their_remedy_before_anything_is_sent(nowhere, words, remedy):
    assert remedy in command(nowhere, *words.split(), status=2).stderr


def test_the_options_offer_the_specs_own_choices():
    for option, choices in [(arguments.Protects, Protects), (arguments.Shape, Shape), (arguments.Scale, ScaleName)]:
        assert get_args(get_args(option)[0])[0] == choices


@pytest.mark.parametrize(
    ("epsilon", "text"), [(1.0, "1"), (0.1, "0.1"), (1.18901, "1.19"), (0.999991, "1"), (100, "100")]
)
def test_an_epsilon_is_never_rounded_down(epsilon, text):
    assert epsilon_text(epsilon) == text


@pytest.mark.parametrize("budget", [1 / 128, 0.5, 1.0, 2.0, 0.0, 0.1, 3 / 128, 1 / 3, 2.0**-40])
def test_a_budget_can_be_typed_as_it_is_shown(budget):
    assert arguments.number_of_nats(nats(budget)) == budget
