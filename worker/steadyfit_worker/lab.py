"""The worker of the lab deployment, which Celery wakes."""

import os
import socket

from celery import signals

from steadyfit_store import jobs
from steadyfit_store.store import Store
from steadyfit_store.tables import DEFAULT_QUEUE
from steadyfit_worker.broker import WAKE_TASK, Broker
from steadyfit_worker.job_process import warm_up
from steadyfit_worker.loops import start_repeating
from steadyfit_worker.reconciler import Reconciler
from steadyfit_worker.supervisor import Supervisor

_MOST_WAKE_UPS = 10


def run_lab_worker(store: Store, broker: Broker) -> None:
    """Serve until SIGTERM or Ctrl-C, which hands a running job back to the queue."""
    warm_up()
    supervisor, reconciler = Supervisor(store), Reconciler(store.database, store.settings.lease_seconds)

    @broker.celery.task(name=WAKE_TASK, shared=False)
    def wake() -> None:
        supervisor.drain()

    def top_up() -> None:
        with store.database.reading() as session:
            ready = jobs.count_ready(session, DEFAULT_QUEUE)
        if ready:
            broker.top_up(min(ready, _MOST_WAKE_UPS))

    signals.worker_shutting_down.connect(lambda **_: supervisor.stopping.set(), weak=False)
    start_repeating(reconciler.expire_leases, reconciler.interval, supervisor.stopping)
    start_repeating(top_up, 1, supervisor.stopping)
    # Threads, because the children of Celery's default pool may not have children of their own.
    options = [
        "--pool=threads",
        "--concurrency=1",
        "--without-gossip",
        "--without-mingle",
        "--without-heartbeat",
    ]
    name = f"--hostname=steadyfit-{os.getpid()}@{socket.gethostname()}"
    broker.celery.worker_main(["--quiet", "worker", "--loglevel=INFO", name, *options])
