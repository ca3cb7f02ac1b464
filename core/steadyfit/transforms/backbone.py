"""The network of a `backbone` transform: from the hub, from the lab's file, or trained here."""

import dataclasses
from collections.abc import Iterable
from typing import cast, get_args

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.folders import Folders
from steadyfit.base.messages import did_you_mean, printable
from steadyfit.base.progress import OnProgress
from steadyfit.data.dataset import Sources
from steadyfit.data.splits import fixed_order
from steadyfit.models.convnets import build_convnet
from steadyfit.models.network import Network, Preprocessing, seeded
from steadyfit.spec.models import ConvNetKind, Norm
from steadyfit.spec.transforms import Backbone
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.pretraining import pretrain

_Path = tuple[str | int, ...]
_IMAGENET = Preprocessing((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
# A backbone belongs to its data set, like a hub's, so experiments with different seeds share it.
_SEED = 0


def load_backbone(backbone: Backbone, at: _Path, sources: Sources, folders: Folders, report: OnProgress) -> Network:
    """Without its head. `at` is the transform's path in the spec."""
    if training := backbone.pretrain:
        public = sources(training.dataset)
        assert public.info.pixels is not None
        rows = public.train.take(fixed_order(len(public.train))[: training.size])
        network = _build(backbone, at, classes=public.info.classes)
        loader = DeviceLoader(rows, public.info.pixels.max_value, training.augment, _SEED)
        pretrain(
            network, backbone.model, loader, training, folders.cache_of(public.info.sha256), report, (*at, "pretrain")
        )
        tensors = network.tensors()
        headless = headless_backbone(backbone, at, tensors)
        headless.load({name: tensors[name] for name in headless.module.state_dict()})
        return headless
    if backbone.weights:
        supplied = _read(backbone.weights, folders, at)
        headless = headless_backbone(backbone, at, supplied)
        _load(headless.module, supplied, backbone, at)
        return headless
    return _build(backbone, at, classes=0, pretrained=True)


def headless_backbone(backbone: Backbone, at: _Path, names: Iterable[str]) -> Network:
    """The architecture for tensors of these names, which are left for the caller to load."""
    return _build(backbone, at, 0, "batch" if any(name.endswith("running_mean") for name in names) else "group")


def _build(backbone: Backbone, at: _Path, classes: int, norm: Norm = "batch", pretrained: bool = False) -> Network:
    size = backbone.image_size
    with seeded(_SEED):
        if backbone.model in get_args(ConvNetKind):
            module = build_convnet(cast(ConvNetKind, backbone.model), 3, classes, norm)
            network = Network(module, _IMAGENET, ("head",), 3 * size * size)
        else:
            from steadyfit.models.hub import build_timm  # timm takes seconds to import

            network = build_timm(backbone.model, pretrained, classes, (size, size), (*at, "model"))
    assert network.preprocessing is not None
    return dataclasses.replace(network, preprocessing=dataclasses.replace(network.preprocessing, size=size))


def _read(name: str, folders: Folders, at: _Path) -> dict[str, Tensor]:
    files = {path.name: path for path in folders.data_dir.glob("*.safetensors")} if folders.data_dir else {}
    if name not in files:
        place = f"STEADYFIT_DATA_DIR ({folders.data_dir or 'not set'})"
        raise _refusal(at, f"There is no {name} in {place}.{did_you_mean(name, files)} Put the file there.")
    try:
        return safetensors.torch.load_file(files[name])
    except (SafetensorError, OSError) as error:
        remedy = "Save it with safetensors.torch.save_file(model.state_dict(), path)."
        raise _refusal(at, f"{name} cannot be read as safetensors ({error}). {remedy}") from None


def _load(module: nn.Module, tensors: dict[str, Tensor], backbone: Backbone, at: _Path) -> None:
    """Besides the module's tensors, the file may hold only a head."""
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
        raise _refusal(
            at,
            f"{backbone.weights} does not fit {backbone.model}: {'; '.join(faults[:3])}{more}. Name the model that "
            "it was saved from, and save its whole state_dict() with no prefix.",
        )
    module.load_state_dict({name: tensors[name] for name in wanted}, strict=False)


def _within(name: str, layers: set[str]) -> bool:
    return any(name.startswith(f"{layer}.") for layer in layers)


def _refusal(at: _Path, message: str) -> SpecError:
    return SpecError([FieldError((*at, "weights"), message)])
