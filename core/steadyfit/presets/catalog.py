"""Every preset, and its cases as specs that are ready to run."""

from dataclasses import dataclass

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.messages import did_you_mean
from steadyfit.presets import best, linear, networks
from steadyfit.presets.preset import Measure, Preset
from steadyfit.presets.setting import ScaleName, Setting
from steadyfit.spec.data_checks import Lookup
from steadyfit.spec.experiment import Spec
from steadyfit.spec.files import parse_spec
from steadyfit.spec.resolve import resolve

_BASIC_MEASURES: tuple[Measure, ...] = ("accuracy", "deviation", "percent_deviation")
_PRETRAINED_MEASURES: tuple[Measure, ...] = ("accuracy", "accuracy_gain", "deviation", "percent_deviation")

PRESETS = (
    Preset(
        "tree-nets",
        "3.3",
        "A tree of small networks should keep ResNet20's accuracy with less deviation. No figures are given.",
        _PRETRAINED_MEASURES,
        networks.tree_nets,
    ),
    Preset(
        "baselines",
        "4.1",
        "Mini-batches gain about twice the accuracy of a full batch, at over twice the deviation.",
        (*_PRETRAINED_MEASURES, "sqrt_eigenvalue_sum"),
        networks.baselines,
    ),
    Preset(
        "layer-freezing",
        "4.2.1",
        "Training only the head is very stable, but gains only 1 or 2 points.",
        (*_PRETRAINED_MEASURES, "noise_cost"),
        networks.layer_freezing,
    ),
    Preset(
        "pruning-clipping",
        "4.2.2",
        "Pruning lowers deviation a little, and is better before training than after. Clipping lowers it far more.",
        _PRETRAINED_MEASURES,
        networks.pruning_clipping,
    ),
    Preset(
        "point-removal",
        "4.3.1",
        "One missing row matters less the more rows there are, and more at a higher learning rate.",
        _BASIC_MEASURES,
        linear.point_removal,
    ),
    Preset(
        "removal-series",
        "4.3.1",
        "Deviation grows about linearly with the rows removed. Removing half moves a model more than a random subset.",
        _BASIC_MEASURES,
        linear.removal_series,
    ),
    Preset(
        "batch-clipping",
        "4.3.2",
        "Clipping cuts deviation almost 100-fold at 1,000 rows and hardly at all beyond, for 2 points of accuracy.",
        _BASIC_MEASURES,
        linear.batch_clipping,
    ),
    Preset(
        "transforms",
        "4.3.3",
        "ImageNet features score about 90% and CIFAR-100 features about 70%, with a lower percent deviation. From "
        "20,000 rows to 1,000 they lose only 1.9 and 3.5 points.",
        _BASIC_MEASURES,
        linear.transforms,
    ),
    Preset(
        "weight-decay",
        "4.3.4",
        "A decay of 0.001 changes little, 0.01 lowers deviation at no cost, and 0.1 far more, for about 5 points.",
        _BASIC_MEASURES,
        linear.weight_decay,
    ),
    Preset(
        "group-clipping",
        "4.3.5",
        "Groups of 400 change little. Groups of 10 nearly halve the deviation, for 3 points of accuracy.",
        _BASIC_MEASURES,
        linear.group_clipping,
    ),
    Preset(
        "dynamic-baseline",
        "4.3.6",
        "Restarts on new subsets give a far higher total deviation than plain training, and good accuracy.",
        ("accuracy", "deviation", "total_deviation"),
        linear.dynamic_baseline,
    ),
    Preset(
        "combinations",
        "4.4",
        "With pruning, clipping and weight decay together, noise costs a few points; a plain ResNet20 loses 32.",
        (*_BASIC_MEASURES, "noise_cost"),
        networks.combinations,
    ),
    Preset(
        "best-linear",
        None,
        "Our best recipes for protecting each record's membership, chosen on validation rows of ImageNet features.",
        (*_PRETRAINED_MEASURES, "noise_cost"),
        best.best_linear,
    ),
)


@dataclass(frozen=True)
class ReadyCase:
    """A preset's case with its resolved spec, and the figures that the paper reports for it."""

    label: str
    spec: Spec
    paper: dict[Measure, float]


def select_presets(name: str | None) -> list[Preset]:
    """Return the preset of this name, or those in this section of the paper and below it, or all for None.

    Raises `SpecError` if there is none.
    """
    chosen = [p for p in PRESETS if name in (None, p.name) or (p.section and f"{p.section}.".startswith(f"{name}."))]
    if not chosen:
        names = [preset.name for preset in PRESETS]
        hint = did_you_mean(str(name), names)
        reason = f"There is no preset {name!r}.{hint} Give a section, such as 4.3.1, or one of: {', '.join(names)}."
        raise SpecError([FieldError((), reason)])
    return chosen


def ready_cases(preset: Preset, scale: ScaleName, dataset: str | None, lookup: Lookup) -> list[ReadyCase]:
    """Return a preset's cases, resolved for this scale and data set. Raises `SpecError`.

    On a data set of features, the cases that need images are left out, which may be all of them.
    """
    return [
        ReadyCase(
            case.label, resolve(parse_spec(case.spec | {"name": f"{preset.name}: {case.label}"}), lookup), case.paper
        )
        for case in preset.cases(Setting(scale, dataset, lookup))
    ]


def needs_images(preset: Preset, dataset: str | None) -> SpecError:
    """Return the error for a preset that has no case for this data set."""
    reason = f"{preset.name} trains networks on images, and {dataset} holds features. Name a data set of images."
    return SpecError([FieldError(("dataset",), reason)])
