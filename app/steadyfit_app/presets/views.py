"""Presets as the API shows them."""

from functools import partial

from sqlalchemy.orm import Session

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.frozen import FrozenModel
from steadyfit.base.messages import did_you_mean
from steadyfit.presets import preset
from steadyfit.presets.catalog import PRESETS, ReadyCase, needs_images, ready_cases
from steadyfit.presets.setting import ScaleName
from steadyfit.spec.base import Section
from steadyfit.spec.experiment import Spec
from steadyfit.spec.transforms import DatasetName
from steadyfit_app.problems import Refusal
from steadyfit_store.datasets import look_up


class PresetChoices(Section):
    """How large, and on what data."""

    scale: ScaleName = "small"
    """`small` suits a laptop, networks at `paper` want a GPU, and `tiny` only shows that all runs."""
    dataset: DatasetName | None = None
    """A data set to use in place of CIFAR-10. With one of features, cases that need images are left out."""


class PresetSummary(FrozenModel):
    """The experiments behind one result: of the paper, or our own."""

    name: str
    """The preset's name in its routes."""
    section: str | None
    """Where the paper has it; null for our own."""
    claim: str
    """What the paper finds, or else what the preset is."""


class PresetCase(FrozenModel):
    """One experiment of a preset."""

    label: str
    """What it is, in the numbers of the paper's scale."""
    spec: Spec
    """Its spec, which can be submitted as it is."""
    paper: dict[preset.Measure, float]
    """The figures that the paper gives for it. Accuracies, gains and costs are fractions."""


class Preset(PresetSummary):
    """A preset at one scale, on one data set."""

    cases: list[PresetCase]
    """Its experiments."""


def find_preset(name: str) -> preset.Preset:
    """Return the preset of this name, or refuse the request with a 404."""
    by_name = {each.name: each for each in PRESETS}
    if name not in by_name:
        detail = f"There is no preset {name!r}.{did_you_mean(name, by_name)} GET /v1/presets lists them."
        raise Refusal(404, "not_found", detail)
    return by_name[name]


def cases_of(session: Session, found: preset.Preset, choices: PresetChoices) -> list[ReadyCase]:
    """Return a preset's cases with resolved specs. Raises `SpecError` if the chosen data set suits none."""
    try:
        cases = ready_cases(found, choices.scale, choices.dataset, partial(look_up, session))
    except SpecError as refusal:  # the paths are those of specs that the user did not write
        raise SpecError([FieldError(("dataset",), error.msg) for error in refusal.errors]) from None
    if not cases:
        raise needs_images(found, choices.dataset)
    return cases


def summary_of(found: preset.Preset) -> PresetSummary:
    """Return a preset as the list of presets shows it."""
    return PresetSummary(name=found.name, section=found.section, claim=found.claim)
