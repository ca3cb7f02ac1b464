"""The tutorials' own commands, as a new user would paste them, against a real service."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import steadyfit
from tests.support.deployment import Deployment

FIRST, SECOND = (
    (Path(__file__).parents[2] / "docs/start" / name).read_text() for name in ("tutorial.md", "stability.md")
)
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", FIRST + SECOND, re.DOTALL)
END_OF_BLOCK = "<end of block>"


def follow(blocks, folder, url):
    """What each block printed. They share one shell, since later ones use the variables of earlier ones."""
    commands = [f"python -c {shlex.quote(code)}" if language == "python" else code for language, code in blocks]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shell = subprocess.run(
        ["sh", "-ec", f"\necho '{END_OF_BLOCK}'\n".join(commands)],
        cwd=folder,
        env=os.environ | {"STEADYFIT_URL": url, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert shell.returncode == 0, shell.stderr
    return shell.stdout.split(END_OF_BLOCK)


def words(output):
    """Without the ids, which are random, and the line breaks, which depend on the terminal."""
    return " ".join(re.sub(r"^[0-9a-f]{8} ", "ID ", output, flags=re.MULTILINE).split())


@pytest.mark.servers
def test_the_tutorials_go_from_a_csv_to_a_prediction_and_print_what_they_show(tmp_path):
    start, *steps = BLOCKS
    assert start == ("sh", "steadyfit serve\n")  # which the deployment runs, on a free port
    with closing(Deployment(tmp_path)) as deployment:
        deployment.serve()
        printouts = follow([step for step in steps if step[0] != "text"], tmp_path, deployment.url)
        experiments = deployment.api.get("/v1/experiments", sort="-privatized.validation_metrics.auc")["items"]
        [release] = [each for each in deployment.api.get("/v1/releases")["items"] if each["protects"] == "record"]

    outputs = iter(printouts)
    for language, text in steps:
        if language != "text":
            printed = next(outputs)
            continue
        for excerpt in text.split("...\n"):
            assert words(excerpt) in words(printed)

    settings = re.findall(r"`([\w.]+: [^`]+)`", SECOND)
    assert settings
    assert [line for line in settings if line not in (tmp_path / "sweep.yaml").read_text()] == []
    assert (release["experiment_id"], experiments[0]["spec"]["training"]["weight_decay"]) == (
        experiments[0]["id"],
        0.1,
    )

    # A release's noise is secret, so the page can show no output for its predictions.
    new, model = pd.read_csv(tmp_path / "new.csv"), steadyfit.load_release(tmp_path / "model.safetensors")
    guesses = model.predict(new.drop(columns="diagnosis"))
    accuracy, majority = (new.diagnosis == guesses).mean(), (new.diagnosis == "benign").mean()
    risks, written = model.predict_proba(new)[:, 1], pd.read_csv(tmp_path / "predictions.csv")
    assert (list(written.prediction), list(written.probability_malignant)) == (guesses, pytest.approx(risks))
    assert f"{guesses[:5]} {risks[:5].round(2)}\n{accuracy:.1%} right" in map(str.strip, printouts)
    assert f"right on {majority:.1%} of them" in FIRST
    assert accuracy > majority
