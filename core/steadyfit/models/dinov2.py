"""The Hub's DINOv2, whose tensors are named for the `transformers` library, as a state of timm's architecture."""

import math
import re

import torch
from torch import Tensor
from torch.nn import functional

from steadyfit.spec.transforms import DINOV2_PATCH

TIMM_ARCHITECTURE = "vit_small_patch14_dinov2"

_RENAMES = {
    r"^embeddings\.cls_token$": "cls_token",
    r"^embeddings\.position_embeddings$": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection\.": "patch_embed.proj.",
    r"^encoder\.layer\.": "blocks.",
    r"\.attention\.attention\.": ".attn.",
    r"\.attention\.output\.dense\.": ".attn.proj.",
    r"\.layer_scale(\d)\.lambda1$": r".ls\1.gamma",
    r"^layernorm\.": "norm.",
}
# It stands in for hidden patches in self-supervised training, and has no part in an image's features.
_MASK_TOKEN = "embeddings.mask_token"


def as_timm_state(tensors: dict[str, Tensor], image_size: int) -> dict[str, Tensor]:
    """Return DINOv2's tensors, named as on the Hub or as in timm, as timm's model for this image size holds them.

    What cannot be converted is passed on, so that the caller's check of names and shapes reports it.
    """
    state = {_timm_name(name): tensor for name, tensor in tensors.items() if name != _MASK_TOKEN}
    for query in [name for name in state if ".attn.query." in name]:
        parts = [query.replace(".query.", f".{part}.") for part in ("query", "key", "value")]
        if state[query].ndim and all(part in state and state[part].shape == state[query].shape for part in parts):
            state[query.replace(".query.", ".qkv.")] = torch.cat([state.pop(part).float() for part in parts])
    if "pos_embed" in state:
        state["pos_embed"] = _resample(state["pos_embed"], image_size // DINOV2_PATCH)
    return state


def _timm_name(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _resample(positions: Tensor, side: int) -> Tensor:
    """Return a position embedding [1, 1 + patches, width] for a square grid of `side` patches a side.

    It is bicubic with no antialiasing, as in `transformers`; timm's own resampling would antialias.
    """
    stored = math.isqrt(positions.shape[1] - 1) if positions.ndim == 3 and positions.numel() else 0
    if stored in (0, side) or positions.shape[1] != 1 + stored**2:
        return positions
    # Replicas are matched to a hash of the weights, so a processor's own rounding must not reach float32.
    positions = positions.double()
    grid = positions[:, 1:].reshape(len(positions), stored, stored, -1).permute(0, 3, 1, 2)
    patches = functional.interpolate(grid, side, mode="bicubic").flatten(2).transpose(1, 2)
    return torch.cat([positions[:, :1], patches], dim=1).float()
