"""Kill the lab's processes in a seeded order, each while it has work, and let the work move on between two kills."""

import random
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from tests.soak.lab import LEASE_SECONDS
from tests.soak.users import PATIENCE_SECONDS
from tests.support.deployment import job_processes
from tests.support.servers import eventually

VICTIMS = ("API", "worker alone", "worker and job", "job alone", "Redis", "Postgres")
_SECONDS_DOWN = (0, 0, 0.3, 0.3, 0.3, 1, 1, LEASE_SECONDS + 1)
# The moments that matter most are short, so a kill first waits a while for one of these states of a job.
_AIMS = ("release", "release with a model", "release with a model", "audit with a checkpoint", "shard", None, None)
_SECONDS_TO_AIM = 3


class Kill(NamedTuple):
    victim: str
    jobs: list[str]
    """The states of the jobs that it cut off; or if the victim is a server, of all that were running."""


class Killer:
    """The seed gives the victims, the aims and the delays. What they strike also depends on the machine's timing."""

    def __init__(self, lab, users, seed):
        self._lab, self._users, self._seed = lab, users, seed

    def kills(self, count):
        """Yield each kill once its victim has been started again. Every six in turn have one of each kind."""
        order = random.Random(self._seed)
        for number in range(count):
            if number % len(VICTIMS) == 0:
                victims = order.sample(VICTIMS, len(VICTIMS))
            victim, rng = victims[number % len(VICTIMS)], random.Random(order.random())
            self._await_progress()
            yield self._kill(victim, rng)
            self._users.kills_so_far += 1
            if victim == "Redis":
                self._await_each_worker_woken()

    def _await_each_worker_woken(self):
        """A busy worker goes from job to job without Redis, so only an idle one shows that it hears it again."""
        lab = self._lab
        self._users.may_ask.clear()
        self._until("the lab to be idle", lambda: not lab.sql("SELECT 1 FROM jobs WHERE finished_at IS NULL"))
        self._users.may_ask.set()
        for place in range(len(lab.workers)):
            self._until("each worker to take a job", lambda at=place: lab.running_jobs(lab.workers[at]))

    def _await_progress(self):
        """Wait for a job to succeed or to store a checkpoint."""

        def marks():
            query = "SELECT job_id::text FROM soak.successes UNION SELECT checkpoint_artifact FROM jobs"
            return set(self._lab.sql(query))

        before = marks()
        self._until("any progress", lambda: marks() - before)

    def _kill(self, victim, rng):
        lab = self._lab
        self._until("a running job", self._states)
        self._users.write_begun.clear()
        self._users.prompt_publishers()
        match victim:
            case "API" | "Redis":
                kill, start = (lab.kill_api, lab.start_api) if victim == "API" else (lab.redis.close, lab.redis.start)
                self._aim_at_a_request(rng)
                kill()
                jobs = self._states()
            case "Postgres":
                rng.choice([self._aim_at_a_request, self._aim_at_a_job])(rng)
                jobs, start = self._states(), lab.postgres.start
                lab.kill_postgres()
            case _:
                workers = self._aim_at_a_job(rng)
                return self._until("a job to kill", lambda: self._kill_at_work(victim, workers + lab.workers))
        time.sleep(rng.choice(_SECONDS_DOWN))
        start()
        return Kill(victim, jobs)

    def _aim_at_a_request(self, rng):
        """Wait until a user's request has been committed and not yet answered, or is somewhere on its way."""
        if rng.random() < 2 / 3:
            self._lab.await_a_commit(2 * _SECONDS_TO_AIM)
        elif self._users.write_begun.wait(_SECONDS_TO_AIM):
            time.sleep(rng.uniform(0, 0.1))

    def _aim_at_a_job(self, rng):
        """Wait for a job to be in one of the `_AIMS`, or just wait. Return the workers, the one with that job first."""
        workers, aim, delay = rng.sample(self._lab.workers, len(self._lab.workers)), rng.choice(_AIMS), rng.random()
        deadline = time.monotonic() + (_SECONDS_TO_AIM if aim else delay)
        while time.monotonic() < deadline:
            if found := [worker for worker in workers if aim in self._states(worker)]:
                time.sleep(delay / 10)
                return found + workers
            time.sleep(0.03)
        return workers

    def _kill_at_work(self, victim, workers):
        """Strike the first of these workers that has a job's process, or return None if none has."""
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                if (processes := job_processes(worker)) and (jobs := self._lab.running_jobs(worker)):
                    states = {job.id: self._state(job) for job in jobs}
                    if victim == "job alone":
                        for process in processes:  # two, if one has paused for the other
                            with suppress(psutil.NoSuchProcess):
                                process.kill()
                    else:
                        self._lab.kill_worker(worker, with_its_job=victim == "worker and job")
                    return Kill(victim, [states[job.id] for job in jobs if self._was_cut_off(job)])
        return None

    def _was_cut_off(self, job):
        """It may also have ended by itself, just before the kill."""
        query = "SELECT 1 FROM jobs WHERE id = %s AND (status = 'running' AND attempt = %s OR crashes > %s)"
        return bool(self._lab.sql(query, job.id, job.attempt, job.crashes))

    def _states(self, worker=None):
        return [self._state(job) for job in self._lab.running_jobs(worker)]

    def _state(self, job):
        if job.kind == "release" and any((self._lab.artifacts / job.owner_id).glob(f"*-attempt-{job.attempt}-*")):
            return "release with a model"  # noised and written, but not yet published
        return f"{job.kind} with a checkpoint" if job.checkpoint_artifact and job.kind != "shard" else job.kind

    def _until(self, what, condition):
        def checked():
            if self._users.errors:
                raise self._users.errors[0]
            self._lab.restart_exited_workers()
            return condition()

        try:
            return eventually(checked, PATIENCE_SECONDS)
        except AssertionError as error:
            error.add_note(f"The soak was waiting for {what}.")
            raise
