"""The network of a `backbone` transform: its architecture, and its weights from the hub or from the lab's file."""

import dataclasses
from collections.abc import Iterable
from typing import cast, get_args

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.folders import Folders
from steadyfit.base.messages import did_you_mean, printable
from steadyfit.models.convnets import build_convnet
from steadyfit.models.dinov2 import TIMM_ARCHITECTURE, as_timm_state
from steadyfit.models.network import Network, Preprocessing, seeded
from steadyfit.spec.models import ConvNetKind, Norm
from steadyfit.spec.transforms import DINOV2, Backbone

_Path = tuple[str | int, ...]
_IMAGENET = Preprocessing((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
# A backbone belongs to its data set, like a hub's, so experiments with different seeds share it.
BACKBONE_SEED = 0


def load_backbone(backbone: Backbone, at: _Path, folders: Folders) -> Network:
    """Return the backbone without its head, with the weights of the lab's file or else the hub's.

    `at` is the transform's path in the spec, for errors.
    """
    if backbone.weights:
        supplied = _read_weights(backbone.weights, folders, at)
    elif backbone.model == DINOV2:
        from steadyfit.models.hub import download_tensors  # timm takes seconds to import

        supplied = download_tensors(DINOV2)
    else:
        return build_backbone(backbone, at, classes=0, pretrained=True)
    if backbone.model == DINOV2:
        supplied = as_timm_state(supplied, backbone.image_size)
    headless = headless_backbone(backbone, at, supplied)
    _load_weights(headless.module, supplied, backbone, at)
    return headless


def headless_backbone(backbone: Backbone, at: _Path, names: Iterable[str]) -> Network:
    """Build the backbone without a head, for tensors of these names, which are left for the caller to load.

    Running means among the names show that it has BatchNorm and not GroupNorm.
    """
    return build_backbone(backbone, at, 0, "batch" if any(name.endswith("running_mean") for name in names) else "group")


def build_backbone(
    backbone: Backbone, at: _Path, classes: int, norm: Norm = "batch", pretrained: bool = False
) -> Network:
    """Build the backbone's architecture with a head for so many classes, or with none for 0."""
    size = backbone.image_size
    with seeded(BACKBONE_SEED):
        if backbone.model in get_args(ConvNetKind):
            module = build_convnet(cast(ConvNetKind, backbone.model), 3, classes, norm)
            network = Network(module, _IMAGENET, ("head",), 3 * size * size)
        else:
            from steadyfit.models.hub import build_timm  # timm takes seconds to import

            name = TIMM_ARCHITECTURE if backbone.model == DINOV2 else backbone.model
            network = build_timm(name, pretrained, classes, (size, size), (*at, "model"))
    assert network.preprocessing is not None
    return dataclasses.replace(network, preprocessing=dataclasses.replace(network.preprocessing, size=size))


def _read_weights(name: str, folders: Folders, at: _Path) -> dict[str, Tensor]:
    """Read the tensors of the file `name` in STEADYFIT_DATA_DIR. Raises `SpecError`."""
    files = {path.name: path for path in folders.data_dir.glob("*.safetensors")} if folders.data_dir else {}
    if name not in files:
        place = f"STEADYFIT_DATA_DIR ({folders.data_dir or 'not set'})"
        raise _weights_error(at, f"There is no {name} in {place}.{did_you_mean(name, files)} Put the file there.")
    try:
        return safetensors.torch.load_file(files[name])
    except (SafetensorError, OSError) as error:
        remedy = "Save it with safetensors.torch.save_file(model.state_dict(), path)."
        raise _weights_error(at, f"{name} cannot be read as safetensors ({error}). {remedy}") from None


def _load_weights(module: nn.Module, tensors: dict[str, Tensor], backbone: Backbone, at: _Path) -> None:
    """Load a file's tensors into the module. Raises `SpecError` if any is missing, extra, misshapen or not finite.

    Besides the module's tensors, the file may hold only a head.
    """
    wanted = {name: tensor for name, tensor in module.state_dict().items() if not name.endswith("num_batches_tracked")}
    headless = {name for name, layer in module.named_modules() if isinstance(layer, nn.Identity)}
    faults = [f"it lacks {name}" for name in wanted if name not in tensors]
    for name, tensor in tensors.items():
        if name not in wanted:
            if not (name.endswith("num_batches_tracked") or _within(name, headless)):
                faults.append(f"the model has no {printable(name)[:100]}")
        elif tensor.shape != wanted[name].shape:
            faults.append(f"its {name} is {list(tensor.shape)} and not {list(wanted[name].shape)}")
        elif not tensor.float().isfinite().all():
            faults.append(f"its {name} holds NaN or infinity")
    if faults:
        more = f", and {len(faults) - 3} more faults" if len(faults) > 3 else ""
        source = backbone.weights or "The Hub's file"
        raise _weights_error(
            at,
            f"{source} does not fit {backbone.model}: {'; '.join(faults[:3])}{more}. Name the model and "
            "the image_size that it was saved from, and save its whole state_dict() with no prefix.",
        )
    module.load_state_dict({name: tensors[name] for name in wanted}, strict=False)


def _within(name: str, layers: set[str]) -> bool:
    return any(name.startswith(f"{layer}.") for layer in layers)


def _weights_error(at: _Path, message: str) -> SpecError:
    return SpecError([FieldError((*at, "weights"), message)])
