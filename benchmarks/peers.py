"""The same experiments as a competent user would write them: one PyTorch loop for each replica.

They get steadyfit's subsets, batches, start and augmentation draws, so that both sides must reach the same weights.
Each measures every epoch, as steadyfit does. A full batch's loss comes for free, from its training pass.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import functional as transforms

from steadyfit.base.arrays import Floats, Indices
from steadyfit.base.chunks import chunked
from steadyfit.base.devices import choose_device
from steadyfit.data.dataset import Examples
from steadyfit.models.build import initial_network
from steadyfit.spec.dataset_info import Pixels
from steadyfit.spec.experiment import Spec
from steadyfit.spec.training import GroupClipping
from steadyfit.stability.sampling import draw_subsets
from steadyfit.training.batches import batch_slots, epoch_order
from steadyfit.training.subsets import Subsets
from steadyfit.transforms.augmentation import augment_draws
from steadyfit.transforms.prepared_data import PreparedData

# Takes a step on the rows that it was made for, and gives their loss before it.
Step = Callable[[], Tensor]
# Makes one for a model, its optimizer, and the replica's rows, labels and slots.
Method = Callable[[Spec, nn.Module, torch.optim.SGD, Tensor, Tensor, Indices], Step]


def plain(spec: Spec, model: nn.Module, sgd: torch.optim.SGD, x: Tensor, y: Tensor, slots: Indices) -> Step:
    return _stepping(sgd, lambda: cross_entropy(model(x), y))


def opacus_hooks(spec: Spec, model: nn.Module, sgd: torch.optim.SGD, x: Tensor, y: Tensor, slots: Indices) -> Step:
    hooked = GradSampleModule(model)
    return _stepping(DPOptimizer(sgd, **_without_noise(spec, y)), lambda: cross_entropy(hooked(x), y))


def opacus_ghost(spec: Spec, model: nn.Module, sgd: torch.optim.SGD, x: Tensor, y: Tensor, slots: Indices) -> Step:
    options = _without_noise(spec, y)
    ghost = GradSampleModuleFastGradientClipping(model, max_grad_norm=options["max_grad_norm"])
    optimizer = DPOptimizerFastGradientClipping(sgd, **options)
    loss = DPLossFastGradientClipping(ghost, optimizer, nn.CrossEntropyLoss())
    return _stepping(optimizer, lambda: loss(ghost(x), y))


def by_groups(spec: Spec, model: nn.Module, sgd: torch.optim.SGD, x: Tensor, y: Tensor, slots: Indices) -> Step:
    clipping, parameters = spec.training.clipping, list(model.parameters())
    assert isinstance(clipping, GroupClipping)
    sizes = np.unique(slots // clipping.group_size, return_counts=True)[1].tolist()
    groups = list(zip(torch.split(x, sizes), torch.split(y, sizes), strict=True))

    def step() -> Tensor:
        total, sums = x.new_zeros(()), [torch.zeros_like(parameter) for parameter in parameters]
        for own_x, own_y in groups:
            loss, share = cross_entropy(model(own_x), own_y), len(own_y) / len(y)
            gradients = torch.autograd.grad(loss, parameters)
            norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
            factor = (clipping.max_norm / norm).clamp(max=1) * share
            for summed, gradient in zip(sums, gradients, strict=True):
                summed.addcmul_(gradient, factor)
            total += loss.detach() * share
        for parameter, summed in zip(parameters, sums, strict=True):
            parameter.grad = summed
        sgd.step()
        return total

    return step


def linear(method: Method, spec: Spec, data: PreparedData) -> Floats:
    """Θ [R, m], by full batches."""
    device = choose_device()
    x, y, test_x, test_y = (
        torch.from_numpy(a).to(device) for a in (data.pool.x, data.pool.y, data.test.x, data.test.y)
    )
    subsets, curves = draw_subsets(spec.replicas, len(y), spec.seed), []
    for rows, kept in _each(subsets):
        model = nn.Linear(x.shape[1], data.info.classes, device=device)
        nn.init.zeros_(model.weight)
        nn.init.zeros_(model.bias)
        step = method(spec, model, _sgd(spec, model), x[rows[kept]], y[rows[kept]], np.flatnonzero(kept))
        curve = []
        for _ in range(spec.training.epochs):
            loss = step().item()
            with torch.no_grad():
                accuracy = (model(test_x).argmax(dim=1) == test_y).float().mean().item()
            curve.append((_vector(model), loss, accuracy))
        curves.append(curve)
    return _measured(curves)


def network(spec: Spec, data: PreparedData) -> Floats:
    """Θ [R, m], with crop and flip."""
    device, training, pixels = choose_device(), spec.training, data.info.pixels
    assert pixels is not None
    start, subsets = initial_network(spec, data.info).module, draw_subsets(spec.replicas, len(data.pool), spec.seed)
    pool, test, curves = _Images(data.pool, pixels), _Images(data.test, pixels), []

    def load(images: _Images, batches: list[Indices]) -> Iterator[tuple[Tensor, Tensor]]:
        return ((x.to(device), y.to(device)) for x, y in DataLoader(images, batch_sampler=[*map(list, batches)]))

    @torch.no_grad()
    def score(model: nn.Module, rows: Indices) -> tuple[Tensor, float, float]:
        model.eval()
        loss = sum(cross_entropy(model(x), y, reduction="sum") for x, y in load(pool, [*chunked(rows, 128)]))
        hits = sum(
            (model(x).argmax(dim=1) == y).sum() for x, y in load(test, [*chunked(np.arange(len(data.test)), 128)])
        )
        return _vector(model), float(loss) / len(rows), float(hits) / len(data.test)

    for rows, kept in _each(subsets):
        model = copy.deepcopy(start).to(device)
        sgd, curve = _sgd(spec, model), [score(model, rows[kept])]
        for epoch in range(1, training.epochs + 1):
            order = epoch_order(subsets, training.batch_size, spec.seed, epoch)
            assert order is not None
            batches = [rows[slots[kept[slots]]] for slots in chunked(order, batch_slots(subsets, training.batch_size))]
            model.train()
            pool.draws = augment_draws(spec.seed, epoch, 0, len(data.pool))
            for x, y in load(pool, batches):
                _stepping(sgd, lambda: cross_entropy(model(x), y))()  # noqa: B023
            pool.draws = None
            curve.append(score(model, rows[kept]))
        curves.append(curve)
    return _measured(curves)


class _Images(Dataset[tuple[Tensor, int]]):
    """As torchvision's CIFAR10 with RandomCrop, RandomHorizontalFlip, ToTensor and Normalize."""

    def __init__(self, rows: Examples, pixels: Pixels) -> None:
        self._x, self._y, self._pixels = np.ascontiguousarray(rows.x.transpose(0, 2, 3, 1)), rows.y, pixels
        self.draws: Floats | None = None

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        image = Image.fromarray(self._x[row])
        if self.draws is not None:
            top, left, flip = self.draws[row, :3]
            image = transforms.crop(transforms.pad(image, 4), int(top * 9), int(left * 9), 32, 32)
            image = transforms.hflip(image) if flip < 0.5 else image
        return transforms.normalize(transforms.to_tensor(image), self._pixels.mean, self._pixels.std), self._y[row]


