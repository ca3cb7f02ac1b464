"""Time the engines beside their peers, in turns, on real data. Words on the command line choose cases by name.

Needs cifar10 and cifar10-imagenet-features.npz in STEADYFIT_DATA_DIR. Each turn has a new process, and starts its clock
once the rows are in memory.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import torch
from processes import peak_memory
from torch.utils.flop_counter import FlopCounterMode

from steadyfit.base.arrays import Floats
from steadyfit.base.devices import choose_device, device_name
from steadyfit.base.folders import Folders
from steadyfit.base.kernels import exact_kernels
from steadyfit.data.local import LocalDatasets
from steadyfit.experiment.preparation import new_trainer, prepare_data
from steadyfit.models.build import initial_network
from steadyfit.spec.experiment import Spec
from steadyfit.spec.files import parse_spec
from steadyfit.spec.resolve import resolve
from steadyfit.stability.sampling import draw_subsets
from steadyfit.stability.train import train
from steadyfit.training.products import product
from steadyfit.transforms.prepared_data import PreparedData

TURNS = 3
TABLE = "table"
REMOVAL = {"kind": "removal", "size": 10_000, "removed": 100}
Side = Callable[[Spec, PreparedData], Floats]


@dataclass(frozen=True)
class Case:
    spec: dict[str, Any]
    peer: Side
    # How far the two sides' weights may differ, as a share of how far training moved them.
    tolerance: float = 1e-4
    # The spec on which that is checked, if not the one that is timed.
    checked: dict[str, Any] | None = None


def linear(count: int, sampling: dict[str, Any], method: peers.Method = peers.plain, **clipping: Any) -> Case:
    training = {
        "epochs": 30 if count < 100 else 10,
        "weight_decay": 0.01,
        "learning_rate": 0.02,
        "clipping": clipping or None,
    }
    replicas = {"count": count, "sampling": sampling}
    spec = {"data": {"dataset": "cifar10-imagenet-features"}, "replicas": replicas, "training": training}
    return Case(spec, partial(peers.linear, method))


def on(dataset: str, case: Case) -> Case:
    """Return the same case on another data set."""
    data = case.spec["data"] | {"dataset": dataset}
    return replace(case, spec=case.spec | {"data": data}, checked=case.checked and case.checked | {"data": data})


def resnet(norm: str) -> Case:
    training = {"epochs": 2, "batch_size": 128, "learning_rate": 0.01}
    spec = {
        "data": {"dataset": "cifar10", "pool_size": 5000, "test_size": 256, "augment": ["crop", "flip"]},
        "model": {"kind": "resnet20", "norm": norm},
        "replicas": {"count": 2, "sampling": {"kind": "random", "size": 1024}},
        "training": training,
    }
    # A network magnifies rounding: after 8 steps the peer is 2% from itself with another number of threads.
    replicas = {"count": 2, "sampling": {"kind": "random", "size": 256}}
    return Case(spec, peers.network, 0.02, spec | {"replicas": replicas, "training": training | {"epochs": 1}})


CASES = {
    "removal": linear(8, REMOVAL),
    "random": linear(8, {"kind": "random", "size": 10_000}),
    "16 halves": linear(16, {"kind": "halves"}),
    "128 halves": linear(128, {"kind": "halves"}),
    "16 halves of a table": on(TABLE, linear(16, {"kind": "halves"})),
    "sample, hooks": linear(8, REMOVAL, peers.opacus_hooks, kind="sample", max_norm=2),
    "sample, ghost": linear(8, REMOVAL, peers.opacus_ghost, kind="sample", max_norm=2),
    "groups of 10": linear(8, REMOVAL, peers.by_groups, kind="group", max_norm=1, group_size=10),
    "groups of 400": linear(8, REMOVAL, peers.by_groups, kind="group", max_norm=0.5, group_size=400),
    "ResNet20, GroupNorm": resnet("group"),
    "ResNet20, BatchNorm": resnet("batch"),
}


def load(fields: dict[str, Any]) -> tuple[Spec, PreparedData]:
    with tempfile.TemporaryDirectory() as folder:
        if fields["data"]["dataset"] == TABLE:
            fields = fields | {"data": {"dataset": str(write_table(Path(folder)))}}
        datasets = LocalDatasets(Folders(), lambda _: None)
        spec = resolve(parse_spec(fields | {"privacy": []}), datasets.info)
        data = prepare_data(spec.data, spec.seed, datasets.load, Folders(), lambda _: None)
        _ = data.pool, data.test
    return spec, data


def write_table(folder: Path) -> Path:
    """Write random rows of 100 features and two classes: 32,000 to train on, and 8,000 to test."""
    random, path = np.random.default_rng(0), folder / "table.npz"
    x = random.standard_normal((40_000, 100), np.float32)
    y = (x[:, :10].sum(axis=1) > random.logistic(size=len(x))).astype(np.int64)
    np.savez(path, x_train=x[:32_000], y_train=y[:32_000], x_test=x[32_000:], y_test=y[32_000:])
    return path


def ours(spec: Spec, data: PreparedData) -> Floats:
    return train(new_trainer(spec, data), lambda *_: None).replicas.parameters


def turn(side: Side, fields: dict[str, Any]) -> tuple[float, int, Floats]:
    warnings.filterwarnings("ignore", "Full backward hook")  # Opacus's, about inputs that need no gradient
    spec, data = load(fields)
    one = torch.ones(1, 1, 2, 2, device=choose_device())
    torch.conv2d(one @ one, one).item()  # a GPU's libraries take a second to start
    start = time.perf_counter()
    with exact_kernels():  # for the peer too
        theta = side(spec, data)
    return time.perf_counter() - start, peak_memory(), theta


def needed_operations(spec: Spec, data: PreparedData) -> float:
    """In products, to train on each replica's own rows and to measure it. Work on masked rows does not count."""
    with FlopCounterMode(display=False) as counter:
        initial_network(spec, data.info).module(torch.zeros(2, *data.info.shape))
    rows = draw_subsets(spec.replicas, len(data.pool), spec.seed).kept.sum()
    # A linear model needs no gradient in its inputs, and its full batch gives the loss too.
    passes = 2 if spec.model.kind == "linear" else 4
    each_epoch = passes * rows + spec.replicas.count * len(data.test)
    return float(counter.get_total_flops() / 2 * spec.training.epochs * each_epoch)


