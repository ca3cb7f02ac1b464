"""Sections 4.1, 4.2 and 4.4: models that start from a pretraining on 5,000 public images.

The paper gives no learning rates, batch sizes or pretraining settings for these. The ones here are the customary ones
for ResNet20 on CIFAR-10, with a tenth of the rate for an unclipped full batch.
"""

from collections.abc import Iterator
from typing import Any

from steadyfit.presets.linear import linear_spec
from steadyfit.presets.preset import Case, Measure, eigen_noise
from steadyfit.presets.setting import Setting

_BATCH = 128
_CLIPPED = {"kind": "batch", "max_norm": 0.5}
_COMBINED: dict[str, Any] = {"weight_decay": 0.01, "pruning": {"amount": 0.3, "when": "before"}, "clipping": _CLIPPED}


def _network_spec(
    setting: Setting,
    epochs: int = 100,
    *,
    model: dict[str, Any] | None = None,
    augment: bool = True,
    noised: bool = False,
    **training: Any,
) -> dict[str, Any]:
    """Return the spec of a pretrained network, by default ResNet20, scaled down to the setting."""
    scale = setting.scale
    epochs, data = (
        min(epochs, scale.most_network_epochs),
        setting.plain_data(scale.network_rows, scale.network_public_rows),
    )
    sampling = {"kind": "random", "size": setting.rows(25_000, scale.network_rows)}
    return {
        "data": data | {"augment": ["crop", "flip"] if augment else []},
        "model": {**(model or {"kind": "resnet20"}), "norm": "batch"},
        "pretrain": {"epochs": scale.pretrain_epochs, "batch_size": _BATCH},
        "replicas": {"count": scale.network_replicas, "sampling": sampling},
        "training": {"epochs": epochs, "batch_size": _BATCH, "measure_every": min(5, max(epochs // 2, 1)), **training},
        "privacy": eigen_noise(scale.network_replicas, scale.draws) if noised else [],
    }


def baselines(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 4.1: a linear model, least squares and ResNet20, with no pruning or clipping."""
    scale = setting.scale
    linear = linear_spec(setting, 25_000, 50, learning_rate=None)
    linear["data"] = setting.plain_data(scale.linear_rows, scale.linear_rows)
    paper: dict[Measure, float] = {
        "accuracy": 0.44,
        "accuracy_gain": 0.03,
        "deviation": 0.07,
        "sqrt_eigenvalue_sum": 0.48,
    }
    yield Case("linear, full batch", linear | {"pretrain": {"epochs": linear["training"]["epochs"]}}, paper)
    yield Case("least squares", linear | {"model": {"kind": "least_squares"}, "training": {"weight_decay": 0.01}})
    if setting.has_images:
        full_batch = _network_spec(setting, 50, batch_size=None, learning_rate=0.01)
        yield Case("ResNet20, full batch", full_batch, {"accuracy": 0.70, "accuracy_gain": 0.10})
        yield Case("ResNet20, mini-batch", _network_spec(setting, 50), {"accuracy_gain": 0.16, "percent_deviation": 70})


def layer_freezing(setting: Setting) -> Iterator[Case]:
    """Yield the case of section 4.2.1, which trains only ResNet20's head."""
    if setting.has_images:
        spec = _network_spec(setting, noised=True, trainable="head", batch_size=None, learning_rate=0.01)
        yield Case("ResNet20, head only", spec, {"accuracy_gain": 0.015, "deviation": 0.02, "noise_cost": 0.003})


def pruning_clipping(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 4.2.2, which prune ResNet20 or clip its gradients."""
    if not setting.has_images:
        return
    yield Case("neither", _network_spec(setting))
    for amount, when, gain, percent in [(0.2, "before", 0.14, 57), (0.2, "after", 0.14, 57), (0.5, "before", 0.15, 55)]:
        spec = _network_spec(setting, pruning={"amount": amount, "when": when})
        yield Case(f"{amount:.0%} pruned {when}", spec, {"accuracy_gain": gain, "percent_deviation": percent})
    paper: dict[Measure, float] = {"accuracy": 0.80, "accuracy_gain": 0.13, "percent_deviation": 20}
    yield Case("clipped to 0.5", _network_spec(setting, clipping=_CLIPPED), paper)


def tree_nets(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 3.3, which compare trees of 2 and 4 levels with one ResNet20."""
    if setting.has_images:
        yield Case("ResNet20", _network_spec(setting))
        for levels in (2, 4):
            yield Case(f"tree of {levels} levels", _network_spec(setting, model={"kind": "tree", "levels": levels}))


def combinations(setting: Setting) -> Iterator[Case]:
    """Yield the cases of section 4.4, which combine pruning, clipping and weight decay, and then add noise."""
    linear = linear_spec(setting, 25_000, 50, **_COMBINED)
    linear["privacy"] = eigen_noise(linear["replicas"]["count"], setting.scale.draws)
    yield Case("linear, combined", linear, {"accuracy": 0.752, "percent_deviation": 1.6, "noise_cost": 0.017})
    if setting.has_images:
        combined = _network_spec(setting, noised=True, batch_size=None, **_COMBINED)
        yield Case("ResNet20, combined", combined, {"accuracy": 0.761, "percent_deviation": 12, "noise_cost": 0.036})
        yield Case("ResNet20, plain", _network_spec(setting, augment=False, noised=True), {"noise_cost": 0.319})
