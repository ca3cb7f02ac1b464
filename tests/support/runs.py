"""An experiment run in this process, with its insides in view, and a plain PyTorch model to hold against it."""

from functools import cached_property

import numpy as np
import torch
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import prune

from steadyfit.base.folders import Folders
from steadyfit.data.local import LocalDatasets
from steadyfit.experiment.preparation import for_replicas, new_trainer, prepare_data
from steadyfit.models.build import initial_network
from steadyfit.spec.files import parse_spec
from steadyfit.spec.resolve import resolve
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.sampling import draw_subsets
from steadyfit.stability.train import train
from steadyfit.transforms.augmentation import augment, augment_draws
from tests.support.reference import fit, plan


def ignore(*_):
    pass


def tiny(model="cnn", data=None, training=None, **sections):
    """A few dozen digits, and two replicas."""
    return {
        "data": {"dataset": "digits", "public_size": 30, "pool_size": 36, "test_size": 40, **(data or {})},
        "model": {"kind": model} if isinstance(model, str) else model,
        "replicas": {"count": 2},
        "training": {"epochs": 2, "learning_rate": 0.02, **(training or {})},
        "privacy": [],
        **sections,
    }


def prepared(fields):
    """The resolved spec, and its data."""
    spec = parse_spec(fields)
    datasets = LocalDatasets(Folders(), ignore, spec.data)
    spec = resolve(spec, datasets.info)
    return spec, for_replicas(spec, prepare_data(spec.data, spec.seed, datasets.load, Folders(), ignore))


class Run:
    def __init__(self, fields, resume=None):
        self.spec, self.data = prepared(fields)
        self.curve, self.checkpoints = [], []
        self.replicas = train(
            new_trainer(self.spec, self.data, resume),
            lambda point, _: self.curve.append(point),
            self.checkpoints.append,
        ).replicas
        self.theta = self.replicas.parameters
        self.subsets = draw_subsets(self.spec.replicas, self.data.pool_size, self.spec.seed, 0, self.data.pool_persons)

    @cached_property
    def ensemble(self):
        return Ensemble.restore(self.spec, self.data.source, self.replicas)

    def plain_replicas(self, **options):
        return [Plain(self, **options).train(self.subsets, replica) for replica in range(len(self.theta))]

    def assert_matches(self, models):
        """To within a small part of how far training moved each replica. Rounding alone leaves about 3e-5, but in a
        network it can also tip a ReLU that is at its kink.
        """
        tolerance = 1e-4 if self.spec.model.kind == "linear" else 1e-2
        for ours, model in zip(self.theta, models, strict=True):
            moved = np.linalg.norm(model.vector() - self.replicas.initial)
            assert moved > 1e-3
            assert np.linalg.norm(ours - model.vector()) < tolerance * moved


class Plain:
    """The run's architecture as an ordinary float64 module, from its seeded start unless `start` is given."""

    def __init__(self, run, start=None, layers=("",), live_norm=None):
        self.spec, self.data = run.spec, run.data
        network = initial_network(run.spec, run.data.info)
        if start is not None:
            network.load(start)
        self.module, self.preprocessing = network.module.double(), network.preprocessing or (lambda x: x)
        self.names = [name for name, _ in self.module.named_parameters() if name.startswith(tuple(layers))]
        self._layers = tuple(layers)
        self._live_norm = getattr(run.spec.model, "norm", None) == "batch" if live_norm is None else live_norm

    def tensor(self, name):
        layer, _, leaf = name.rpartition(".")
        layer = self.module.get_submodule(layer)
        if hasattr(layer, f"{leaf}_mask"):
            return getattr(layer, f"{leaf}_orig") * getattr(layer, f"{leaf}_mask")
        return getattr(layer, leaf)

    def vector(self):
        return torch.cat([self.tensor(name).flatten() for name in self.names]).detach().numpy()

    def prune(self, amount):
        layers = [
            self.module.get_submodule(name.rpartition(".")[0]) for name in self.names if self.tensor(name).ndim > 1
        ]
        prune.global_unstructured([(layer, "weight") for layer in layers], prune.L1Unstructured, amount=amount)
        return self

    def inputs(self, rows):
        return torch.from_numpy(rows.x).double() / self.data.max_value

    def loss(self, x, y):
        outputs, target = self.module(self.preprocessing(x)), self.data.dataset.info.target
        return mse_loss(outputs[:, 0], (y - target.mean) / target.std) / 2 if target else cross_entropy(outputs, y)

    def train(self, subsets, replica, rows=None, sgd=None):
        spec, rows, sgd = self.spec, rows or self.data.pool, sgd or self.spec.training
        x, y = self.inputs(rows), torch.from_numpy(rows.y)
        self.module.eval()
        for name, layer in self.module.named_modules():
            if self._live_norm and isinstance(layer, torch.nn.BatchNorm2d) and name.startswith(self._layers):
                layer.train()

        def mean_loss(chosen, epoch):
            copies = range(spec.data.augment_copies)
            draws = [augment_draws(spec.seed, epoch, copy, len(y))[chosen] for copy in copies]
            return sum(self.loss(augment(x[chosen], spec.data.augment, own), y[chosen]) for own in draws) / len(copies)

        trained = [p for name, p in self.module.named_parameters() if name.startswith(self._layers)]
        norm_batch = spec.model.norm_batch if self._live_norm else None
        fit(trained, mean_loss, sgd, plan(subsets, replica, sgd, spec.seed, norm_batch=norm_batch))
        self.module.eval()
        return self

    def accuracy(self, rows):
        return (self.module(self.preprocessing(self.inputs(rows))).argmax(dim=1).numpy() == rows.y).mean()
