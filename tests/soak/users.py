"""The lab's users: threads that each keep asking for work through `steadyfit.Client`, and write down what they got."""

import hashlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import steadyfit
from steadyfit.base.errors import RefusedError
from steadyfit.client.answers import Answer
from steadyfit.client.errors import WorkError
from steadyfit.client.problems import NotConnected
from tests.support.servers import eventually
from tests.support.tables import patients

EPSILON_CAP = 2.0
_KILLS_PER_TABLE = 8
# There to end a hang, not to measure speed.
PATIENCE_SECONDS = 600

_RECIPES = {
    # One job that stores checkpoints, then two that need it.
    "linear": {
        "data": {"dataset": "digits"},
        "replicas": {"count": 16},
        "training": {"epochs": 90, "batch_size": 64, "measure_every": 3},
        "privacy": [{"draws": 4}, {"protects": "replica", "budget": 1, "draws": 4}],
    },
    # Split into shards when two workers are live, and again after the restart.
    "network": {
        "data": {"dataset": "digits", "public_size": 30, "pool_size": 40, "test_size": 40},
        "model": {"kind": "custom", "name": "paced"},
        "replicas": {"count": 4},
        "training": {"epochs": 6, "batch_size": 10, "learning_rate": 0.02, "restarts": {"every": 4}},
        "privacy": [],
    },
    # What the audits attack. Each of an audit's models is a step with a checkpoint.
    "audited": {
        "data": {"dataset": "digits", "public_size": 30, "pool_size": 40, "test_size": 40},
        "model": {"kind": "custom", "name": "paced"},
        "replicas": {"count": 4},
        "training": {"epochs": 2, "batch_size": 10, "learning_rate": 0.02},
        "privacy": [{"protects": "replica", "budget": 1, "draws": 2}],
    },
}
_AUDIT = {"targets": 4, "canaries": 0}
# The first spends Gaussian steps alone, and the second sampled ones too. About eight of them fill a ledger.
_PRIVATE_RECIPES = {
    "auto": {"model": {"kind": "auto"}, "replicas": {"count": 2}, "privacy": [{"epsilon": 0.7, "draws": 1}]},
    "dp-sgd": {
        "replicas": {"count": 2},
        "training": {"epochs": 2, "batch_size": 50, "clipping": {"kind": "sample", "max_norm": 1}},
        "privacy": [{"epsilon": 0.6, "draws": 1}],
    },
}


@dataclass
class Request:
    """One thing that a user asked for. Requests with the same `recipe` must have the same results."""

    kind: str
    recipe: str
    is_undisturbed: bool
    table: str | None = None
    privatization_id: str | None = None
    key: str | None = None
    sent_at: list[float] = field(default_factory=list)
    """When each try with that key began."""
    answer: Answer | None = None
    """None if the cap refused it."""
    ended_as: str | None = None
    """`succeeded`, or the error code that the user was left with."""
    crashed: int = 0
    """How often it used up its crashes."""
    sha256: str | None = None
    """Of a release's file, as it was first downloaded."""

    @property
    def was_replayed(self):
        """Whether a try that got no answer had made the resource."""
        return bool(self.answer) and datetime.fromisoformat(self.answer.created_at).timestamp() < self.sent_at[-1]


