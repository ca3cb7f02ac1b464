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
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
import redis


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=120, ignoring=(), pause=0.05):
    """The condition's first true value. The limit is there to end a hang, not to measure speed."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < seconds:
        try:
            if value := condition():
                return value
        except ignoring:
            pass
        time.sleep(max(pause, min(waited / 10, 0.3)))  # asking often slows down what is awaited
    raise AssertionError(f"still false after {seconds} s")


class Postgres:
    """Without a password, it trusts every client."""

    def __init__(self, user="test", password=None):
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
        if not found[0]:
            pytest.skip("needs PostgreSQL's server programs (initdb)")
        self._login, self.bin = f"{user}:{password}" if password else user, Path(found[0]).resolve().parent
        self._folder = tempfile.mkdtemp(prefix="steadyfit-postgres-")
        self._options = {"cwd": self._folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid}
        self.port = free_port()
        init = [self.bin / "initdb", "-D", "data", "-U", user, "-E", "UTF8", "--no-locale", "-N"]
        if password:
            Path(self._folder, "password").write_text(password)
        access = ["-A", "scram-sha-256", "--pwfile", "password"] if password else ["-A", "trust"]
        subprocess.run([*init, *access], check=True, **self._options)
        self.start()

    def _url(self, name):
        return f"postgresql://{self._login}@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            return connection.execute(statement)

    def start(self):
        # A zone other than UTC, so that a time read in the session's zone shows.
        flags = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F", "-c", "timezone=Asia/Tokyo"]
        self._process = subprocess.Popen([self.bin / "postgres", "-D", "data", *flags], **self._options)
        eventually(lambda: self._execute("SELECT 1"), ignoring=psycopg.OperationalError)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    @contextmanager
    def frozen(self):
        server = psutil.Process(self._process.pid)
        server.suspend()  # first, so that it starts no more
        family = server.children()
        try:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in (*family, server):
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def new_database(self, name=None, template="template1"):
        name = name or f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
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
