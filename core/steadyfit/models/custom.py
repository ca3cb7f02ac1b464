"""Build a `custom` model from the user's factory, and wrap it as a `Network`."""

import inspect
import math
from collections import OrderedDict
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from steadyfit.base.arrays import Array
from steadyfit.base.errors import SpecError
from steadyfit.models.convnets import use_group_norm
from steadyfit.models.network import Network, Preprocessing
from steadyfit.models.probes import agree, check_behaviour, copy_of, maps_over_rows, refusal, signature, trial_rows
from steadyfit.spec.factories import Factory, find_factory
from steadyfit.spec.models import Custom

_SIGNATURE = "steadyfit_signature"


@dataclass(frozen=True, kw_only=True)
class _CustomNetwork(Network):
    """A network whose code lies outside steadyfit, and may change.

    So its tensors include a signature of what the code computes, which `load` checks.
    """

    shape: tuple[int, ...]

    def load(self, tensors: dict[str, Array]) -> None:
        """Load the tensors. Raises `SpecError` if they were trained in other code."""
        changed = "is not the one that these weights were trained in"
        remedy = "Restore the code that it had then, and install the changed code under a new name."
        try:
            super().load(tensors)
        except RuntimeError as error:
            raise refusal(f"{changed}: its layers differ. {remedy} The cause: {str(error)[:300]}") from error
        if not agree(signature(self.module, self.shape), self.module.get_buffer(_SIGNATURE).cpu()):
            raise refusal(f"{changed}: with the same layers, it computes something else. {remedy}")


def build_custom(model: Custom, shape: tuple[int, ...], classes: int, preprocessing: Preprocessing | None) -> Network:
    """Build the user's model for rows of `shape`, and check that it can be trained. Raises `SpecError`."""
    try:
        factory = find_factory(model.name)
        module, rebuilt = (_build(factory, model, shape, classes) for _ in range(2))
        check_behaviour(module, rebuilt, shape, classes)
        module.register_buffer(_SIGNATURE, signature(module, shape))
    except (SpecError, MemoryError):
        raise
    except Exception as error:
        raise refusal(
            f"failed when it was built and tried on a batch of shape [n, {', '.join(map(str, shape))}]. Correct its "
            f"code. The cause: {type(error).__name__}: {str(error)[:500]}"
        ) from error
    return _CustomNetwork(
        module,
        preprocessing,
        _last_layer(module, trial_rows(module, shape)),
        math.prod(shape),
        maps_over_rows=maps_over_rows(module, shape),
        channels_last=False,  # `view` fails on it
        frozen=frozenset(name for name, parameter in module.named_parameters() if not parameter.requires_grad),
        shape=shape,
    )


def _build(factory: Factory, model: Custom, shape: tuple[int, ...], classes: int) -> nn.Module:
    """Call the factory, and return a float32 copy of its module on the CPU, in evaluation mode."""
    if isinstance(factory, nn.Module):
        raise refusal("is a module, and not a function that builds one. Pass its class, or `lambda: module`.")
    accepted = inspect.signature(factory).parameters
    built: object = factory(
        **{name: value for name, value in (("shape", shape), ("classes", classes)) if name in accepted}
    )
    if not isinstance(built, nn.Module):
        raise refusal(f"is a {type(built).__name__}. Make the factory return an `nn.Module`.")
    # Copied, since the factory may hand out one module that its owner still uses.
    module = copy_of(built).to("cpu", torch.float32).eval()
    if not list(module.children()):
        module = nn.Sequential(OrderedDict(head=module)).eval()
    with torch.no_grad():
        module(trial_rows(module, shape))  # lazy layers get their weights
    for layer in module.modules():
        for name, buffer in list(layer.named_buffers(recurse=False)):
            layer.register_buffer(name, buffer, persistent=True)  # so that it is stored with the start
    if model.norm is None and any(isinstance(layer, _BatchNorm) for layer in module.modules()):
        raise refusal("has BatchNorm layers. Set model.norm to `group`, `batch` or `frozen`.")
    if model.norm == "group":
        use_group_norm(module)
    return module


@torch.no_grad()
def _last_layer(module: nn.Module, x: Tensor) -> tuple[str, ...]:
    """Return the name of the layer with parameters of its own that finishes last on `x`, in a tuple of at most one."""
    names = {layer: name for name, layer in module.named_modules() if name and list(layer.parameters(recurse=False))}
    finished: list[str] = []
    with ExitStack() as hooks:
        for layer in names:
            hooks.enter_context(layer.register_forward_hook(lambda own, *_: finished.append(names[own])))
        module(x)
    return tuple(finished[-1:])
