"""Assemble the API from its routers and middleware."""

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry

import steadyfit
from steadyfit_app import deletion, health, metrics, workers
from steadyfit_app.access import BEARER, AccessControl
from steadyfit_app.audits import routes as audits
from steadyfit_app.baselines import routes as baselines
from steadyfit_app.cards import routes as cards
from steadyfit_app.charts import routes as charts
from steadyfit_app.charts.render_pool import RenderPool
from steadyfit_app.context import Service
from steadyfit_app.datasets import routes as datasets
from steadyfit_app.experiments import measurements, search
from steadyfit_app.experiments import routes as experiments
from steadyfit_app.experiments.events import Watcher
from steadyfit_app.limits import BodyLimit
from steadyfit_app.presets import routes as presets
from steadyfit_app.privatizations import curves as privacy_curves
from steadyfit_app.privatizations import routes as privatizations
from steadyfit_app.problems import answer_errors_with_problems, problem_responses
from steadyfit_app.releases import ledger, withdrawal
from steadyfit_app.releases import routes as releases
from steadyfit_app.releases.exporter import Exporter
from steadyfit_app.request_log import RequestLog
from steadyfit_app.sweeps import ranking
from steadyfit_app.sweeps import results as sweep_results
from steadyfit_app.sweeps import routes as sweeps
from steadyfit_app.ui import parts, report, shell

_INTRODUCTION = """
Train replicas of one model on different subsets of private data, measure how far they drift apart, and see
how much accuracy is left once that drift is hidden by PAC-privacy noise.

If the service has tokens, first press *Authorize* and paste yours.

1. Open **POST /v1/experiments**, press *Try it out*, then *Execute*. The example runs as it is.
2. Give its `id` to **GET /v1/experiments/{id}** until `status` is `succeeded`.
3. Read its **curves**, **eigenvalues** and **privatizations**.

To compare recipes, send a grid of them to **POST /v1/sweeps** and read its **table** and its **ranking**.

Only a **release** may leave the lab. All else that is served here depends on the private data and carries no noise.
"""


def create_app(service: Service) -> FastAPI:
    """Return the application that serves the routes, the web pages and Swagger UI for this service."""
    app = FastAPIOffline(
        title="steadyfit",
        version=steadyfit.__version__,
        description=_INTRODUCTION,
        redoc_url=None,
        swagger_ui_parameters={"persistAuthorization": True},  # in localStorage, under "authorized"
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        responses=problem_responses(422, 503),
    )
    app.state.service, app.state.registry, app.state.render_pool = service, CollectorRegistry(), RenderPool(service)
    app.state.exporter, app.state.watcher = Exporter(service), Watcher(service)
    answer_errors_with_problems(app)
    privacy = (privatizations, privacy_curves, audits, releases, cards, withdrawal, ledger, baselines)
    of_sweeps = (sweeps, sweep_results, ranking, presets)
    operations = (datasets, deletion, workers, metrics)
    for module in (experiments, search, measurements, *privacy, *of_sweeps, charts, report, *operations):
        app.include_router(module.router, dependencies=[BEARER], responses=problem_responses(401, 403, 413, 429))
    for module in (health, shell, parts):
        app.include_router(module.router)
    app.add_middleware(BodyLimit)
    app.add_middleware(AccessControl, service)
    app.add_middleware(RequestLog, app.state.registry)  # the last one added is the first to see a request
    return app
