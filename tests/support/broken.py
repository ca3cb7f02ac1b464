"""Ways to break the `everyone` mechanisms while their account stays as it was."""

import numpy as np

from steadyfit.dp import gradients
from steadyfit.dp.curator import Curator


def quarter_of_the_noise(monkeypatch):
    sound = Curator._noised
    monkeypatch.setattr(Curator, "_noised", lambda curator, exact, std: sound(curator, exact, std / 4))


def no_clipping(monkeypatch):
    monkeypatch.setattr(gradients, "clip_factors", lambda norms, _: np.ones_like(norms))


def no_threshold(monkeypatch):
    sound = Curator._keep_frequent

    def keep_all(curator, counts, mu, delta):
        sound(curator, counts, mu, delta)
        return [*counts]

    monkeypatch.setattr(Curator, "_keep_frequent", keep_all)
