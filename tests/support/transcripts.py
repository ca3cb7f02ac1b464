"""Releases of files, with every question that their curator was asked.

Replaying one release's noisy answers on a neighbouring file follows the proof by composition: given the same answers so
far, the next question must be the same, and its exact answer may move by no more than its sensitivity.
"""

import inspect
import sys
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest

from steadyfit.base.randomness import SeededRandomness
from steadyfit.dp.accounting import Spending
from steadyfit.dp.curator import Curator
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.releases import certificate, release
from steadyfit.training import loader
from steadyfit.transforms import prepared_data
from steadyfit.transforms.augmentation import augment_draws

MECHANISMS = ("_add_noise", "_add_noise_to_sample", "_choose_least", "_keep_frequent")


@dataclass(frozen=True)
class Question:
    name: str
    """The curator's method that asked."""
    mechanism: str
    settings: dict[str, float]
    """The mechanism's other arguments, such as `sensitivity` and `mu`."""
    exact: Any
    answer: Any


@dataclass
class Transcript:
    questions: list[Question] = field(default_factory=list)
    content: bytes = b""
    spending: Spending | None = None

    def named(self, *names):
        return [question for question in self.questions if question.name in names]


def transcribe(run, entry, replayed=None, seed=0):
    """Make a release, and return its transcript. The curator gives the answers of `replayed`, if there is one.

    Whatever is drawn by a row's place would differ between two files, so it is held at one of its possible outcomes:
    every batch has every record, a person's drawn row is their first, and all images are augmented alike.
    """
    transcript, noise = Transcript(), SeededRandomness(seed, "transcript")
    randomness = SimpleNamespace(uniform=_least_uniform, normal=noise.normal)

    def recorded(mechanism):
        original = getattr(Curator, mechanism)

        def ask(curator, *arguments, **keywords):
            if randomness.uniform is not _least_uniform:  # one mechanism has called another
                return original(curator, *arguments, **keywords)
            randomness.uniform = noise.uniform
            answer = original(curator, *arguments, **keywords)
            randomness.uniform = _least_uniform
            _, (_, exact), *settings = (
                inspect.signature(original).bind(curator, *arguments, **keywords).arguments.items()
            )
            name, settings = sys._getframe(1).f_code.co_name, dict(settings)
            if replayed:
                earlier = replayed.questions[len(transcript.questions)]
                assert (name, settings) == (earlier.name, earlier.settings)
                answer = earlier.answer
            transcript.questions.append(Question(name, mechanism, settings, exact, answer))
            return answer.copy()

        return ask

    with pytest.MonkeyPatch.context() as patch:
        for mechanism in MECHANISMS:
            patch.setattr(Curator, mechanism, recorded(mechanism))
        for module in (loader, prepared_data):
            patch.setattr(module, "augment_draws", _same_draws)
        patch.setattr(release, "SecretRandomness", lambda: randomness)
        patch.setattr(certificate, "uuid4", lambda: "fresh")
        draft = certificate.certify("release", "data", guarantee_of(entry, run.spec), run.data.dataset.info)
        made = release.make_release(run.ensemble, entry, draft)
    transcript.content, transcript.spending = made.content, made.spending
    return transcript


def movements(without, with_record):
    """Check the transcripts of two neighbouring files against the proof.

    Returns, for each kind of question, the most that its exact answer moved as a share of its sensitivity.
    """
    moved = {}
    for before, after in zip(without.questions, with_record.questions, strict=True):
        share = _movement(before, after)
        assert share <= 1 + 1e-4, f"One record moved {before.name} by {share:g} times its sensitivity."  # float32
        moved[before.name] = max(moved.get(before.name, 0), share)
    assert without.spending == with_record.spending
    assert without.content == with_record.content, "The file holds something that was not paid for."
    return moved


def _movement(before, after):
    if before.mechanism == "_choose_least":
        rises = [later - earlier for earlier, later in zip(before.exact, after.exact, strict=True)]
        assert min(rise.min() for rise in rises) >= -1e-9
        assert sum(rise.max() > 1e-9 for rise in rises) <= 1
        return max(rise.max() for rise in rises)
    if before.mechanism == "_keep_frequent":
        assert set(before.answer) <= set(before.exact) <= set(after.exact)
        return sum(abs(count - before.exact.get(name, 0)) for name, count in after.exact.items())
    assert before.exact.shape == after.exact.shape
    return np.linalg.norm(after.exact - before.exact) / before.settings["sensitivity"]


def _least_uniform(*shape):
    return np.full(shape, 2.0**-40)


def _same_draws(seed, epoch, copy, records):
    return np.repeat(augment_draws(seed, epoch, copy, 1), records, axis=0)
