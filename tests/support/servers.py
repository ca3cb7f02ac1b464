"""Real Postgres and Redis servers on free loopback ports."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import pytest
import redis


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=120, ignoring=(), pause=0.05):
    """The condition's first true value. The limit is there to end a hang, not to measure speed."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except ignoring:
            pass
        time.sleep(pause)
    raise AssertionError(f"still false after {seconds} s")


class Postgres:
    def __init__(self):
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
        if not found[0]:
            pytest.skip("needs PostgreSQL's server programs (initdb)")
        self._bin = Path(found[0]).resolve().parent
        self._folder = tempfile.mkdtemp(prefix="steadyfit-postgres-")
        self._options = {"cwd": self._folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid}
        self._port = free_port()
        init = [self._bin / "initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(init, check=True, **self._options)
        self.start()

    def _url(self, name):
        return f"postgresql://test@127.0.0.1:{self._port}/{name}"

    def _execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            return connection.execute(statement)

    def start(self):
        # A zone other than UTC, so that a time read in the session's zone shows.
        flags = ["-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-F", "-c", "timezone=Asia/Tokyo"]
        self._process = subprocess.Popen([self._bin / "postgres", "-D", "data", *flags], **self._options)
        eventually(lambda: self._execute("SELECT 1"), ignoring=psycopg.OperationalError)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)


class Redis:
    def __init__(self):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server")
        self._port = free_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"
        self.start()

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self._port), "--save", ""]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
        with redis.Redis.from_url(self.url) as client:
            eventually(client.ping, ignoring=redis.ConnectionError)

    def close(self):
        self._process.kill()
        self._process.wait()
