"""A network as a function of one vector, so that all replicas and all noised models can share one module."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from steadyfit.base.arrays import Array
from steadyfit.base.kernels import exact_kernels, is_recurrent_on_gpu, without_cudnn
from steadyfit.models.network import Network
from steadyfit.models.tree import TreeNet
from steadyfit.tasks.task import Task

# The running means and variances of the BatchNorm layers that are live, by name.
Statistics = dict[str, Tensor]


class VectorizedModel:
    """Runs a network with its trainable parameters taken from one vector [m].

    The vector holds the parameters `names`, each flattened, in that order. All other tensors stay as they are.

    A BatchNorm layer is live if `live_norm` is set and the layer is trained. Other layers never leave evaluation mode,
    so frozen ones keep their statistics and dropout is off.
    """

    def __init__(
        self, network: Network, task: Task, names: Sequence[str], live_norm: bool, device: torch.device
    ) -> None:
        self.network, self.task, self.device = network, task, device
        self._module = network.module.to(device).eval().requires_grad_(False)
        self._is_recurrent_on_gpu = is_recurrent_on_gpu(self._module, device)
        parameters = dict(self._module.named_parameters())
        self._parameters = {name: parameters[name] for name in names}
        owners = {name.rpartition(".")[0] for name in names}
        self._live = {
            name: layer
            for name, layer in self._module.named_modules()
            if live_norm and isinstance(layer, _BatchNorm) and (name in owners or len(names) == len(parameters))
        }

    @property
    def has_live_norm(self) -> bool:
        """Whether any BatchNorm layer normalizes by its batch in training."""
        return bool(self._live)

    @property
    def maps_over_rows(self) -> bool:
        """Whether `torch.func.vmap` can handle it here. It has no rule for a GPU's fused recurrent cells."""
        return self.network.maps_over_rows and not self._is_recurrent_on_gpu

    @property
    def is_tree(self) -> bool:
        """Whether the model is a tree net, whose outputs are hard decisions and whose loss is its own."""
        return isinstance(self._module, TreeNet)

    @property
    def layout(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each parameter in the vector, in order."""
        return {name: tuple(parameter.shape) for name, parameter in self._parameters.items()}

    def vector(self) -> Tensor:
        """Return the module's current trainable parameters as a vector [m]."""
        return torch.cat([parameter.flatten() for parameter in self._parameters.values()])

    def statistics(self) -> Statistics:
        """Return a copy of the running means and variances of the live layers."""
        names = [f"{layer}.running_{moment}" for layer in self._live for moment in ("mean", "var")]
        return {name: self._module.get_buffer(name).clone() for name in names}

    def prunable(self) -> Tensor:
        """Return whether each entry [m] belongs to a matrix or a kernel, and not to a bias or a norm."""
        return torch.cat([torch.full((p.numel(),), p.ndim > 1, device=self.device) for p in self._parameters.values()])

    def store(self, vector: Tensor, statistics: Statistics) -> None:
        """Write these parameters and statistics into the module."""
        self._module.load_state_dict(self.named(vector) | statistics, strict=False)

    def whole_model(self, vector: Tensor, statistics: Statistics) -> dict[str, Array]:
        """Return every tensor of the module, with these parameters and statistics in place of its own."""
        own = self._module.state_dict(keep_vars=True)
        # By identity, since layers that share a tensor each list it under their own name.
        given = {id(own[name]): tensor for name, tensor in (self.named(vector) | statistics).items()}
        return {name: given.get(id(tensor), tensor).cpu().numpy().copy() for name, tensor in own.items()}

    def losses(self, vector: Tensor, statistics: Statistics, x: Tensor, y: Tensor, *, training: bool) -> Tensor:
        """Return each row's loss [n]. In `training`, live layers normalize by these rows and update `statistics`."""
        if self.is_tree:
            return self._call(vector, statistics, training, x, y)
        return self.task.losses(self._call(vector, statistics, training, x), y)

    @torch.no_grad()
    def outputs(self, vector: Tensor, statistics: Statistics, x: Tensor) -> Tensor:
        """Return the model's outputs [n, outputs] for the rows `x`."""
        return self._call(vector, statistics, False, x)

    @torch.no_grad()
    def tree_probabilities(self, vector: Tensor, statistics: Statistics, x: Tensor) -> Tensor:
        """Return a tree net's probability of each class, as [n, classes], for the rows `x`."""
        return self._call(vector, statistics, False, x, None, True)

    @torch.no_grad()
    def margins(self, vector: Tensor, statistics: Statistics, x: Tensor, y: Tensor) -> Tensor:
        """Return each row's margin [n]. A tree net's comes from the probability of its path to the class."""
        if self.is_tree:
            losses = self._call(vector, statistics, False, x, y).double().clamp(min=1e-8)
            return -losses.expm1().log()
        return self.task.margins(self._call(vector, statistics, False, x), y)

    @torch.no_grad()
    def statistics_of(self, vector: Tensor, batches: Iterable[tuple[Tensor, Tensor]]) -> Statistics:
        """Return each live layer's mean and variance over these batches, weighted by their rows.

        The statistics that the module had before play no part in the result.
        """
        statistics, seen = self.statistics(), dict.fromkeys(self._live.values(), 0)

        def weigh(layer: _BatchNorm, inputs: tuple[Tensor, ...]) -> None:
            seen[layer] += len(inputs[0])
            layer.momentum = len(inputs[0]) / seen[layer]

        momenta = {layer: layer.momentum for layer in seen}
        hooks = [layer.register_forward_pre_hook(weigh) for layer in seen]
        try:
            for x, y in batches:
                self.losses(vector, statistics, x, y, training=True)
        finally:
            for hook, (layer, momentum) in zip(hooks, momenta.items(), strict=True):
                hook.remove()
                layer.momentum = momentum
        return statistics

    def named(self, vector: Tensor) -> dict[str, Tensor]:
        """Split a vector [m] into views that have the parameters' names and shapes."""
        parts = torch.split(vector, [parameter.numel() for parameter in self._parameters.values()])
        return {name: part.view(p.shape) for (name, p), part in zip(self._parameters.items(), parts, strict=True)}

    def _call(self, vector: Tensor, statistics: Statistics, training: bool, x: Tensor, *rest: object) -> Tensor:
        tensors = self.named(vector) | statistics
        with ExitStack() as undo:
            if self._is_recurrent_on_gpu:
                undo.enter_context(without_cudnn())
            for name, layer in self._live.items() if training else ():
                undo.enter_context(layer.register_forward_pre_hook(_enter_training_mode))
                undo.callback(layer.eval)
                tensors[f"{name}.num_batches_tracked"] = torch.zeros((), dtype=torch.int64, device=self.device)
            output: Tensor = functional_call(self._module, tensors, (self.network.preprocess(x), *rest))
        return output


def _enter_training_mode(layer: _BatchNorm, inputs: tuple[Tensor]) -> Tensor:
    """Put a BatchNorm layer into training mode before its forward pass, unless it gets one value for each channel.

    BatchNorm refuses such an input. A lone value is its own mean, so it is made to come out as any mean does.
    """
    [x] = inputs
    layer.training = x.numel() > x.shape[1]
    assert layer.running_mean is not None
    return x if layer.training else x * 0 + layer.running_mean.view(x.shape)


@exact_kernels()
def split_head(network: Network, names: Sequence[str], x: Tensor) -> str | None:
    """Return the name of the head if it can be trained alone, as a linear model on the body's features, or else None.

    It can if `names` are just its weight and bias, and it is a linear layer that gives the output. `x` is a batch to
    try that on.
    """
    if len(network.heads) != 1 or isinstance(network.module, TreeNet):
        return None
    [name] = network.heads
    head = network.module.get_submodule(name)
    if not isinstance(head, nn.Linear) or list(names) != [f"{name}.weight", f"{name}.bias"]:
        return None
    calls: list[tuple[Tensor, ...]] = []
    trial = {
        own: torch.arange(p.numel()).to(p).cos().view(p.shape).requires_grad_()
        for own, p in head.named_parameters(name)
    }
    with head.register_forward_hook(lambda _, inputs, own: calls.append((*inputs, own))), torch.enable_grad():
        output = functional_call(network.module, trial, network.preprocess(x))
    if len(calls) != 1 or len(calls[0]) != 2 or calls[0][1] is not output or output.ndim != 2:
        return None
    # A user's module may use the head's weights earlier too, or change its output in place.
    inputs = calls[0][0]
    is_plain = torch.allclose(output, functional.linear(inputs, *trial.values()))
    return name if is_plain and not inputs.requires_grad else None
