"""What must hold once the users are done. Each check yields its faults, in words."""

import hashlib
import math
import warnings
from collections import Counter
from contextlib import suppress
from functools import cache

import dp_accounting
import safetensors.numpy
from dp_accounting.pld import PLDAccountant

import steadyfit
from steadyfit.base.errors import SteadyfitError
from tests.soak.users import EPSILON_CAP
from tests.support.deployment import has_ended
from tests.support.servers import eventually
from tests.support.tables import patients

_TABLES = {"experiments": "experiments", "audits": "evaluations", "releases": "releases"}
# What tells two runs of one spec apart.
_OWN_FIELDS = {"id", "experiment_id", "privatization_id", "created_at", "started_at", "finished_at"}
_LEDGER_DELTA = 1e-5
# Two accountants differ by their grids. One release more or less moves a total by several hundredths of it.
_TOLERANCE = 2e-3


def faults(lab, users):
    with steadyfit.Client(lab.deployment.url, token="") as client:
        return [fault for check in CHECKS for fault in check(lab, users, client)]


def one_resource_for_each_request(lab, users, client):
    listed = {"experiments": client.experiments(), "releases": client.releases()}
    listed["audits"] = [audit for experiment in listed["experiments"] for audit in client.audits(experiment)]
    for kind, table in _TABLES.items():
        asked = Counter(request.answer.id for request in _accepted(users, kind))
        stored = Counter(row.id for row in lab.sql(f"SELECT id FROM {table}"))
        for place, found in [("the API", Counter(each.id for each in listed[kind])), ("the database", stored)]:
            yield from (f"{kind}/{each} was accepted, and is missing from {place}" for each in asked - found)
            yield from (f"{kind}/{each} is in {place}, and nobody asked for it" for each in found - asked)
    keys = {
        (row.key, row.resource_id) for row in lab.sql("SELECT * FROM idempotency_keys WHERE path NOT LIKE '%/retry'")
    }
    for key, resource in keys ^ {(request.key, request.answer.id) for request in _accepted(users)}:
        yield f"the idempotency key {key} of {resource} is not stored as it was answered"


def each_job_ran_to_one_end(lab, users, client):
    yield from (f"a user got an error: {error!r}" for error in users.errors)
    for request in _accepted(users):
        shown = client.get(request.answer)
        if (shown.error.code if shown.error else shown.status) != request.ended_as:
            yield f"{_name(request)} is {shown.status}, and its user saw it end as {request.ended_as}"
    query = "SELECT jobs.*, (SELECT count(*) FROM soak.successes WHERE job_id = id) AS successes FROM jobs"
    expected, stored = Counter(), lab.sql(query)
    for request in _accepted(users):
        owner = request.answer.id
        if request.kind == "experiments":
            expected += {(owner, "train"): 1, (owner, "privatize"): len(request.answer.spec.privacy)}
        else:
            expected[owner, request.kind.removesuffix("s")] += 1
    found = Counter((job.owner_id, job.kind) for job in stored if job.kind != "decode")
    for owner, kind in (expected - found) + (found - expected):
        yield f"{owner} has {found[owner, kind]} {kind} jobs, and should have {expected[owner, kind]}"
    for job in stored:
        if job.status not in ("succeeded", "failed"):
            yield f"job {job.id} is still {job.status}"
        elif job.successes != (job.status == "succeeded"):
            yield f"job {job.id} has {job.status}, after {job.successes} successes"


def results_are_those_of_an_undisturbed_run(lab, users, client):
    done = [each for each in _accepted(users) if each.kind != "releases" and each.ended_as == "succeeded"]
    undisturbed = {each.recipe: _results(lab, client, each) for each in done if each.is_undisturbed}
    for request in done:
        results = _results(lab, client, request)
        for part, expected in undisturbed[request.recipe].items():
            if results[part] != expected:
                yield f"{_name(request)} differs from an undisturbed run of {request.recipe} in its {part}"
        if request.kind == "experiments":
            training, epochs = request.answer.spec.training, [point["epoch"] for point in results["curve"]]
            if epochs != sorted({*range(0, training.epochs, training.measure_every), training.epochs}):
                yield f"{_name(request)} has curve points at the epochs {epochs}"


def each_release_has_one_model(lab, users, client):
    for request in _accepted(users, "releases"):
        name, response = _name(request), lab.deployment.api.http.get(f"/v1/releases/{request.answer.id}/model")
        models = [row.sha256 for row in lab.sql("SELECT * FROM soak.models WHERE release_id = %s", request.answer.id)]
        if request.ended_as != "succeeded":
            if models or response.status_code != 409:
                yield f"{name} spent nothing, and has a model"
            continue
        if models != [request.sha256]:
            yield f"{name} has had {len(models)} models, and must have only the one that its user got"
        if hashlib.sha256(response.content).hexdigest() != request.sha256:
            yield f"{name} is served with other bytes than at first"
        try:
            model = steadyfit.load_release(lab.folder / request.answer.id)
            with warnings.catch_warnings(action="ignore"):  # noise may have dropped a category
                model.predict(patients(5))
        except SteadyfitError as error:
            yield f"{name} does not load: {error}"
            continue
        [row] = lab.sql("SELECT spending FROM releases WHERE id = %s", request.answer.id)
        spent = _epsilon([row.spending], model.certificate.delta - row.spending["categories_delta"])
        if not math.isclose(model.certificate.epsilon, spent, rel_tol=_TOLERANCE):
            yield f"{name} is certified for ε = {model.certificate.epsilon}, and entered with {spent}"


