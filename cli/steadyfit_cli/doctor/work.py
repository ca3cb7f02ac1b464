"""Check that work can be submitted, and will be done."""

from sqlalchemy import select

from steadyfit_app.waiting import waiting_for
from steadyfit_cli.doctor.report import CheckFailure, CheckWarning
from steadyfit_store.database import Database
from steadyfit_store.settings import Settings
from steadyfit_store.tables import JobRow
from steadyfit_store.tokens import all_tokens
from steadyfit_store.workers import can_take, live_workers


def check_workers(database: Database, settings: Settings) -> str:
    """Check that a lab has live workers, and that their library versions and threads agree."""
    with database.reading() as session:
        workers = live_workers(session)
    if not workers:
        if settings.broker_url:
            raise CheckFailure("None is live, so no job runs. Start `steadyfit worker`.")
        return "None is live. `steadyfit serve` runs one."
    for library in sorted({library for worker in workers for library in worker.versions}):
        if len({worker.versions.get(library) for worker in workers}) > 1:
            each = ", ".join(f"{worker.name} has {worker.versions.get(library)}" for worker in workers)
            raise CheckFailure(
                f"Their versions of {library} differ ({each}), so they cannot use each other's checkpoints. Install "
                "the same on all."
            )
    each = ", ".join(f"{worker.name} ({worker.device}, {worker.threads} thread(s))" for worker in workers)
    if len({(worker.device, worker.threads) for worker in workers}) > len({worker.device for worker in workers}):
        raise CheckWarning(
            f"Their threads differ: {each}. None helps with an experiment that began on more threads than it has. "
            "Give all the same OMP_NUM_THREADS."
        )
    return f"{len(workers)} live: {each}."


def check_queue(database: Database, settings: Settings) -> str:
    """Check that some live worker can take each queued job."""
    with database.reading() as session:
        workers = live_workers(session)
        queued = session.scalars(select(JobRow).filter_by(status="queued").order_by(JobRow.id)).all()
        if stuck := [job for job in queued if not any(can_take(worker, job) for worker in workers)]:
            remedy = "Start such a worker" if settings.broker_url or workers else "Start `steadyfit serve`"
            raise CheckFailure(
                f"No live worker can take {len(stuck)} of {len(queued)} queued jobs. The first, of experiment "
                f"{stuck[0].experiment_id}, waits for: {waiting_for(stuck[:1])} {remedy}, or cancel it."
            )
    return f"{len(queued)} queued, and a live worker can take each." if queued else "No job waits."


def check_tokens(database: Database, settings: Settings) -> str:
    """Check that someone can submit work, and say who can reach a service that has no tokens."""
    with database.reading() as session:
        tokens = all_tokens(session)
    if not tokens:
        if settings.broker_url:
            raise CheckWarning(
                "There is none, so an API on loopback is open to every user of its machine, and any other refuses "
                "all. Run `steadyfit token create`."
            )
        return "There is none, so the service is on loopback only, and open to every user of this machine."
    scopes = [token.scope for token in tokens if token.revoked_at is None]
    if "lab" not in scopes:
        raise CheckFailure("No `lab` token is valid, so nobody can submit work. Run `steadyfit token create`.")
    return f"Every request needs one. Valid: {scopes.count('lab')} `lab` and {scopes.count('release')} `release`."
