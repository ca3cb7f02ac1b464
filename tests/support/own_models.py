"""Factories, as a user would write them."""

import math
import shutil

import torch
from torch import nn


class Mlp(nn.Module):
    def __init__(self, shape, classes, activation=torch.tanh):
        super().__init__()
        self.last = nn.Linear(8, classes)  # before the layer that runs first
        self.first, self.dropout, self.activation = nn.Linear(math.prod(shape), 8), nn.Dropout(), activation

    def forward(self, x):
        return self.last(self.dropout(self.activation(self.first(x.view(len(x), -1)))))


def install(folder, **factories):
    """Make `folder` hold a package with these entry points."""
    info = folder / "lab_models-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-models\nVersion: 1\n")
    lines = [f"{name} = lab_models:{target}" for name, target in factories.items()]
    (info / "entry_points.txt").write_text("\n".join(["[steadyfit.models]", *lines]))
    shutil.copy(__file__, folder / "lab_models.py")
