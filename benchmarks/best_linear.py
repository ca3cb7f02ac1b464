"""Choose the `best-linear` recipe and a DP-SGD rival with the same effort, on validation rows; then test both.

Usage: best_linear.py [URL], for a service to which cifar10-imagenet-features has been uploaded.
Each side tries the same four starts with four settings each. No test accuracy is read before the choice is made.
"""

import itertools
import json
import sys
import time
from typing import Any

import httpx

Json = dict[str, Any]

BUDGETS = (1 / 128, 1 / 1024)
BASE: Json = {
    "data": {
        "dataset": "cifar10-imagenet-features",
        "public_size": 5000,
        "validation_size": 5000,
        "transforms": [{"kind": "pca", "whiten": True}, {"kind": "unit_norm", "scale": 4}],
    },
    "replicas": {"count": 32},
    "training": {"learning_rate": 1, "weight_decay": 1e-4, "measure_every": 1000},
    "privacy": [{"shape": "feature", "budget": budget} for budget in BUDGETS],
}
STARTS: Json = {
    "data.transforms.0.components": [128, 256],
    "pretrain": [None, {"epochs": 50, "learning_rate": 1, "weight_decay": 1e-4}],
}
OURS = {"training.epochs": [15, 50], "training.clipping": [None, {"kind": "sample", "max_norm": 2}]}
THEIRS = [{"epochs": e, "learning_rate": rate, "max_norm": 2} for e, rate in itertools.product([15, 50], [0.3, 1])]


class Service:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def get(self, path: str, **query: Any) -> Any:
        return self._http.get(path, params=query).raise_for_status().json()

    def done(self, path: str, body: Json | None = None) -> Any:
        """Post, and wait for the work to succeed."""
        location = self._http.post(path, json=body).raise_for_status().headers["location"]
        while (work := self.get(location))["status"] in ("queued", "running"):
            time.sleep(0.5)
        if work["status"] != "succeeded":
            sys.exit(f"{location} did not succeed: {work['error']}")
        return work

    def on_the_whole_pool(self, experiment_id: str) -> Any:
        """The same recipe, with the validation rows back in the pool."""
        spec = self.get(f"/v1/experiments/{experiment_id}")["spec"]
        return self.done("/v1/experiments", spec | {"data": spec["data"] | {"validation_size": 0}})


def show(label: str, value: object) -> None:
    print(label, json.dumps(value), flush=True)


def ours(service: Service, sweep: Json) -> None:
    """The best recipe for each budget."""
    for budget in BUDGETS:
        ranking = service.get(f"/v1/sweeps/{sweep['id']}/ranking", budget=budget)["items"]
        show("ranking", ranking)
        winner = service.on_the_whole_pool(ranking[0]["experiment_id"])
        show("recipe", winner["spec"])
        show("start", service.get(f"/v1/experiments/{winner['id']}/curves")["items"][0]["accuracy"])
        for private in service.get(f"/v1/experiments/{winner['id']}/privatizations")["items"]:
            show("test", {field: private[field] for field in ("budget", "clean_accuracy", "accuracy", "accuracy_std")})
            if private["budget"] == budget:
                show("audit", service.done(f"/v1/privatizations/{private['id']}/audits"))


def theirs(service: Service, sweep: Json) -> None:
    """Its own best setting for each budget and each way of matching it."""
    starts = {json.dumps([member["values"][key] for key in STARTS]): member["id"] for member in sweep["experiments"]}
    finals: dict[str, Any] = {}
    for budget in BUDGETS:
        trials = []
        for (start, experiment_id), settings in itertools.product(starts.items(), THEIRS):
            body = settings | {"budget": budget}
            found = service.done(f"/v1/experiments/{experiment_id}/dp-baselines", body | {"runs": 1})["comparisons"]
            trials.append((start, body, [each["validation_accuracy"] for each in found]))
            show("dp validation", trials[-1])
        for position in (0, 1):
            start, body, _ = max(trials, key=lambda trial: trial[2][position])
            finals[start] = finals.get(start) or service.on_the_whole_pool(starts[start])
            final = service.done(f"/v1/experiments/{finals[start]['id']}/dp-baselines", body)
            show("dp test", [start, body, final["comparisons"][position]])


def main(url: str = "http://127.0.0.1:8000") -> None:
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        service = Service(http)
        sweep = service.done("/v1/sweeps", {"name": "best-linear", "base": BASE, "grid": STARTS | OURS})
        ours(service, sweep)
        theirs(service, sweep)


if __name__ == "__main__":
    main(*sys.argv[1:])
