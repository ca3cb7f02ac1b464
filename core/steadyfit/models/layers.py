"""Which of a network's layers are trained."""

from collections.abc import Iterable

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.messages import did_you_mean
from steadyfit.models.network import Network
from steadyfit.models.tree import TreeNet


def trainable_names(network: Network, trainable: str | tuple[str, ...]) -> list[str]:
    """Return the parameters' names that `training.trainable` selects, in the module's order. Raises `SpecError`."""
    names = network.parameter_names
    if trainable == "all":
        return names
    layers = {name: _layers_of(name, network) for name in names}
    wanted = (trainable,) if isinstance(trainable, str) else trainable
    known = set().union(*layers.values())
    if unknown := [position for position, layer in enumerate(wanted) if layer not in known]:
        raise SpecError([_unknown_layer(wanted[position], position, known, names) for position in unknown])
    return [name for name in names if layers[name].intersection(wanted)]


def _layers_of(parameter: str, network: Network) -> set[str]:
    """Return every layer name that selects the parameter. In a tree net, `stage3` is that layer of every node."""
    parts = parameter.split(".")
    starts = (0, 1) if isinstance(network.module, TreeNet) else (0,)
    layers = {".".join(parts[start:end]) for start in starts for end in range(start + 1, len(parts) + 1)}
    return layers | {"head"} if layers.intersection(network.heads) else layers - {"head"}


def _unknown_layer(layer: str, position: int, known: set[str], parameters: Iterable[str]) -> FieldError:
    outermost = dict.fromkeys([*(name.partition(".")[0] for name in parameters), "head"])
    return FieldError(
        ("training", "trainable", position),
        f"The model has no layer {layer!r} with parameters.{did_you_mean(layer, sorted(known))} Name one of "
        f"{', '.join(outermost)}, or a part of one after a dot.",
    )