def product_rate() -> float:
    """Operations a second on large float32 matrices, by the faster of torch's own product and the engines'."""
    square, seconds = torch.randn(2048, 2048, device=choose_device()), []
    kernels: list[Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = [torch.mm, product]
    for multiply in kernels * 10:
        start = time.perf_counter()
        multiply(square, square.T)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * 2048**3 / min(seconds)


def compare(name: str, case: Case, pool: ProcessPoolExecutor, turn_count: int) -> None:
    unclipped = case.spec | {"training": case.spec["training"] | {"clipping": None}}
    sides = [(ours, case.spec), (case.peer, case.spec)]
    sides += [(ours, unclipped)] if case.spec["training"].get("clipping") else []
    turns, rates = [], []
    for _ in range(turn_count):
        rates.append(product_rate())  # each time, since a shared machine's changes
        turns.append([pool.submit(turn, *side).result() for side in sides])
    rate, ratios = statistics.median(rates), [theirs[0] / own[0] for own, theirs, *_ in turns]
    own, peer, *plain = (statistics.median(seconds for seconds, _, _ in side) for side in zip(*turns, strict=True))
    (_, own_peak, theta), (_, peer_peak, expected), *_ = turns[0]
    if case.checked:
        theta, expected = (pool.submit(turn, side, case.checked).result()[2] for side in (ours, case.peer))
    spec, data = load(case.spec)
    start = torch.nn.utils.parameters_to_vector(initial_network(spec, data.info).module.parameters()).detach().numpy()
    apart = np.linalg.norm(theta - expected) / np.linalg.norm(expected - start)
    share = needed_operations(spec, data) / own / rate
    print(
        f"| {name} | {own:.2f} | {peer:.2f} | {peer / own:.1f} ({min(ratios):.1f}–{max(ratios):.1f}) | "
        f"{f'{own / plain[0]:.2f}' if plain else ''} | "
        f"{own_peak / 1e9:.1f} / {peer_peak / 1e9:.1f} | {share:.0%} of {rate / 1e9:.0f} | {apart:.0e} |",
        flush=True,
    )
    if not apart < case.tolerance:
        sys.exit(f"The two sides of {name!r} did not reach the same weights.")


def compare_all(cases: dict[str, Case], turn_count: int) -> None:
    print(f"{device_name()}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print(
        "| case | ours, s | peer, s | ratio | of our unclipped time | peak GB, ours / peer | of the GFLOP/s | apart |"
    )
    print("|---" * 8 + "|")
    multiprocessing.set_forkserver_preload(["opacus", "torchvision", "steadyfit.experiment.run"])
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        for name, case in cases.items():
            compare(name, case, pool, turn_count)


if __name__ == "__main__":
    compare_all({name: case for name, case in CASES.items() if all(word in name for word in sys.argv[1:])}, TURNS)
