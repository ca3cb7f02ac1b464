"""docker-compose.yml's services as plain processes. Only hosts, ports and paths are changed, to this machine's."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from ruamel.yaml import YAML

from tests.support.servers import Postgres, eventually, free_port

ROOT = Path(__file__).parents[2]
SERVICES = YAML(typ="safe").load(ROOT / "docker-compose.yml")["services"]
IMAGE = defaultdict(list)
for _instruction, _rest in re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE):
    IMAGE[_instruction].append(_rest)


class Compose:
    """`dotenv` is what .env would hold."""

    def __init__(self, folder, **dotenv):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server")
        self._folder, self._dotenv = folder, dotenv
        self._processes, self._started = {}, set()
        # The image makes the user with a password, and a database of the same name.
        given = self._declared("postgres")
        self._postgres = Postgres(given["POSTGRES_USER"], given["POSTGRES_PASSWORD"])
        self._postgres.new_database(given["POSTGRES_USER"])

        [published], [volume] = SERVICES["api"]["ports"], SERVICES["api"]["volumes"]
        self._redis_port, api_port = str(free_port()), str(free_port())
        self.url = f"http://127.0.0.1:{api_port}"
        (folder / "volume").mkdir()
        self._local = {
            "postgres:5432": f"127.0.0.1:{self._postgres.port}",
            "redis:6379": f"127.0.0.1:{self._redis_port}",
            # This is 127.0.0.1 to the resolver but not to steadyfit, which so stays as closed as in its container.
            "0.0.0.0": "127.1",
            published.rpartition(":")[2]: api_port,
            volume.partition(":")[2]: str(folder / "volume"),
        }

    def up(self, *names):
        """Start these after all that they depend on, and wait for each healthcheck."""
        for name in names:
            if name in self._started:
                continue
            self._started.add(name)
            service = SERVICES[name]
            for needed, need in service.get("depends_on", {}).items():
                self.up(needed)
                if need["condition"] == "service_completed_successfully":
                    assert self._processes[needed].wait(120) == 0, self.log(needed)
            if "command" in service:
                with (self._folder / f"{name}.log").open("w") as log:
                    output = {"stdout": subprocess.DEVNULL, "stderr": log}
                    self._processes[name] = subprocess.Popen(**self._launch(name, service["command"]), **output)
            if "healthcheck" in service:
                self._await_health(name)

    def execute(self, name, command):
        """Its standard output."""
        return subprocess.run(**self._launch(name, command), check=True, capture_output=True, text=True).stdout

    def stop(self, name):
        self._processes[name].terminate()
        return self._processes[name].wait(120)

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def environment(self, name):
        """Of this process's own, it has only what finds the programs."""
        path = [Path(sys.executable).parent, self._postgres.bin, os.environ["PATH"]]
        found = {"PATH": os.pathsep.join(map(str, path)), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        if name == "postgres":
            found["PGPORT"] = str(self._postgres.port)
        settings = [word for line in IMAGE["ENV"] for word in shlex.split(line)] if "build" in SERVICES[name] else []
        declared = dict(word.split("=", 1) for word in settings) | self._declared(name)
        return found | {"HOME": str(self._folder)} | {key: self._localized(text) for key, text in declared.items()}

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
        form, *command = SERVICES[name]["healthcheck"]["test"]
        assert form == "CMD"

        def is_healthy():
            assert name not in self._processes or self._processes[name].poll() is None, self.log(name)
            return subprocess.run(**self._launch(name, command), capture_output=True).returncode == 0

        eventually(is_healthy, pause=0.5)

    def _declared(self, name):
        """As compose reads it: a name without a value is passed through, or else left unset."""
        return {
            key: self._dotenv[key] if text is None else re.sub(r"\$\{(\w+).*?\}", lambda m: self._dotenv[m[1]], text)
            for key, text in SERVICES[name].get("environment", {}).items()
            if text is not None or key in self._dotenv
        }

    def _localized(self, text):
        return re.sub("|".join(map(re.escape, self._local)), lambda found: self._local[found[0]], text)

    def _launch(self, name, command):
        program, *arguments = map(self._localized, command)
        address = {
            "redis-server": ["--bind", "127.0.0.1", "--port", self._redis_port],
            "redis-cli": ["-p", self._redis_port],
        }
        arguments = [program, *address.get(program, []), *arguments]
        return {"args": arguments, "env": self.environment(name), "cwd": self._folder / "volume"}
