"""How strong audits are, how often they raise a false alarm, and what the influence attack costs.

Usage: audits.py [SEEDS], with 50 seeds unless given. It needs no service, and reads STEADYFIT_DATA_DIR.
"""

import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from auto import data_file
from processes import peak_memory

from steadyfit.audits.audit import audit
from steadyfit.audits.last_layer import LastLayer
from steadyfit.audits.report import AuditSettings, Findings
from steadyfit.base.folders import Folders
from steadyfit.data.local import LocalDatasets
from steadyfit.experiment.preparation import for_replicas, new_trainer, prepare_data
from steadyfit.spec.files import parse_spec
from steadyfit.spec.resolve import resolve
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.train import train

DIGITS, AUTO = {"dataset": "digits"}, {"kind": "auto"}
CLIPPED = {"epochs": 20, "clipping": {"kind": "sample", "max_norm": 1}}


def everyone(epsilon: float) -> list[dict[str, Any]]:
    return [{"protects": "everyone", "epsilon": epsilon}]


def trained(fields: dict[str, Any]) -> Ensemble:
    spec = parse_spec(fields)
    datasets = LocalDatasets(Folders(), lambda _: None, spec.data)
    spec = resolve(spec, datasets.info)
    data = for_replicas(spec, prepare_data(spec.data, spec.seed, datasets.load, Folders(), lambda _: None))
    return train(new_trainer(spec, data), lambda *_: None)


def audited(ensemble: Ensemble) -> Findings:
    return audit(ensemble, ensemble.spec.privacy[0], AuditSettings())


def print_seeds(seeds: int) -> None:
    cases: dict[str, dict[str, Any]] = {
        "digits, linear, `record` at 1/128": {"data": DIGITS},
        "digits, `auto`, ε = 0.01": {"data": DIGITS, "model": AUTO, "privacy": everyone(0.01)},
        "digits, `auto`, ε = 1": {"data": DIGITS, "model": AUTO},
        "digits, `auto`, ε = 16": {"data": DIGITS, "model": AUTO, "privacy": everyone(16)},
        "digits, linear by DP-SGD, ε = 1": {"data": DIGITS, "training": CLIPPED, "privacy": everyone(1)},
        "`bank.csv`, `auto`, ε = 1": {
            "data": {"dataset": data_file("bank.csv"), "read": {"label": "y"}},
            "model": AUTO,
        },
    }
    titles = "AUC without noise: LiRA | influence | bound | average record | canaries | largest ε shown | false alarms"
    print(f"| experiment | {titles} |\n{'|---' * 8}|")
    for name, fields in cases.items():
        found = [audited(trained({**fields, "seed": seed})) for seed in range(seeds)]
        clean = ([each.attacks[attack].without_noise for each in found] for attack in ("lira", "influence"))
        cells = [f"{np.mean([each.auc.value for each in own if each]):.2f}" for own in clean]
        cells += [
            f"{found[0].membership_bound:.1%}",
            f"{np.mean([each.with_noise.accuracy.value for each in found]):.1%}",
        ]
        cells.append(f"{np.mean([each.canary.accuracy.value for each in found if each.canary]):.1%}")
        epsilons = [each.epsilon_lower_bound for each in found if each.epsilon_lower_bound is not None]
        cells.append(f"{max(epsilons):.2f}" if epsilons else "")
        cells.append(f"{Counter(each.outcome for each in found)['bound_exceeded']} of {seeds}")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def cost(with_influence: bool) -> tuple[float, int]:
    """Return the seconds of a default audit on 50,000 rows of 512 features, and the process's peak bytes in it."""
    ensemble = trained({"data": {"dataset": data_file("cifar10-imagenet-features.npz")}})
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    start = time.perf_counter()
    with nullcontext() if with_influence else patch.object(LastLayer, "of", return_value=None):
        audited(ensemble)
    return time.perf_counter() - start, peak_memory()


def main(seeds: str = "50") -> None:
    print("| attacks | seconds | peak GB |\n|---|---|---|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, with_influence in (("LiRA", False), ("LiRA and influence", True)):
            seconds, peak = pool.submit(cost, with_influence).result()
            print(f"| {name} | {seconds:.0f} | {peak / 1e9:.2f} |", flush=True)
    print()
    print_seeds(int(seeds))


if __name__ == "__main__":
    main(*sys.argv[1:])
