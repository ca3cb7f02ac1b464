"""docker-compose.yml's services as plain processes. Only hosts, ports and paths are changed, to this machine's."""

import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.image import ROOT, VARIABLES, WORKDIR
from tests.support.servers import Postgres, eventually, free_port

# Takes `docker compose exec [-T] [-e NAME] SERVICE COMMAND`, and hands the command to that service's script.
_DOCKER = """#!/bin/bash
set -eu
[[ "$1 $2" == "compose exec" ]]
shift 2
passed=()
while [[ $1 == -* ]]; do
    case $1 in
        -T) shift ;;
        -e) passed+=("$2=$(printenv "$2")"); shift 2 ;;
        *) exit 2 ;;
    esac
done
exec "$(dirname "$0")/$1" "${passed[@]}" "${@:2}"
"""


def read_services(folder, **shell):
    """The services as compose itself reads them beside the .env in `folder`, with `shell` as its own variables."""
    program = shutil.which("docker-compose") or pytest.skip("needs docker-compose")
    command = [program, "--file", ROOT / "docker-compose.yml", "--project-directory", folder, "config", "--format=json"]
    read = subprocess.run(command, env={"HOME": str(folder), **shell}, capture_output=True, text=True)
    assert read.returncode == 0, read.stderr
    return json.loads(read.stdout)["services"]


class Compose:
    """`folder` holds .env. `image` is the folder of the image's programs, the only ones that its services find."""

    def __init__(self, folder, image):
        self._redis = shutil.which("redis-server") or pytest.skip("needs redis-server")
        self._folder, self._image, self._services = folder, image, read_services(folder)
        self._processes, self._started = {}, set()
        # The image makes the user with a password, and a database of the same name.
        given = self._services["postgres"]["environment"]
        self._postgres = Postgres(given["POSTGRES_USER"], given["POSTGRES_PASSWORD"])
        self._postgres.new_database(given["POSTGRES_USER"])

        [published] = self._services["api"]["ports"]
        self._redis_port, api_port = str(free_port()), str(free_port())
        self.url = f"http://127.0.0.1:{api_port}"
        self._local = {
            "postgres:5432": f"127.0.0.1:{self._postgres.port}",
            "redis:6379": f"127.0.0.1:{self._redis_port}",
            # This is 127.0.0.1 to the resolver but not to steadyfit, which so stays as closed as in its container.
            "0.0.0.0": "127.1",
            str(published["target"]): api_port,
        }
        for mount in self._services["api"]["volumes"]:
            source = folder / mount["source"]
            source.mkdir(exist_ok=True)
            self._local[mount["target"]] = str(source)

    def up(self, *names):
        """Start these, or else all, after those that they depend on, and wait for each healthcheck."""
        for name in names or reversed(self._services):
            if name in self._started:
                continue
            self._started.add(name)
            service = self._services[name]
            for needed, need in service.get("depends_on", {}).items():
                self.up(needed)
                if need["condition"] == "service_completed_successfully":
                    assert self._processes[needed].wait(120) == 0, self.log(needed)
            if service["command"]:
                with (self._folder / f"{name}.log").open("w") as log:
                    output = {"stdout": subprocess.DEVNULL, "stderr": log}
                    self._processes[name] = subprocess.Popen(**self._launch(name, service["command"]), **output)
            if "healthcheck" in service:
                self._await_health(name)

    def shell(self, script):
        """Run a script as on the host, where `docker compose exec` reaches the API. Gives its standard output."""
        programs = self._folder / "programs"
        environment = self.environment("api") | {"STEADYFIT_URL": self.url}  # the default, but for its port
        variables = [f"{name}={value}" for name, value in environment.items()]
        inside = f'#!/bin/sh\ncd {shlex.quote(self._localized(WORKDIR))} && exec env -i {shlex.join(variables)} "$@"\n'
        programs.mkdir(exist_ok=True)
        for name, text in {"docker": _DOCKER, "api": inside}.items():
            (programs / name).write_text(text)
            (programs / name).chmod(0o755)
        host = {"PATH": os.pathsep.join([str(programs), os.defpath])}
        done = subprocess.run(["sh", "-ec", script], cwd=self._folder, env=host, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def stop(self, name):
        self._processes[name].terminate()
        return self._processes[name].wait(120)

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def environment(self, name):
        """It has nothing of this process's own. Compose leaves a variable without a value unset."""
        found = {
            "postgres": {"PATH": str(self._postgres.bin), "PGPORT": str(self._postgres.port)},
            "redis": {"PATH": str(Path(self._redis).parent)},
        }.get(name) or {"PATH": str(self._image)} | {key: self._localized(text) for key, text in VARIABLES.items()}
        declared = self._services[name].get("environment", {})
        given = {key: self._localized(text) for key, text in declared.items() if text is not None}
        return found | {"HOME": str(self._folder)} | given

    def close(self):
        for name, process in self._processes.items():
            if process.poll() is None:
                for kin in (*psutil.Process(process.pid).children(recursive=True), process):
                    with suppress(psutil.NoSuchProcess):
                        kin.kill()
            process.wait()
            print(self.log(name))  # pytest shows this if the test has failed
        self._postgres.close()

    def _await_health(self, name):
        form, *command = self._services[name]["healthcheck"]["test"]
        assert form == "CMD"

        def is_healthy():
            assert name not in self._processes or self._processes[name].poll() is None, self.log(name)
            return subprocess.run(**self._launch(name, command), capture_output=True).returncode == 0

        eventually(is_healthy, pause=0.5)

    def _localized(self, text):
        whole = "|".join(rf"(?<!\w){re.escape(place)}(?!\w)" for place in self._local)
        return re.sub(whole, lambda found: self._local[found[0]], text)

    def _launch(self, name, command):
        program, *arguments = map(self._localized, command)
        address = {
            "redis-server": ["--bind", "127.0.0.1", "--port", self._redis_port],
            "redis-cli": ["-p", self._redis_port],
        }
        arguments = [program, *address.get(program, []), *arguments]
        return {"args": arguments, "env": self.environment(name), "cwd": self._localized(WORKDIR)}