class Users:
    """Uploads and caps the tables, and runs each recipe once before any kill. `start` then sets five users going."""

    def __init__(self, lab, kills):
        self._lab, self._clients, self._threads = lab, [], []
        self._own, self._is_stopping, self._is_undisturbed = threading.local(), False, True
        self._recipes, self._undisturbed = dict(_RECIPES), {}
        self.requests, self.errors, self.epsilons_seen = [], [], []
        self.kills_so_far, self.capped_at = 0, {}
        self.write_begun, self.may_ask = threading.Event(), threading.Event()
        self.may_ask.set()
        self._prompts = {name: threading.Event() for name in _PRIVATE_RECIPES}
        self.tables = [f"patients-{number}" for number in range(max(kills // _KILLS_PER_TABLE, 1))]

    def prepare(self):
        for seed, table in enumerate(self.tables):
            self._client.wait(self._client.upload(patients(400, seed), name=table, label="outcome"))
            self._client.set_epsilon_cap(table, EPSILON_CAP)
            for name, recipe in _PRIVATE_RECIPES.items():
                self._recipes[f"{name} {table}"] = {"data": {"dataset": table}, **recipe}
        with ThreadPoolExecutor(4) as pool:
            self._undisturbed = dict(zip(self._recipes, pool.map(self._experiment, self._recipes), strict=True))
        self._audit(self._undisturbed["audited"])
        self._is_undisturbed = False

    def start(self):
        others = [f"{name} {self.tables[0]}" for name in _PRIVATE_RECIPES]
        users = [partial(self._train, "linear", *others), partial(self._train, "network"), self._keep_auditing]
        for user in [*users, *(partial(self._publish, name) for name in _PRIVATE_RECIPES)]:
            self._threads.append(threading.Thread(target=self._recording_errors, args=[user], daemon=True))
            self._threads[-1].start()

    def prompt_publishers(self):
        """Have each ask for its next release, so that the releases are spread over the kills, and race each other."""
        for prompt in self._prompts.values():
            prompt.set()

    def finish(self, while_waiting):
        """Let each user see the end of what it has begun, and the publishers fill the ledger that they are at."""
        self._is_stopping = True
        self.prompt_publishers()
        eventually(lambda: while_waiting() or not any(each.is_alive() for each in self._threads), PATIENCE_SECONDS)

    def close(self):
        self._is_stopping = True
        self.prompt_publishers()
        for client in self._clients:
            client.close()

    def _train(self, *recipes):
        for recipe in itertools.takewhile(lambda _: not self._is_stopping, itertools.cycle(recipes)):
            self._experiment(recipe)

    def _keep_auditing(self):
        while not self._is_stopping:
            self._audit(self._undisturbed["audited"])

    def _publish(self, name):
        """Race the other publisher to each table's cap."""
        for table in self.tables:
            privatization = _connected(self._client.privatization, self._undisturbed[f"{name} {table}"])
            while True:
                if not self._is_stopping:
                    self._prompts[name].wait()
                    self._prompts[name].clear()
                if self._release(table, privatization) == "cap_exceeded":
                    break
            self.capped_at.setdefault(table, self.kills_so_far)
            if self._is_stopping:
                return

    def _experiment(self, recipe):
        request = Request("experiments", recipe, self._is_undisturbed)
        self._ask(request, self._client.submit, self._recipes[recipe])
        while self._wait(request) == "crashed":
            _connected(self._client.retry, request.answer)
        return request.answer

    def _audit(self, experiment):
        privatization, ask = _connected(self._client.privatization, experiment), partial(self._client.audit, **_AUDIT)
        while self._wait(self._ask(Request("audits", "audit", self._is_undisturbed), ask, privatization)) == "crashed":
            pass

    def _release(self, table, privatization):
        request = Request("releases", "release", False, table, privatization.id)
        try:
            self._ask(request, self._client.release, privatization)
        except RefusedError as error:
            request.ended_as = error.code
            if error.code != "cap_exceeded":
                raise
        self.epsilons_seen.append((table, _connected(self._client.ledger, table).epsilon))
        if request.answer and self._wait(request) == "succeeded":
            file = _connected(self._client.download_release, request.answer, self._lab.folder / request.answer.id)
            request.sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
        return request.ended_as

    def _ask(self, request, method, argument):
        self.may_ask.wait()
        self.requests.append(request)
        self._own.request = request
        try:
            request.answer = _connected(method, argument)
        finally:
            self._own.request = None
        return request

    def _wait(self, request):
        try:
            request.ended_as = self._client.wait(request.answer).status
        except WorkError as error:
            request.ended_as = error.code
            request.crashed += error.code == "crashed"
            # A release may spend a little more than it had reserved, and is then discarded if that passes the cap.
            if error.code not in ("crashed", "cap_exceeded"):
                raise
        return request.ended_as

    @property
    def _client(self):
        """This thread's own."""
        if not hasattr(self._own, "client"):
            self._own.client, self._own.request = steadyfit.Client(self._lab.deployment.url, token=""), None
            self._own.client._connection._http.event_hooks = {"request": [self._sent]}
            self._clients.append(self._own.client)
        return self._own.client

    def _sent(self, sent):
        if (request := self._own.request) and sent.method == "POST":
            if request.key != sent.headers["Idempotency-Key"]:  # the client gave up a key that it could not send
                request.key, request.sent_at = sent.headers["Idempotency-Key"], []
            request.sent_at.append(time.time())
            self.write_begun.set()

    def _recording_errors(self, user):
        try:
            user()
        except Exception as error:
            self.errors.append(error)


def _connected(method, *arguments):
    """Call again for as long as nothing could be sent. Any other retry is the client's own, under the same key."""
    while True:
        with suppress(NotConnected):
            return method(*arguments)
        time.sleep(0.3)
