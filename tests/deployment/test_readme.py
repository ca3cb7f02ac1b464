"""The README's own commands, as a new user would paste them."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import steadyfit
from tests.support.deployment import Deployment

ROOT = Path(__file__).parents[2]


@pytest.mark.servers
@pytest.mark.real_data
def test_from_a_table_to_a_released_model(tmp_path, real_data):
    section = (ROOT / "README.md").read_text().partition("## From a table to a released model")[2]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section.partition("\n## ")[0], re.DOTALL))
    shutil.copy(real_data("bank.csv"), tmp_path)
    with closing(Deployment(tmp_path)) as deployment:
        deployment.serve()
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        options = {"cwd": tmp_path, "env": os.environ | {"STEADYFIT_URL": deployment.url, "PATH": path}}
        shell = subprocess.run(["sh", "-ec", blocks["sh"]], capture_output=True, text=True, check=False, **options)
        assert shell.returncode == 0, shell.stderr
        experiments = deployment.api.get("/v1/experiments", sort="-privatized.validation_accuracy")["items"]
        [release] = deployment.api.get("/v1/releases")["items"]
    assert (len(experiments), release["experiment_id"]) == (3, experiments[0]["id"])
    for shown in ("poutcome", "within_bound", *(f"{each['privatized']['accuracy']:.2%}" for each in experiments)):
        assert shown in shell.stdout

    printed = subprocess.check_output([sys.executable, "-c", blocks["python"]], text=True, **options)
    table, model = pd.read_csv(tmp_path / "bank.csv", sep=";"), steadyfit.load_release(tmp_path / "model.safetensors")
    guesses = pd.Series(model.predict(table.drop(columns="y")))
    assert printed.startswith(f"{guesses[:5].tolist()}\n{release['guarantee']}")
    # Saying "no" to all would be right 88% of the time, but would find nobody.
    assert (guesses == table.y).mean() > 0.86
    assert (table.y[guesses == "yes"] == "yes").mean() > 3 * (table.y == "yes").mean()


def test_every_link_in_the_docs_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page, *link)
        for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
        for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert len(links) > 100
    for page, name, anchor in links:
        target = page.parent / name if name else page
        assert target.is_file(), (page.name, name)
        assert not anchor or anchor in anchors(target), (page.name, name, anchor)
