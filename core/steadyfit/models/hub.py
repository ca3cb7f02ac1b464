"""The Hub's models: building them with timm, fetching their weights, and saying what went wrong."""

import textwrap
from typing import Any

import huggingface_hub
import safetensors.torch
import timm
import torch

from steadyfit.base.errors import DownloadError, FieldError, SpecError
from steadyfit.base.messages import did_you_mean
from steadyfit.models.network import Network, Preprocessing

_Path = tuple[str | int, ...]


def build_timm(name: str, pretrained: bool, classes: int, size: tuple[int, ...], field: _Path) -> Network:
    """Build a timm model for colour images of `size` (height, width).

    With 0 classes it has no head, and gives pooled features.

    `field` is where the spec gives the name; its `image_size` lies beside that.
    """
    name = name.removeprefix("timm/")
    _check_name(name, pretrained, field)
    config = timm.get_pretrained_cfg(name)
    assert config is not None
    options: dict[str, Any] = {}
    if config.fixed_input_size and config.input_size[1:] != size:
        options["img_size"] = size[0] if size[0] == size[1] else size

    try:
        module = timm.create_model(name, pretrained=pretrained, num_classes=classes, **options).eval()
    except Exception as error:  # the hub's client, its HTTP library and each architecture have their own
        # Some architectures refuse a size, and others have weights that cannot be resampled to it.
        if options and (not pretrained or not _can_build(name, **options) or _can_build(name, pretrained=True)):
            raise _size_error(name, size, config.input_size[1], field, error) from error
        if pretrained:
            raise _download_error(name, config.hf_hub_id or name, error) from error
        raise
    for layer in module.modules():
        if hasattr(layer, "attention_bias_cache"):
            layer.register_forward_pre_hook(_clear_bias_cache)
    try:
        with torch.no_grad():
            module(torch.zeros(1, 3, *size))
    except Exception as error:
        if config.input_size[1:] == size:
            raise
        raise _size_error(name, size, config.input_size[1], field, error) from error
    heads = (config.classifier,) if isinstance(config.classifier, str) else tuple(config.classifier or ())
    return Network(
        module, Preprocessing(tuple(config.mean), tuple(config.std)), heads, 3 * size[0] * size[1], maps_over_rows=False
    )


def download_tensors(repository: str) -> dict[str, torch.Tensor]:
    """Return the tensors in a Hub repository's `model.safetensors`, fetched once. Raises `DownloadError`."""
    try:
        return safetensors.torch.load_file(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's client, its HTTP library and safetensors have their own
        raise _download_error(repository, repository, error) from error


def _can_build(name: str, pretrained: bool = False, **options: Any) -> bool:
    try:
        timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except Exception:
        return False
    return True


def _size_error(name: str, size: tuple[int, ...], own_size: int, field: _Path, cause: Exception) -> SpecError:
    said = textwrap.shorten(str(cause), 200) or type(cause).__name__  # torch lists every tensor that does not fit
    reason = f"{name} cannot take images of {size[0]} by {size[1]} pixels ({said}). Use {own_size}."
    return SpecError([FieldError((*field[:-1], "image_size"), reason)])


def _download_error(name: str, repository: str, cause: Exception) -> DownloadError:
    return DownloadError(
        f"Could not download the weights of {name}. On a machine that is online, run `hf download "
        f"{repository}` and copy its ~/.cache/huggingface/hub folder to the same place "
        f"here, or into the folder that HF_HOME names. The cause: {cause}"
    )


def _clear_bias_cache(layer: Any, _: object) -> None:
    """Clear a layer's cached attention biases before each forward pass.

    LeViT and its kin keep a copy of some weights while they evaluate, which would outlast a change of weights.
    """
    layer.attention_bias_cache.clear()


def _check_name(name: str, pretrained: bool, field: _Path) -> None:
    tagged = timm.list_pretrained()
    known = [*tagged, *({model.partition(".")[0] for model in tagged} if pretrained else timm.list_models())]
    if name not in known:
        kind, listing = ("pretrained model", "list_pretrained") if pretrained else ("model", "list_models")
        reason = f"timm has no {kind} {name!r}.{did_you_mean(name, known)} See timm.{listing}()."
        raise SpecError([FieldError(field, reason)])
