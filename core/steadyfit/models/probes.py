"""What can be learnt about a user's module by trying it on made-up rows."""

import copy
import math
import warnings
from contextlib import suppress

import torch
from torch import Tensor, nn
from torch.func import functional_call

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.random_streams import stream, uniform

_ROWS = 6
# Far above what rounding does on another machine.
_TOLERANCE = 1e-3


def refusal(fault: str) -> SpecError:
    return SpecError([FieldError(("model",), f"The model {fault}")])


@torch.no_grad()
def trial_rows(module: nn.Module, shape: tuple[int, ...]) -> Tensor:
    """Of any sign. For a module that fails on those, as one with an embedding or a logarithm does, only 0 and 1."""
    x = 3 * _fixed((_ROWS, *shape), 0)
    with suppress(Exception):  # any other fault comes again
        if module(x.clone()).isfinite().all():
            return x
    return (x > 0).float()


def copy_of(module: nn.Module) -> nn.Module:
    """`weight_norm` and `prune` leave a computed weight on their layer, which `deepcopy` alone refuses."""
    values = (value for layer in module.modules() for value in vars(layer).values())
    computed = {id(each): each.detach().clone() for each in values if isinstance(each, Tensor) and not each.is_leaf}
    return copy.deepcopy(module, computed)


@torch.no_grad()
def check_behaviour(module: nn.Module, twin: nn.Module, shape: tuple[int, ...], classes: int) -> None:
    """A row's scores must follow from that row and the module's tensors. `twin` is from another call of its factory."""
    x, before = trial_rows(module, shape), copy.deepcopy(module.state_dict())
    scores = module(x.clone())
    if not isinstance(scores, Tensor) or scores.shape != (_ROWS, classes):
        given = f"the shape {list(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
        raise refusal(f"gives {given} for {_ROWS} rows. Return a logit for each class: [{_ROWS}, {classes}].")
    if module(x[:1].clone()).shape != (1, classes):
        raise refusal("drops the axis of the rows when it gets only one. Use `flatten(1)` in place of `squeeze()`.")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise refusal("has no parameter to train. Leave `requires_grad` on for some.")
    if not all(_same(tensor, before[name]) for name, tensor in module.state_dict().items()):
        raise refusal("changes its own tensors as it runs, which would keep private rows without noise. Remove that.")
    # Under made-up weights, since a last layer of zeros would hide everything.
    tried = _with_fixed_weights(module)
    scores = tried(x.clone())
    if not _same(tried(x.clone()), scores):
        raise refusal("is random in evaluation mode, which would count as deviation. Tie that to `self.training`.")
    others = 2 * x[2:] + 1 if x.min() < 0 else torch.ones_like(x[2:])
    if not agree(tried(torch.cat([x[:2], others]))[:2], scores[:2]):
        raise refusal(
            "scores a row by the other rows of its batch. Use GroupNorm, or BatchNorm that tracks statistics."
        )
    twin.load_state_dict(before)
    if not agree(_with_fixed_weights(twin)(x.clone()), scores):
        raise refusal("differs each time it is built, in more than its tensors. Keep what is random in buffers.")


@torch.no_grad()
def signature(module: nn.Module, shape: tuple[int, ...]) -> Tensor:
    """Its scores under made-up weights: they tell its code from other code, and owe nothing to any data."""
    tried = _with_fixed_weights(module)
    scores: Tensor = tried(trial_rows(tried, shape))
    return scores.float().nan_to_num(0, 0, 0).contiguous()


def agree(one: Tensor, other: Tensor) -> bool:
    one, other = one.double().nan_to_num(0, 0, 0), other.double().nan_to_num(0, 0, 0)
    return bool((one - other).norm() <= _TOLERANCE * other.norm())


def maps_over_rows(module: nn.Module, shape: tuple[int, ...]) -> bool:
    """Whether `vmap` gives its rows' gradients, without falling back on a loop."""

    def total(parameters: dict[str, Tensor], row: Tensor) -> Tensor:
        scores: Tensor = functional_call(tried, parameters, (row[None],))
        return scores.sum()

    tried, x = copy_of(module), trial_rows(module, shape)[:2]  # a layer may keep what `vmap` gave it
    parameters = {name: parameter.detach() for name, parameter in tried.named_parameters()}
    try:
        with warnings.catch_warnings(action="error"):
            torch.func.vmap(torch.func.grad(total), in_dims=(None, 0))(parameters, x)
    except Exception:  # each operation that it cannot map has its own
        return False
    return True


def _with_fixed_weights(module: nn.Module) -> nn.Module:
    tried = copy_of(module).cpu().eval()
    for number, parameter in enumerate(tried.parameters(), start=1):
        inputs = math.prod(parameter.shape[1:]) or 1
        parameter.data = _fixed(tuple(parameter.shape), number) * math.sqrt((6 if parameter.ndim > 1 else 1) / inputs)
    for buffer in tried.buffers():
        if buffer.is_floating_point():
            buffer.copy_(1 + _fixed(tuple(buffer.shape), 0) / 2)  # positive, as a variance is
    return tried


def _fixed(shape: tuple[int, ...], number: int) -> Tensor:
    """From -1 to 1. Releases hold signatures, so these must never change."""
    return torch.from_numpy(2 * uniform(stream(0, "signature", number), math.prod(shape)) - 1).float().reshape(shape)


def _same(one: Tensor, other: Tensor) -> bool:
    return bool(((one == other) | (one.isnan() & other.isnan())).all())
