"""Queue a sweep whole or not at all, with as little as possible done while other writers wait."""

from collections.abc import Callable, Sequence

from pydantic import BaseModel
from sqlalchemy.orm import Session

from steadyfit.spec.sweep import Point
from steadyfit_app.context import Service
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.limits import check_curves, check_queue
from steadyfit_app.sweeps.views import Sweep, show_sweep
from steadyfit_store.experiments import Queue
from steadyfit_store.sweep_plans import SweepPlan


def queue_sweep(
    service: Service,
    idempotency: Idempotency,
    body: BaseModel,
    find_points: Callable[[Session], Sequence[Point]],
    *,
    name: str | None,
    columns: Sequence[str],
    queue: Queue,
    metric: str | None = None,
) -> Sweep:
    """Queue a sweep of the points that `find_points` resolves, or return that of an earlier request with this key."""
    database = service.store.database
    with database.reading() as session:
        # A request that is sent again must not be refused for the room that it took the first time.
        points = [] if idempotency.is_used(session) else find_points(session)
        if specs := [point.spec for point in points]:
            check_curves(specs, within=("base",))
            check_queue(session, specs)
    plan = SweepPlan(database, name, columns, points, queue, metric)
    with database.writing() as session:
        if not (earlier := idempotency.earlier(session, body, plan.id)):
            plan.store(session)
            check_queue(session)
        sweep = show_sweep(session, earlier or plan.id)
    service.wake()  # once is enough: while jobs are ready, idle workers wake themselves
    return sweep
