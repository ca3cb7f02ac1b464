"""Make the one private model that leaves the lab. Its subset, noise and clean weights exist only in here."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.errors import DivergedError
from steadyfit.base.randomness import SecretRandomness
from steadyfit.data.classes import check_stored_classes
from steadyfit.dp.accounting import Spending
from steadyfit.dp.auto import AutoFit, PrivateFit
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.mechanisms.dp_sgd import SgdFit
from steadyfit.models.network import Preprocessing
from steadyfit.releases.auto_file import write_auto
from steadyfit.releases.certificate import Certificate, certify
from steadyfit.releases.file import ImagePreprocessing, Inputs, Manifest, Step, release_bytes
from steadyfit.spec.columns import Encoding
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.schema import PrivateEncoding, Target
from steadyfit.spec.transforms import Backbone, Transform
from steadyfit.stability.ensemble import Ensemble
from steadyfit.tasks.scores import Scores
from steadyfit.training.learner import Learner
from steadyfit.transforms.prepared_data import PreparedData


@dataclass(frozen=True)
class MadeRelease:
    """A release's file, and what the lab keeps beside it."""

    content: bytes
    certificate: Certificate
    """As it is in the file."""
    scores: Scores | None = None
    """None under differential privacy, where the test rows may have been trained on."""
    spending: Spending | None = None


def make_release(ensemble: Ensemble, entry: Privacy, certificate: Certificate) -> MadeRelease:
    """Sample the entry's mechanism once, with secret randomness."""
    check_stored_classes(ensemble.data.dataset)
    mechanism, randomness = calibrate(ensemble, entry), SecretRandomness()
    [model] = mechanism.sample(mechanism.release_rows(randomness), randomness)
    if isinstance(model, PrivateFit):
        return _proved_release(ensemble, entry, certificate, model)
    # Rounding the sum to float32 also drops the low bits, in which floating-point noise can betray what it hides.
    vectors = torch.from_numpy(model).to(ensemble.learner.device, torch.float32)
    return MadeRelease(_write(ensemble.learner, vectors[0], certificate), certificate, ensemble.scorer.scores(vectors))


def _proved_release(ensemble: Ensemble, entry: Privacy, draft: Certificate, fit: PrivateFit) -> MadeRelease:
    """The release of a differentially private model. Its certificate is written anew, from what was spent."""
    data = ensemble.data.source
    info, guarantee = data.dataset.info, guarantee_of(entry, ensemble.spec, fit.spending.loss(entry.target[1]))
    certificate = certify(draft.id, draft.data_id, guarantee, info, fit.count)
    certificate = certificate.model_copy(update={"data_id": draft.data_id})
    if isinstance(fit, SgdFit):
        content = _write(fit.learner, fit.parameters[0], certificate, fit.encoding)
    else:
        assert isinstance(fit, AutoFit)
        schema = info.table_schema
        # A table's `shape` is that of the upload's encoding, which tells how many categories there are.
        inputs = Inputs(fit.model.weight.shape[1:]) if schema else _inputs(data)
        content = write_auto(
            fit.model, schema.label.categories or () if schema else info.class_names, inputs, certificate
        )
    return MadeRelease(content, certificate, spending=fit.spending)


def _write(
    learner: Learner, vector: Tensor, certificate: Certificate, encoding: PrivateEncoding | None = None
) -> bytes:
    """Return the file of the learner's model with these parameters [m], its fitted transforms and the certificate."""
    tensors, inputs, info = learner.whole_model(vector), _inputs(learner.data), learner.data.dataset.info
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise DivergedError("The noise at this budget overflows the model. Release a privatization with a larger one.")
    fitted = Encoding.of(info.columns, bool(info.header)) if info.columns else None
    manifest = Manifest(
        format=3 if certificate.epsilon is not None or (fitted and fitted.needs_format_3) else 2 if info.target else 1,
        input_shape=inputs.shape,
        pixels=inputs.pixels,
        labels=info.class_names,
        transforms=tuple(step for step, _ in inputs.steps),
        model=learner.spec.model,
        model_input_shape=learner.data.info.shape,
        preprocessing=_stored(learner.model.network.preprocessing),
        certificate=certificate,
        encoding=fitted,
        private_encoding=encoding,
        target=Target(mean=info.target.mean, std=info.target.std) if info.target else None,
    )
    return release_bytes(manifest, tensors, [own for _, own in inputs.steps])


def _inputs(data: PreparedData) -> Inputs:
    steps = [
        (Step(transform=_without_lab_names(each.transform), preprocessing=_stored(each.preprocessing)), each.tensors())
        for each in data.fitted
    ]
    return Inputs(data.dataset.info.shape, data.dataset.info.pixels, steps)


def _stored(preprocessing: Preprocessing | None) -> ImagePreprocessing | None:
    return ImagePreprocessing(**dataclasses.asdict(preprocessing)) if preprocessing else None


def _without_lab_names(transform: Transform) -> Transform:
    """Return the transform without the names and hashes of the lab's files and data sets."""
    is_backbone = isinstance(transform, Backbone)
    return transform.model_copy(update={"weights": None, "pretrain": None}) if is_backbone else transform
