"""Real Postgres, PgBouncer and Redis servers on free loopback ports."""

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


def _unprivileged(folder):
    """Popen's options for a server that works in `folder`, and refuses to run as root."""
    options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    if os.geteuid() != 0:
        return options
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return options | {"user": nobody.pw_uid, "group": nobody.pw_gid}


class Postgres:
    """Without a password, it trusts every client."""

    def __init__(self, user="test", password=None):
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
        if not found[0]:
            pytest.skip("needs PostgreSQL's server programs (initdb)")
        self._login, self.bin = f"{user}:{password}" if password else user, Path(found[0]).resolve().parent
        self._folder = tempfile.mkdtemp(prefix="steadyfit-postgres-")
        self._options = _unprivileged(self._folder)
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


class PgBouncer:
    """In front of a Postgres that trusts every client. `settings` are lines of pgbouncer.ini."""

    def __init__(self, postgres, **settings):
        program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        if not program:
            pytest.skip("needs pgbouncer")
        self._postgres, self._port = postgres, free_port()
        self._folder = tempfile.mkdtemp(prefix="steadyfit-pgbouncer-")
        address = {"listen_addr": "127.0.0.1", "listen_port": self._port, "unix_socket_dir": ""}
        lines = [f"{name} = {value}" for name, value in (address | {"auth_type": "any"} | settings).items()]
        server = f"* = host=127.0.0.1 port={postgres.port} user=test"
        Path(self._folder, "ini").write_text("\n".join(["[databases]", server, "[pgbouncer]", *lines, ""]))
        self._process = subprocess.Popen([program, "ini"], **_unprivileged(self._folder))
        eventually(lambda: socket.create_connection(("127.0.0.1", self._port)).close() or True, ignoring=OSError)

    def new_database(self, **options):
        return self._postgres.new_database(**options).replace(f":{self._postgres.port}/", f":{self._port}/")

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)


def make_certificate(folder, name, signer=None):
    """Gives the path of a new certificate, with its key beside it: a CA's own, or one that a CA signs for a host."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    path = folder / f"{name}.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-out", path, "-keyout", path.with_suffix(".key")]
    if signer:
        command += ["-CA", signer, "-CAkey", signer.with_suffix(".key")]
        command += ["-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE"]
    else:
        command += ["-addext", "keyUsage=keyCertSign"]
    subprocess.run(command, check=True, capture_output=True)
    return path


class Redis:
    """With a `certificate` for localhost, it speaks only TLS."""

    def __init__(self, certificate=None):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server")
        port = str(free_port())
        self.url = self._unchecked_url = f"redis://127.0.0.1:{port}/0"
        self._flags = ["--port", port]
        if certificate:
            self.url = f"rediss://localhost:{port}/0"
            self._unchecked_url = f"rediss://127.0.0.1:{port}/0?ssl_cert_reqs=none"
            self._flags = ["--port", "0", "--tls-port", port, "--tls-auth-clients", "no"]
            self._flags += ["--tls-cert-file", certificate, "--tls-key-file", certificate.with_suffix(".key")]
        self.start()

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", *self._flags, "--save", ""]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
        with self.client() as client:
            eventually(client.ping, ignoring=redis.ConnectionError)

    def client(self):
        return redis.Redis.from_url(self._unchecked_url)

    def close(self):
        self._process.kill()
        self._process.wait()
