"""The certificate of an estimator's model, in the words of a release's."""

from uuid import uuid4

from steadyfit.dp.auto import AutoFit
from steadyfit.dp.budget import PublicFacts
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.releases.certificate import Certificate, certify
from steadyfit.spec.data import Data
from steadyfit.spec.dataset_info import DatasetInfo, TargetScale
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import Auto
from steadyfit.spec.privacy import Privacy

_BEFORE_FIT = (
    "The proof begins at the rows that `fit` was given. Whatever was fitted to them before, such as a pipeline's "
    "scaler or a backbone, is not covered."
)
_SEEDED = "This model is for tests, and protects no one from whoever knows its `random_state`. Without one: "


def certify_fit(
    fit: AutoFit, entry: Privacy, facts: PublicFacts, classes: tuple[str, ...], is_seeded: bool
) -> Certificate:
    """Return the certificate of a fit. It is made of public facts and of what was paid for, and never sees a row."""
    target = fit.model.target
    dataset = DatasetInfo(
        sha256="",
        train_rows=round(fit.count),
        test_rows=0,
        shape=fit.model.weight.shape[1:],
        classes=len(classes),
        labels=classes or None,
        target=target and TargetScale(**target.model_dump(), is_from_private_rows=True, range=facts.target_range),
        table_schema=facts.schema,
    )
    spec = Spec(data=Data(dataset="rows"), model=Auto(kind="auto"), privacy=(entry,))
    guarantee = guarantee_of(entry, spec, fit.spending.loss(entry.target[1]))
    certificate = certify(str(uuid4()), "", guarantee, dataset, fit.count)
    words = {
        "guarantee": _SEEDED * is_seeded + certificate.guarantee,
        "not_protected": [*certificate.not_protected, _BEFORE_FIT],
    }
    return certificate.model_copy(update=words)
