"""Make the one noised model that leaves the lab. Its subset, index, noise and clean weights exist only in here."""

import secrets

import numpy as np
import torch

from steadyfit.base.arrays import Floats
from steadyfit.base.errors import DivergedError
from steadyfit.mechanisms.noise import Noise
from steadyfit.releases.certificate import Certificate
from steadyfit.releases.entropy import secret_normal, secret_uniform
from steadyfit.releases.file import write_release
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.deviation import deviations
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.sampling import fresh_subsets
from steadyfit.training.fresh import train_fresh


def make_release(trained: Ensemble, entry: Privacy, certificate: Certificate) -> tuple[bytes, float]:
    """The file, and the noised model's test accuracy. No two calls give the same."""
    spec, data, learner, noise = trained.spec, trained.data, trained.learner, trained.noise(entry)
    if entry.protects == "replica":
        noised = noised_replica(trained.replicas.parameters, secrets.randbelow(spec.replicas.count), noise)
    else:
        subset = fresh_subsets(spec.replicas, secret_uniform(1, data.pool_size), data.pool_persons)
        noised = train_fresh(spec, learner, subset, data.on_progress).cpu().numpy() + noise.draw(1, secret_normal)
    # Rounding the sum to float32 also drops the low bits, in which floating-point noise can betray what it hides.
    vectors = torch.from_numpy(noised).to(learner.device, torch.float32)
    tensors = learner.whole_model(vectors[0])
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise DivergedError("The noise at this budget overflows the model. Release a privatization with a larger one.")
    content = write_release(spec, data, tensors, learner.model.network.preprocessing, certificate)
    return content, learner.scores(vectors).test[0]


def noised_replica(theta: Floats, index: int, noise: Noise) -> Floats:
    """[1, m], built from μ and noised coordinates. Θ_r plus noise would keep Θ_r's rounding where no noise falls."""
    offsets = deviations(theta)
    coordinates = noise.coordinates(offsets[[index]])
    coordinates = coordinates + np.sqrt(noise.variances) * secret_normal((1, coordinates.shape[1]))
    noised: Floats = theta[0] - offsets[0] + noise.vectors(coordinates)
    return noised
