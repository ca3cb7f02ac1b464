"""The Dockerfile's Python environment, built by its own steps in a folder of this machine.

The gigabytes of libraries are not downloaded again: pip is shown this environment's, and the image keeps links to just
those that pip asked for. So a library that only the tests bring along is missing there, as it is from the real image.
"""

import os
import re
import shlex
import shutil
import subprocess
import venv
from fnmatch import fnmatch
from importlib.metadata import distribution
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STEPS = re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
VARIABLES = dict(word.split("=", 1) for kind, rest in STEPS if kind == "ENV" for word in shlex.split(rest))
WORKDIR = dict(STEPS)["WORKDIR"]

_LIBRARIES = Path(pytest.__file__).parents[1]


def copy_context(source, target):
    """Copy what .dockerignore lets into a build. The last pattern to match a path, or a folder above it, decides."""
    patterns = re.findall(r"^(!?)([^#\n].*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)

    def matches(parts, pattern):
        name = pattern.removeprefix("**/")
        assert "/" not in name, "no other pattern is understood here"
        return any(fnmatch(part, name) for part in (parts[:1] if name == pattern else parts))

    def is_ignored(path):
        exceptions = [is_exception for is_exception, pattern in patterns if matches(path.parts, pattern)]
        return exceptions and not exceptions[-1]

    def ignored(folder, names):
        return [name for name in names if is_ignored(Path(folder, name).relative_to(source))]

    shutil.copytree(source, target, ignore=ignored)


def build_image(folder):
    """Follow each COPY, and each RUN of pip. Gives the folder of the image's programs."""
    context, workdir, target = folder / "context", folder / "workdir", folder / "environment"
    copy_context(ROOT, context)
    workdir.mkdir()
    venv.create(target, symlinks=True)
    [packages] = target.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(f"{_LIBRARIES}\n")
    # To pip, 0 here means that builds are not isolated.
    offline = {"PATH": os.defpath, "PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    printed = ""
    for kind, rest in STEPS:
        words = shlex.split(rest)
        if kind == "COPY":
            subprocess.run(["cp", "-R", f"{context}/{words[0]}", words[1]], cwd=workdir, check=True)
        elif kind == "RUN" and words[0] == "pip":
            command = [target / "bin/python", "-m", *words]
            printed += subprocess.check_output(command, cwd=workdir, env=offline, text=True)

    (packages / "borrowed.pth").unlink()
    needed = set(re.findall(r"^Requirement already satisfied: ([\w.-]+)", printed, re.MULTILINE))
    for name in {file.parts[0] for library in needed for file in distribution(library).files} - {"..", "__pycache__"}:
        (packages / name).symlink_to(_LIBRARIES / name)
    shutil.rmtree(context)
    shutil.rmtree(workdir)
    return target / "bin"