def _each(subsets: Subsets) -> Iterator[tuple[Indices, Any]]:
    return zip(np.broadcast_to(subsets.rows, subsets.kept.shape), subsets.kept, strict=True)


def _sgd(spec: Spec, model: nn.Module) -> torch.optim.SGD:
    own = spec.training
    assert own.learning_rate is not None
    return torch.optim.SGD(model.parameters(), own.learning_rate, own.momentum, 0, own.weight_decay, own.nesterov)


def _without_noise(spec: Spec, y: Tensor) -> dict[str, float]:
    assert spec.training.clipping is not None
    return {"noise_multiplier": 0.0, "max_grad_norm": spec.training.clipping.max_norm, "expected_batch_size": len(y)}


def _stepping(optimizer: torch.optim.Optimizer, loss_of: Callable[[], Any]) -> Step:
    def step() -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = loss_of()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        return loss

    return step


def _vector(model: nn.Module) -> Tensor:
    return nn.utils.parameters_to_vector(model.parameters()).detach().cpu()


def _measured(curves: list[list[tuple[Tensor, float, float]]]) -> Floats:
    """Deviation and spectrum at every epoch."""
    for points in zip(*curves, strict=True):
        theta = torch.stack([vector for vector, _, _ in points])
        offsets = theta.double() - theta.double().mean(dim=0)
        offsets.norm(dim=1).mean().item()
        torch.linalg.eigvalsh(offsets @ offsets.T / len(theta))
    return theta.numpy()
