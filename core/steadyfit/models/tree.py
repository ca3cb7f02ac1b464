"""The tree net: one small ResNet at each fork of a hierarchy of classes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from steadyfit.models.convnets import build_convnet
from steadyfit.spec.hierarchy import Hierarchy, leaves
from steadyfit.spec.models import Norm


@dataclass(frozen=True)
class _Fork:
    name: str
    branches: list["_Fork | int"]


class TreeNet(nn.Module):
    """A tree of ResNets, in which each node chooses among its branches.

    Its nodes are `node0` (the root), `node1` and so on, depth first. `hierarchy` holds class numbers.
    """

    branch_of: Tensor

    def __init__(self, hierarchy: Hierarchy, levels: int, channels: int, norm: Norm) -> None:
        super().__init__()
        self._classes = len(leaves(hierarchy))
        routes: list[list[int]] = []

        def grow(fork: Hierarchy) -> _Fork:
            name, is_small = f"node{len(routes)}", levels == 4 or not routes
            self.add_module(name, build_convnet("resnet8" if is_small else "resnet20", channels, len(fork), norm))
            branch_of = {leaf: number for number, branch in enumerate(fork) for leaf in leaves(branch)}
            routes.append([branch_of.get(leaf, -1) for leaf in range(self._classes)])
            return _Fork(name, [grow(branch) if isinstance(branch, tuple) else branch for branch in fork])

        self._root = grow(hierarchy)
        # [nodes, classes]: the branch that the class takes at the node, or -1 if it never comes there.
        self.register_buffer("branch_of", torch.tensor(routes), persistent=False)

    def forward(self, x: Tensor, y: Tensor | None = None, as_probabilities: bool = False) -> Tensor:
        """Without labels, return each row's class, one-hot [n, classes], by hard decisions from the root down.

        With labels, return each row's loss [n]: the sum of the cross-entropies at the nodes on the way to its class.
        With `as_probabilities`, return for each class the product of the nodes' probabilities on the way to it.
        """
        if as_probabilities:
            return self._probabilities(x)
        if y is None:
            return functional.one_hot(self._route(self._root, x), self._classes).to(x.dtype)
        losses = x.new_zeros(len(x))
        for node, branches in zip(self.children(), self.branch_of[:, y], strict=True):
            if len(own := torch.nonzero(branches >= 0)[:, 0]):
                logits = node(x[own])
                losses = losses.index_add(0, own, functional.cross_entropy(logits, branches[own], reduction="none"))
        return losses

    def _probabilities(self, x: Tensor) -> Tensor:
        logs = x.new_zeros(len(x), self._classes, dtype=torch.float64)
        for node, branches in zip(self.children(), self.branch_of, strict=True):
            logs += torch.where(branches >= 0, node(x).double().log_softmax(dim=1)[:, branches], 0.0)
        return logs.exp()

    def _route(self, fork: _Fork | int, x: Tensor) -> Tensor:
        """Return the class [n] that each row reaches from `fork`, taking the likeliest branch at every node."""
        classes = torch.zeros(len(x), dtype=torch.int64, device=x.device)
        if isinstance(fork, int):
            return classes + fork
        if len(x):
            choices = self.get_submodule(fork.name)(x).argmax(dim=1)
            for number, branch in enumerate(fork.branches):
                classes[choices == number] = self._route(branch, x[choices == number])
        return classes
