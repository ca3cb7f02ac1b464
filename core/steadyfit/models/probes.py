"""Checks of a user's module, made by running it on synthetic rows."""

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
    """Return the error that rejects a custom model. `fault` completes the sentence "The model ..."."""
    return SpecError([FieldError(("model",), f"The model {fault}")])


@torch.no_grad()
def trial_rows(module: nn.Module, shape: tuple[int, ...]) -> Tensor:
    """Return a fixed batch of synthetic rows of `shape`, with values of either sign.

    For a module that fails on those, as one with an embedding or a logarithm does, the values are only 0 and 1.
    """
    x = 3 * _fixed_values((_ROWS, *shape), 0)
    with suppress(Exception):  # any other fault comes again
        if module(x.clone()).isfinite().all():
            return x
    return (x > 0).float()


def copy_of(module: nn.Module) -> nn.Module:
    """Return a deep copy of a module.

    `weight_norm` and `prune` leave a computed weight on their layer, which `deepcopy` alone refuses.
    """
    values = (value for layer in module.modules() for value in vars(layer).values())
    computed = {id(each): each.detach().clone() for each in values if isinstance(each, Tensor) and not each.is_leaf}
    return copy.deepcopy(module, computed)


@torch.no_grad()
def check_behaviour(module: nn.Module, rebuilt: nn.Module, shape: tuple[int, ...], classes: int) -> None:
    """Raise `SpecError` unless the module gives logits that depend only on their own row and the module's tensors.

    `rebuilt` is the module from a second call of the same factory.
    """
    x, before = trial_rows(module, shape), copy.deepcopy(module.state_dict())
    scores = module(x.clone())
    if not isinstance(scores, Tensor) or scores.shape != (_ROWS, classes):
        given = f"the shape {list(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
        raise refusal(f"gives {given} for {_ROWS} rows. Return a logit for each class: [{_ROWS}, {classes}].")
    if module(x[:1].clone()).shape != (1, classes):
        raise refusal("drops the axis of the rows when it gets only one. Use `flatten(1)` in place of `squeeze()`.")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise refusal("has no parameter to train. Leave `requires_grad` on for some.")
    if not all(_exactly_equal(tensor, before[name]) for name, tensor in module.state_dict().items()):
        raise refusal("changes its own tensors as it runs, which would keep private rows without noise. Remove that.")
    # Under made-up weights, since a last layer of zeros would hide everything.
    probed = _with_fixed_weights(module)
    scores = probed(x.clone())
    if not _exactly_equal(probed(x.clone()), scores):
        raise refusal("is random in evaluation mode, which would count as deviation. Tie that to `self.training`.")
    others = 2 * x[2:] + 1 if x.min() < 0 else torch.ones_like(x[2:])
    if not agree(probed(torch.cat([x[:2], others]))[:2], scores[:2]):
        raise refusal(
            "scores a row by the other rows of its batch. Use GroupNorm, or BatchNorm that tracks statistics."
        )
    rebuilt.load_state_dict(before)
    if not agree(_with_fixed_weights(rebuilt)(x.clone()), scores):
        raise refusal("differs each time it is built, in more than its tensors. Keep what is random in buffers.")


@torch.no_grad()
def signature(module: nn.Module, shape: tuple[int, ...]) -> Tensor:
    """Return the module's scores on synthetic rows under synthetic weights.

    They tell its code from other code, and depend on no data.
    """
    probed = _with_fixed_weights(module)
    scores: Tensor = probed(trial_rows(probed, shape))
    return scores.float().nan_to_num(0, 0, 0).contiguous()


def agree(one: Tensor, other: Tensor) -> bool:
    """Whether two tensors are equal up to rounding, relative to the norm of `other`. NaN and infinity count as 0."""
    one, other = one.double().nan_to_num(0, 0, 0), other.double().nan_to_num(0, 0, 0)
    return bool((one - other).norm() <= _TOLERANCE * other.norm())


def maps_over_rows(module: nn.Module, shape: tuple[int, ...]) -> bool:
    """Whether `vmap` can compute the module's per-row gradients without falling back on a loop."""

    def total(parameters: dict[str, Tensor], row: Tensor) -> Tensor:
        scores: Tensor = functional_call(probed, parameters, (row[None],))
        return scores.sum()

    probed, x = copy_of(module), trial_rows(module, shape)[:2]  # a layer may keep what `vmap` gave it
    parameters = {name: parameter.detach() for name, parameter in probed.named_parameters()}
    try:
        with warnings.catch_warnings(action="error"):
            torch.func.vmap(torch.func.grad(total), in_dims=(None, 0))(parameters, x)
    except Exception:  # each operation that it cannot map has its own
        return False
    return True


def _with_fixed_weights(module: nn.Module) -> nn.Module:
    """Return a copy of the module whose parameters and floating-point buffers have fixed synthetic values."""
    probed = copy_of(module).cpu().eval()
    for number, parameter in enumerate(probed.parameters(), start=1):
        inputs = math.prod(parameter.shape[1:]) or 1
        parameter.data = _fixed_values(tuple(parameter.shape), number) * math.sqrt(
            (6 if parameter.ndim > 1 else 1) / inputs
        )
    for buffer in probed.buffers():
        if buffer.is_floating_point():
            buffer.copy_(1 + _fixed_values(tuple(buffer.shape), 0) / 2)  # positive, as a variance is
    return probed


def _fixed_values(shape: tuple[int, ...], number: int) -> Tensor:
    """Return fixed pseudo-random values from -1 to 1. Releases hold signatures, so these must never change."""
    return torch.from_numpy(2 * uniform(stream(0, "signature", number), math.prod(shape)) - 1).float().reshape(shape)


def _exactly_equal(one: Tensor, other: Tensor) -> bool:
    return bool(((one == other) | (one.isnan() & other.isnan())).all())
