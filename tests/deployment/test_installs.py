"""An installed steadyfit runs the main job with no checkout in reach."""

import json
import os
import shutil
import subprocess
import sys
import venv
from contextlib import closing
from pathlib import Path

import pytest

import steadyfit
from tests.support.data import digits
from tests.support.deployment import Deployment, assert_same_results

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("installs")]

ROOT = Path(__file__).parents[2]


def call(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel(source):
    call(sys.executable, "-m", "build", "--no-isolation", cwd=source)  # by way of the source distribution
    [built] = source.glob("dist/*.whl")
    return built


def git_url(source):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "Test"]):
        call(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def install(package, folder):
    """Gives a new environment that holds the package, and its site-packages."""
    source, target = folder / "source", folder / "environment"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist", "tests"))
    venv.create(target, symlinks=True)
    # The gigabytes of dependencies are borrowed. A folder that a .pth file names has its own .pth files
    # ignored, so the editable install of the checkout does not come along.
    [packages] = target.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(f"{Path(pytest.__file__).parents[1]}{os.linesep}")
    python = target / "bin/python"
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    call(python, "-m", "pip", "install", *options, package(source), cwd=folder)
    shutil.rmtree(source)
    assert call(python, "-c", "import steadyfit; print(steadyfit.__file__)", cwd=folder).startswith(str(target))
    return target, packages


@pytest.fixture(scope="module")
def from_a_wheel(tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("wheel"))


def test_an_install_from_git_has_the_same_files_and_command_as_one_from_a_wheel(from_a_wheel, tmp_path):
    def contents(target, packages):
        files = [*packages.glob("steadyfit*/**/*"), target / "bin/steadyfit"]
        about_the_origin = ("RECORD", "direct_url.json")
        return {
            file.relative_to(target): file.read_bytes().replace(bytes(target), b"")
            for file in files
            if file.is_file() and file.suffix != ".pyc" and file.name not in about_the_origin
        }

    expected = contents(*from_a_wheel)
    assert len(expected) > 100
    assert contents(*install(git_url, tmp_path)) == expected


def test_an_install_runs_the_main_job(from_a_wheel, tmp_path):
    target, packages = from_a_wheel
    command = target / "bin/steadyfit"
    (tmp_path / "spec.json").write_text(json.dumps(digits()))
    expected = steadyfit.run(digits())
    assert_same_results(json.loads(call(command, "run", "spec.json", "--json", cwd=tmp_path)), expected)
    with closing(Deployment(tmp_path, [command])) as deployment:
        deployment.environment["OMP_NUM_THREADS"] = "2"  # thread pools are what a careless fork would break
        deployment.serve()
        path = deployment.api.submit(digits())
        assert_same_results(deployment.api.results(path), expected)
        report = deployment.api.http.get("/v1/report", params={"experiment": path.rpartition("/")[2]})
        assert f"{expected.summary.accuracy:.2%}" in report.text
    for kind in ("templates", "static"):
        folder = f"steadyfit_app/ui/{kind}"
        assert {file.name for file in (packages / folder).iterdir()} == {
            file.name for file in (ROOT / "app" / folder).iterdir()
        }
