"""Factories, as a user would write them."""

import math
import os
import shutil
import time
from pathlib import Path

import torch
from torch import nn


class Mlp(nn.Module):
    def __init__(self, shape, classes, activation=torch.tanh):
        super().__init__()
        self.last = nn.Linear(8, classes)  # before the layer that runs first
        self.first, self.dropout, self.activation = nn.Linear(math.prod(shape), 8), nn.Dropout(), activation

    def forward(self, x):
        return self.last(self.dropout(self.activation(self.first(x.view(len(x), -1)))))


class Paced(nn.Module):
    """A convolutional network that sleeps at each step of training while the file named by PACE_FILE exists."""

    def __init__(self, shape, classes):
        super().__init__()
        layers = []
        for before, after in [(shape[0], 32), (32, 64)]:
            layers += [nn.Conv2d(before, after, 3, padding=1), nn.GroupNorm(8, after), nn.ReLU(), nn.MaxPool2d(2)]
        self.layers = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))

    def forward(self, x):
        if torch.is_grad_enabled() and "PACE_FILE" in os.environ and Path(os.environ["PACE_FILE"]).exists():
            time.sleep(0.08)
        return self.layers(x)


def install(folder, **factories):
    """Make `folder` hold a package with these entry points."""
    info = folder / "lab_models-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-models\nVersion: 1\n")
    lines = [f"{name} = lab_models:{target}" for name, target in factories.items()]
    (info / "entry_points.txt").write_text("\n".join(["[steadyfit.models]", *lines]))
    shutil.copy(__file__, folder / "lab_models.py")
