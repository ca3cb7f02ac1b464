"""Workers that claim real jobs, and run them in this process."""

import dataclasses

import torch

from steadyfit_store import scheduling
from steadyfit_store.workers import Worker, announce
from steadyfit_worker.attempt import Attempt
from steadyfit_worker.job_process import run_attempt

WORKER = Worker("here", "test:1", "cpu", "a processor", torch.get_num_threads(), False, 16 * 10**9, {})


def live_worker(store, name, **changes):
    worker = dataclasses.replace(WORKER, id=name, name=name, **changes)
    with store.database.writing() as session:
        announce(session, worker, 600)
    return worker


def claim(store, worker=WORKER):
    with store.database.writing() as session:
        return scheduling.claim_next(session, worker, 60)


def attempt(store, claimed, worker=WORKER):
    return Attempt(store, claimed, worker.memory)


def drain_here(store, worker=WORKER):
    """Gives the kinds of the jobs that it ran."""
    kinds = []
    while claimed := claim(store, worker):
        run_attempt(attempt(store, claimed, worker))
        kinds.append(claimed.kind)
    return kinds