def ledgers_are_exact(lab, users, client):
    spent = {row.id: row.spending for row in lab.sql("SELECT id, spending FROM releases")}
    reserved = {row.id: row.spending for row in lab.sql("SELECT id, result->'spending' spending FROM privatizations")}
    for table in users.tables:
        ledger, asked = client.ledger(table), [request for request in users.requests if request.table == table]
        accepted = [request.answer.id for request in asked if request.answer]
        if sorted(release.id for release in ledger.releases) != sorted(accepted):
            yield f"the ledger of {table} does not have one entry for each accepted release"
            continue
        given_out = [spent[request.answer.id] for request in asked if request.ended_as == "succeeded"]
        epsilon, delta = _epsilon(given_out), _LEDGER_DELTA + sum(each["categories_delta"] for each in given_out)
        if not math.isclose(ledger.epsilon, epsilon, rel_tol=_TOLERANCE):
            yield f"the ledger of {table} has ε = {ledger.epsilon}, and its models compose to {epsilon}"
        if given_out and not math.isclose(ledger.delta, delta):
            yield f"the ledger of {table} has δ = {ledger.delta}, and its models compose to {delta}"
        if (ledger.epsilon_cap, len(ledger.cap_changes)) != (EPSILON_CAP, 1):
            yield f"the cap of {table} is not as it was set"
        highest = max([ledger.epsilon, *(seen for name, seen in users.epsilons_seen if name == table)])
        if highest > EPSILON_CAP + 1e-6:
            yield f"the ledger of {table} has passed its cap, at ε = {highest}"
        for request in asked:
            # All that were accepted may have counted at the time, though some failed later.
            at_most = [*(spent[each] for each in accepted), reserved[request.privatization_id]]
            if not request.answer and _epsilon(at_most) < EPSILON_CAP * (1 - _TOLERANCE):
                yield f"a release of {table} was refused, though the ledger had room"


def nothing_is_left_behind(lab, users, client, seconds=60):
    def left():
        files = [f"the scratch file {file.name}" for file in lab.artifacts.glob("scratch/*")]
        return files + [f"the process {each.pid} of a killed worker" for each in lab.orphans if not has_ended(each)]

    with suppress(AssertionError):  # a worker collects garbage every half minute
        eventually(lambda: not left(), seconds)
    yield from (f"{each} is still there" for each in left())
    started = {row.name.rpartition(":")[2] for row in lab.sql("SELECT name FROM workers")}
    yield from (f"the worker {pid} had started, and ended unasked" for pid in lab.exits if str(pid) in started)


CHECKS = (
    one_resource_for_each_request,
    each_job_ran_to_one_end,
    results_are_those_of_an_undisturbed_run,
    each_release_has_one_model,
    ledgers_are_exact,
    nothing_is_left_behind,
)


def _accepted(users, kind=None):
    return [request for request in users.requests if request.answer and kind in (None, request.kind)]


def _name(request):
    return f"{request.kind}/{request.answer.id}"


def _results(lab, client, request):
    """All that the API tells of the work, to be compared bit for bit."""
    work = request.answer
    if request.kind == "audits":
        return {"findings": _without_own_fields(client.get(work))}
    replicas = safetensors.numpy.load(lab.deployment.api.http.get(f"/v1/experiments/{work.id}/replicas").content)
    return {
        "summary": _without_own_fields(client.get(work)),
        "curve": client.curves(work),
        "eigenvalues": client.eigenvalues(work),
        "privatizations": [_without_own_fields(each) for each in client.privatizations(work)],
        "replicas": {name: array.tobytes() for name, array in replicas.items()},
    }


def _without_own_fields(shown):
    if isinstance(shown, list):
        return [_without_own_fields(each) for each in shown]
    if isinstance(shown, dict):
        return {name: _without_own_fields(value) for name, value in shown.items() if name not in _OWN_FIELDS}
    return shown


def _epsilon(spendings, delta=_LEDGER_DELTA):
    """Compose stored spendings event by event, with none of steadyfit's accounting."""
    events = []
    for spending in spendings:
        events.append((1 / spending["mu"], 1.0, 1))
        events += [(steps["noise_multiplier"], steps["rate"], steps["count"]) for steps in spending["sampled"]]
    return _composed(tuple(sorted(events)), delta)


@cache
def _composed(events, delta):
    accountant = PLDAccountant(value_discretization_interval=5e-4)
    for noise, rate, count in events:
        gaussian = dp_accounting.GaussianDpEvent(noise)
        accountant.compose(gaussian if rate == 1 else dp_accounting.PoissonSampledDpEvent(rate, gaussian), count)
    return accountant.get_epsilon(delta)
