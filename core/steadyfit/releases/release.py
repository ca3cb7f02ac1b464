"""Make the one private model that leaves the lab. Its subset, noise and clean weights exist only in here."""

import numpy as np
import torch

from steadyfit.base.errors import DivergedError
from steadyfit.data.classes import check_stored_classes
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.mechanisms.randomness import SecretRandomness
from steadyfit.releases.certificate import Certificate
from steadyfit.releases.file import write_release
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.ensemble import Ensemble
from steadyfit.tasks.scores import Scores


def make_release(ensemble: Ensemble, entry: Privacy, certificate: Certificate) -> tuple[bytes, Scores]:
    """Sample the entry's mechanism once, with secret randomness. Returns the file and the model's scores."""
    check_stored_classes(ensemble.data.dataset)
    learner, mechanism, randomness = ensemble.learner, calibrate(ensemble, entry), SecretRandomness()
    [noised] = mechanism.sample(mechanism.release_rows(randomness), randomness)
    # Rounding the sum to float32 also drops the low bits, in which floating-point noise can betray what it hides.
    vectors = torch.from_numpy(noised).to(learner.device, torch.float32)
    tensors = learner.whole_model(vectors[0])
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise DivergedError("The noise at this budget overflows the model. Release a privatization with a larger one.")
    content = write_release(ensemble.spec, ensemble.data, tensors, learner.model.network.preprocessing, certificate)
    return content, ensemble.scorer.scores(vectors)
