"""A lab of real processes that can each be killed and started again: Postgres, Redis, the API and two workers."""

import io
import os
import signal
from contextlib import ExitStack, closing, redirect_stdout, suppress

import psutil
import psycopg
from psycopg.rows import namedtuple_row

from tests.support.deployment import Deployment, has_ended
from tests.support.own_models import install
from tests.support.servers import Postgres, Redis, eventually

LEASE_SECONDS = 3
WORKERS = 2

# A row shows only its last state, so two triggers keep each time that a job succeeded or a release got a model.
# A third announces each request as it commits.
_TRIGGERS = """
CREATE SCHEMA soak;
CREATE TABLE soak.successes (job_id integer, kind text);
CREATE TABLE soak.models (release_id text, sha256 text);
CREATE FUNCTION soak.succeeded() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO soak.successes VALUES (NEW.id, NEW.kind); RETURN NULL; END';
CREATE FUNCTION soak.published() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO soak.models VALUES (NEW.id, NEW.model_sha256); RETURN NULL; END';
CREATE FUNCTION soak.accepted() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NOTIFY accepted; RETURN NULL; END';
CREATE TRIGGER soak AFTER INSERT ON idempotency_keys FOR EACH ROW EXECUTE FUNCTION soak.accepted();
CREATE TRIGGER soak AFTER UPDATE OF status ON jobs
    FOR EACH ROW WHEN (NEW.status = 'succeeded') EXECUTE FUNCTION soak.succeeded();
CREATE TRIGGER soak AFTER UPDATE OF model_sha256 ON releases FOR EACH ROW EXECUTE FUNCTION soak.published();
"""


class _CrashingPostgres(Postgres):
    def crash(self):
        """Kill the server and its backends, so that the next start has to replay the write-ahead log."""
        server = psutil.Process(self._process.pid)
        server.suspend()  # first, so that it starts no more
        family = server.children()
        for process in (*family, server):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        eventually(lambda: all(map(has_ended, family)))


class Lab:
    """While `pace_file` exists, the model `paced` sleeps as it trains, which makes a long job cheap."""

    def __init__(self, folder):
        self.folder, self.pace_file = folder, folder / "pace"
        self.orphans, self.exits = [], []
        with ExitStack() as stack:
            self.postgres = stack.enter_context(closing(_CrashingPostgres()))
            self.redis = stack.enter_context(closing(Redis()))
            self._database_url, self._connection = self.postgres.new_database(), None
            self.deployment = self._configured()
            stack.callback(self._stop_processes)
            assert self.deployment.start("migrate").wait(120) == 0, self.deployment.log
            self.sql(_TRIGGERS)
            self.workers = [self.deployment.start("worker") for _ in range(WORKERS)]
            self.server = self.deployment.serve()
            self.close = stack.pop_all().close
        self.artifacts = self.deployment.home / "artifacts"

    def _configured(self):
        install(self.folder / "packages", paced="Paced")
        settings = {"database_url": self._database_url, "broker_url": self.redis.url, "lease_seconds": LEASE_SECONDS}
        deployment = Deployment(self.folder, **settings)
        paths = os.pathsep.join(filter(None, [str(self.folder / "packages"), os.environ.get("PYTHONPATH")]))
        deployment.environment |= {"OMP_NUM_THREADS": "1", "PYTHONPATH": paths, "PACE_FILE": str(self.pace_file)}
        return deployment

    def sql(self, statement, *parameters):
        if self._connection is None or self._connection.closed:
            self._connection = psycopg.connect(self._database_url, autocommit=True, row_factory=namedtuple_row)
        cursor = self._connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None

    def await_a_commit(self, seconds):
        """Return as soon as the API has committed a request, or else after `seconds`."""
        with psycopg.connect(self._database_url, autocommit=True) as listener:
            listener.execute("LISTEN accepted")
            list(listener.notifies(timeout=seconds, stop_after=1))

    def running_jobs(self, worker=None):
        """The jobs that this worker runs, or that any live one does. A killed worker's rows say `running` too."""
        pids = [str(each.pid) for each in ([worker] if worker else self.workers)]
        return self.sql(
            "SELECT jobs.* FROM jobs JOIN workers ON workers.id = worker_id "
            "WHERE status = 'running' AND substring(workers.name FROM '[0-9]+$') = ANY(%s) ORDER BY jobs.id",
            pids,
        )

    def kill_api(self):
        self.server.kill()
        self.server.wait()

    def start_api(self):
        self.server = self.deployment.serve()

    def kill_postgres(self):
        self.postgres.crash()
        self._connection.close()

    def kill_worker(self, worker, *, with_its_job):
        """Kill it and start another. What it leaves behind is added to `orphans`, and must end by itself."""
        self.orphans += psutil.Process(worker.pid).children(recursive=True)
        os.killpg(worker.pid, signal.SIGKILL) if with_its_job else worker.kill()
        worker.wait()
        self.workers[self.workers.index(worker)] = self.deployment.start("worker")

    def restart_exited_workers(self):
        """As a service manager does: a worker refuses to start while Postgres is away. `exits` gets their ids."""
        for place, worker in enumerate(self.workers):
            if worker.poll() is not None:
                self.exits.append(worker.pid)
                self.workers[place] = self.deployment.start("worker")

    def _stop_processes(self):
        if self._connection:
            self._connection.close()
        for process in self.orphans:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        with redirect_stdout(io.StringIO()):  # the log is too long to print, and stays in the folder
            self.deployment.close()
