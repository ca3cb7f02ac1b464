"""An `auto` model in a release's file, where it is a linear model behind ordinary steps. This module loads no torch."""

from steadyfit.base.arrays import Array
from steadyfit.dp.model import AutoModel, Projection
from steadyfit.releases.certificate import Certificate
from steadyfit.releases.file import Inputs, LabelType, Manifest, Step, release_bytes
from steadyfit.spec.models import Auto
from steadyfit.spec.schema import PrivateEncoding
from steadyfit.spec.transforms import Pca, Standardize, Transform, UnitNorm


def write_auto(
    model: AutoModel, labels: tuple[str, ...], inputs: Inputs, certificate: Certificate, label_type: LabelType = "text"
) -> bytes:
    """Return the bytes of the model's release. `inputs` describes the rows, and what comes before the model."""
    features, steps = model.features, list(inputs.steps)
    if isinstance(features, Projection):
        unit_norm = UnitNorm(kind="unit_norm")
        affine: Transform = Standardize(kind="standardize")
        if features.factors.ndim == 2:
            affine = Pca(kind="pca", components=len(features.mean), whiten=True)
        own = [(unit_norm, {}), (affine, {"mean": features.mean, "factors": features.factors}), (unit_norm, {})]
        steps += [(Step(transform=transform, preprocessing=None), tensors) for transform, tensors in own]
    manifest = Manifest(
        format=3,
        input_shape=inputs.shape,
        pixels=inputs.pixels,
        labels=labels,
        label_type=label_type,
        transforms=tuple(step for step, _ in steps),
        model=Auto(kind="auto"),
        model_input_shape=model.weight.shape[1:],
        preprocessing=None,
        certificate=certificate,
        private_encoding=features if isinstance(features, PrivateEncoding) else None,
        target=model.target,
    )
    layer = {"head.weight": model.weight, "head.bias": model.bias}
    return release_bytes(manifest, layer, [tensors for _, tensors in steps])


def read_auto(manifest: Manifest, tensors: dict[str, Array]) -> AutoModel | None:
    """Return the `auto` model of a file, or None if it holds another, or needs torch for steps before the model.

    Raises `KeyError` or `ValueError` if the tensors are not those that the manifest describes.
    """
    if not isinstance(manifest.model, Auto) or manifest.pixels or len(manifest.transforms) not in (0, 3):
        return None
    features = manifest.private_encoding or Projection(tensors["transforms.1.mean"], tensors["transforms.1.factors"])
    weight, bias = tensors["model.head.weight"], tensors["model.head.bias"]
    outputs, width = (
        len(manifest.labels) or 1,
        len(features.mean) if isinstance(features, Projection) else features.features,
    )
    if (weight.shape, bias.shape) != ((outputs, width), (outputs,)):
        raise ValueError(f"the weights have the shape {list(weight.shape)}, and not {[outputs, width]}")
    return AutoModel(features, weight, bias, manifest.target)
