"""Render a model card. It loads pyarrow, so only a subprocess imports it.

A PAC release's file holds exact figures of the private rows: the pool's size, and the scales of its columns and its
target. A card is passed on more freely than a model, so it shows none of them.
"""

import re

import steadyfit
from steadyfit.base.arrays import Array
from steadyfit.base.messages import bound_percent
from steadyfit.exports.scorecard import scorecard_fault, scorecard_of
from steadyfit.guarantees.catalog import GUARANTEES
from steadyfit.releases.certificate import Certificate
from steadyfit.releases.file import Manifest
from steadyfit_app.cards.figures import figures_of
from steadyfit_app.cards.history import History
from steadyfit_app.releases.description import describe
from steadyfit_app.ui.templating import environment


def render_card(history: History, manifest: Manifest, tensors: dict[str, Array]) -> str:
    """Return the HTML of the card of what `read_release` returned."""
    certificate = manifest.certificate
    scorecard = None if scorecard_fault(manifest) else scorecard_of(manifest, tensors)
    description = describe(manifest)
    pages = environment("steadyfit_app.cards")
    pages.filters["bound"] = bound_percent
    return pages.get_template("card.html").render(
        history=history,
        certificate=certificate,
        guarantee=GUARANTEES[certificate.protects],
        promise=_promise(certificate),
        noisy_count=_noisy_count(certificate),
        **vars(description),
        predicted=description.predicted,
        source=description.source,
        link=scorecard and scorecard.link,
        figures=scorecard and figures_of(scorecard),
        version=steadyfit.__version__,
    )


def _promise(certificate: Certificate) -> str:
    """Return the certificate's promise, without the size of the pool that a PAC guarantee names."""
    return re.sub(r"(?<=pool's )\d+ ", "", certificate.guarantee)


def _noisy_count(certificate: Certificate) -> str | None:
    """Return the number of records to two digits, if it was counted with noise and tells anything."""
    count = certificate.pool_size
    if not GUARANTEES[certificate.protects].is_differential_privacy or count is None or count < 100:
        return None
    return f"{float(f'{count:.2g}'):,.0f}"
