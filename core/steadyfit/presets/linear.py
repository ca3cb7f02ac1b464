"""Section 4.3: a linear model on a frozen backbone's features."""

import itertools
from collections.abc import Iterator
from typing import Any

from steadyfit.presets.preset import Case, Measure, paper_budgets
from steadyfit.presets.setting import Setting, Source

_SIZES = (1000, 5000, 10_000, 20_000)
# Rows, epochs and learning rate; then the paper's deviation and accuracy.
_ONE_REMOVED = [
    (1000, 100, 0.01, 0.025, 0.711),
    (1000, 50, 0.1, 0.067, 0.734),
    (1000, 100, 0.1, 0.096, 0.737),
    (10_000, 100, 0.01, 0.002, 0.719),
    (10_000, 50, 0.1, 0.007, 0.757),
    (10_000, 100, 0.1, 0.011, 0.770),
    (20_000, 100, 0.01, 0.0004, 0.759),
    (20_000, 100, 0.1, 0.005, 0.774),
]


def linear_spec(
    setting: Setting,
    rows: int,
    epochs: int,
    *,
    removed: int | None = None,
    replicas: int = 8,
    source: Source = "cifar100",
    **training: Any,
) -> dict[str, Any]:
    """Return the spec of a linear experiment, with the paper's numbers scaled down to the setting.

    Replicas get random subsets of `rows` rows. With `removed`, they share one such set and each drops that many.
    """
    scale = setting.scale
    sampling: dict[str, Any] = {"kind": "random", "size": setting.rows(rows, scale.linear_rows)}
    if removed:
        sampling |= {"kind": "removal", "removed": setting.rows(removed, scale.linear_rows, least=1)}
    return {
        "data": setting.features(source),
        "replicas": {"count": min(replicas, scale.most_linear_replicas), "sampling": sampling},
        "training": {"epochs": min(epochs, scale.most_linear_epochs), "learning_rate": 0.1, **training},
        "privacy": [],
    }


def point_removal(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 4.3.1 in which each replica lacks one row."""
    for rows, epochs, rate, deviation, accuracy in _ONE_REMOVED:
        spec = linear_spec(setting, rows, epochs, removed=1, learning_rate=rate)
        yield Case(f"{rows:,} rows, {epochs} epochs, rate {rate}", spec, {"deviation": deviation, "accuracy": accuracy})


def removal_series(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 4.3.1 in which each replica lacks from 1 to 5,000 of 10,000 rows."""
    series: dict[int, dict[Measure, float]] = {
        1: {"deviation": 0.011, "accuracy": 0.770},
        10: {"deviation": 0.04},
        100: {"deviation": 0.14},
        1000: {"deviation": 0.46},
        2500: {"deviation": 0.80},
        5000: {"deviation": 1.37, "accuracy": 0.766},
    }
    for removed, paper in series.items():
        yield Case(f"{removed:,} of 10,000 removed", linear_spec(setting, 10_000, 100, removed=removed), paper)
    yield Case("10,000 at random", linear_spec(setting, 10_000, 100))


def batch_clipping(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 4.3.2, which clip the batch's gradient at three sizes of the training set."""
    table = {1000: (0.096, 0.01, 0.008), 10_000: (0.011, 0.009, 0.004), 20_000: (0.005, 0.005, 0.005)}
    for rows, deviations in table.items():
        for max_norm, deviation in zip((None, 0.25, 0.05), deviations, strict=True):
            spec = linear_spec(
                setting, rows, 100, removed=1, clipping=max_norm and {"kind": "batch", "max_norm": max_norm}
            )
            clipped = f"clipped to {max_norm}" if max_norm else "unclipped"
            yield Case(f"{rows:,} rows, {clipped}", spec, {"deviation": deviation})


def transforms(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 4.3.3, which compare the backbones' features at four sizes of the training set."""
    names = {"cifar100": ", CIFAR-100", "imagenet": ", ImageNet" if setting.has_images else ""}
    for rows, source in itertools.product(_SIZES, setting.sources):
        yield Case(f"{rows:,} rows{names[source]}", linear_spec(setting, rows, 75, source=source))


def weight_decay(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 4.3.4, which try four weight decays at four sizes of the training set."""
    for rows, decay in itertools.product(_SIZES, (0, 0.001, 0.01, 0.1)):
        yield Case(f"{rows:,} rows, decay {decay}", linear_spec(setting, rows, 75, weight_decay=decay))


def group_clipping(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 4.3.5, which clip the gradients of groups of rows.

    The paper names only the largest and the smallest of its four group sizes, and not its epochs.
    """
    yield Case("unclipped", linear_spec(setting, 20_000, 100, momentum=0))
    groups: dict[int, dict[Measure, float]] = {400: {"accuracy": 0.735}, 100: {}, 40: {}, 10: {"accuracy": 0.705}}
    for size, paper in groups.items():
        clipping = {"kind": "group", "max_norm": 1.0, "group_size": size}
        yield Case(f"groups of {size}", linear_spec(setting, 20_000, 100, momentum=0, clipping=clipping), paper)


def dynamic_baseline(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 4.3.6, which restart all replicas from one model after each round."""

    def rounds(restarts: dict[str, Any] | None) -> dict[str, Any]:
        spec = linear_spec(setting, 10_000, 16, replicas=16)
        every = spec["training"]["epochs"]
        spec["training"] |= {"epochs": 8 * every, "restarts": restarts and {"every": every, **restarts}}
        return spec

    yield Case("no restarts", plain := rounds(None))
    yield Case("8 rounds", rounds({"resample": True}), {"accuracy": 0.77})
    yield Case("8 rounds, same subsets", rounds({"resample": False}))
    for budget in paper_budgets(plain["replicas"]["count"]):
        noise = {"protects": "replica", "budget": budget, "draws": setting.scale.draws}
        yield Case(f"8 rounds, noise at {budget:g} each", rounds({"noise": noise}))
