"""The worker of the lab deployment, which Celery wakes."""

import os
import socket
import threading

from celery import signals

from steadyfit_store import scheduling
from steadyfit_store.store import Store
from steadyfit_worker.broker import SHARED_QUEUE, WAKE_TASK, Broker
from steadyfit_worker.loops import start_repeating
from steadyfit_worker.machine import starting_worker
from steadyfit_worker.maintenance import running_maintenance

_POLL_SECONDS = 0.25
# Threads, because the children of Celery's default pool may not have children of their own.
_OPTIONS = ["--pool=threads", "--concurrency=1", "--without-gossip", "--without-mingle", "--without-heartbeat"]


def run_lab_worker(store: Store, broker: Broker) -> None:
    """Serve until SIGTERM or Ctrl-C, which hands a running job back to the queue."""
    stopping = threading.Event()
    with (
        starting_worker(store.settings, stopping) as worker,
        running_maintenance(store, worker, stopping) as supervisor,
    ):
        # A wake-up on the shared queue may reach a worker that cannot take the job. One on this reaches its like.
        own_queue = f"{SHARED_QUEUE}.{worker.device}.{worker.threads}"

        @broker.celery.task(name=WAKE_TASK, shared=False)
        def wake() -> None:
            supervisor.drain()

        def top_up() -> None:
            with store.database.reading() as session:
                is_wanted = supervisor.is_idle and scheduling.any_ready(session, worker)
            if is_wanted:
                broker.top_up(own_queue)

        signals.setup_logging.connect(lambda **_: None, weak=False)  # any receiver keeps Celery from setting up its own
        signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
        start_repeating(top_up, _POLL_SECONDS, stopping)
        names = [f"--hostname=steadyfit-{os.getpid()}@{socket.gethostname()}", f"--queues={SHARED_QUEUE},{own_queue}"]
        broker.celery.worker_main(["--quiet", "worker", *names, *_OPTIONS])
