"""What every worker does beside its jobs: send heartbeats, recover dead workers' jobs, and collect garbage."""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection

from steadyfit.base.errors import SteadyfitError
from steadyfit_store.database import OUTAGE
from steadyfit_store.deletion import collect_garbage
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_store.tables import new_id
from steadyfit_store.workers import Worker, announce, deregister
from steadyfit_worker.loops import start_repeating
from steadyfit_worker.memory import machine_memory
from steadyfit_worker.processes import ChildProcess
from steadyfit_worker.reconciler import Reconciler
from steadyfit_worker.supervisor import Supervisor

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_COLLECTIONS = 30


class WorkerError(SteadyfitError):
    """This machine cannot run jobs."""


def describe_worker(settings: Settings, stopping: threading.Event) -> Worker | None:
    """Return this worker's description, or None if it is stopped meanwhile.

    Only a process that has loaded torch can tell its device and threads, so a child does, which takes seconds.
    """
    with closing(ChildProcess(_describe_machine)) as child:
        while not child.connection.poll(0.1):
            if stopping.is_set():
                return None
        try:
            machine = child.connection.recv()
        except EOFError:
            raise WorkerError(f"A trial of torch failed: {child.wait(5)}. Reinstall steadyfit.") from None
    name, memory = f"{socket.gethostname()}:{os.getpid()}", settings.job_memory or machine_memory()
    return Worker(id=new_id(), name=name, any_threads=not settings.broker_url, memory=memory, **machine)


@contextmanager
def running_maintenance(store: Store, worker: Worker, stopping: threading.Event) -> Iterator[Supervisor]:
    """Run the worker's background loops for as long as the block lasts, and provide its supervisor."""
    lease, supervisor = store.settings.lease_seconds, Supervisor(store, worker, stopping)
    reconciler = Reconciler(store.database, lease)

    def send_heartbeat() -> None:
        with store.database.writing() as session:
            announce(session, worker, lease)

    def collect_after_a_job() -> None:
        supervisor.has_ended_a_job.wait(_SECONDS_BETWEEN_COLLECTIONS)
        supervisor.has_ended_a_job.clear()
        collect_garbage(store)

    log.info("Worker %s has %s (%s) and %d thread(s)", worker.name, worker.device, worker.device_name, worker.threads)
    with suppress(*OUTAGE):
        send_heartbeat()  # before its first claim
    heartbeats = start_repeating(send_heartbeat, lease / 4, stopping)
    start_repeating(reconciler.expire_leases, reconciler.interval, stopping)
    supervisor.has_ended_a_job.set()
    start_repeating(collect_after_a_job, 1, stopping)
    try:
        yield supervisor
    finally:
        stopping.set()
        heartbeats.join()
        with suppress(*OUTAGE), store.database.writing() as session:
            deregister(session, worker)


def _describe_machine(connection: Connection) -> None:
    from steadyfit.base.devices import describe_environment, device_name

    with suppress(OSError):  # nobody is waiting any more
        connection.send(describe_environment().model_dump() | {"device_name": device_name()})
