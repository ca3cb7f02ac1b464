"""The templates, and how they write numbers. Every value is escaped, so users' text stays text."""

import json
from functools import cache
from urllib.parse import urlencode

from jinja2 import Environment

import steadyfit
from steadyfit.base.messages import bound_percent
from steadyfit.baselines.report import STRONGER
from steadyfit.guarantees.catalog import GUARANTEES
from steadyfit.spec.experiment import Spec
from steadyfit.tasks.metrics import Metric
from steadyfit_app.charts.catalog import headings
from steadyfit_app.charts.diagnostics import positive_class, series_of
from steadyfit_app.charts.labels import budget_text, flat_fields, level_text, name_of, noise_text, value_text
from steadyfit_app.charts.scores import baseline_words, heading
from steadyfit_app.metric_columns import score_of
from steadyfit_app.ui.guarantees import guarantee_groups
from steadyfit_app.ui.templating import environment
from steadyfit_app.ui.winners import ranks_by_level

_UNKNOWN = "–"


def render(template: str, **values: object) -> str:
    """The HTML of a template, filled in with these values."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    """The templates' environment, with the filters and constants that they use."""
    pages = environment("steadyfit_app.ui")
    pages.filters |= {"percent": _percent, "figure": _figure, "bound": _bound, "sections": _sections}
    pages.filters |= {"budget": budget_text, "text": value_text, "name": name_of, "query": urlencode}
    pages.filters |= {"guarantees": guarantee_groups, "tag_filter": _tag_filter, "share": _share}
    pages.filters |= {"score": score_of, "value": _value, "deviation": _deviation, "noise": noise_text}
    pages.filters |= {"heading": heading, "headings": headings, "baseline_words": baseline_words}
    pages.filters |= {"series": series_of, "positive_class": positive_class, "level": level_text}
    pages.filters |= {"ranks": ranks_by_level}
    pages.globals |= {"GUARANTEES": GUARANTEES, "STRONGER": STRONGER}
    pages.globals |= {"VERSION": steadyfit.__version__}
    return pages


def _percent(fraction: float | None) -> str:
    return _UNKNOWN if fraction is None else f"{fraction:.2%}"


def _value(value: float | None, metric: Metric) -> str:
    """A metric's value as people read it."""
    return _UNKNOWN if value is None else metric.text(value)


def _deviation(std: float, metric: Metric) -> str:
    """A metric's standard deviation, in points if the metric is a percentage."""
    return f"{100 * std:.2f}" if metric.is_percentage else metric.text(float(f"{std:.2g}"))


def _figure(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:.4g}"


def _share(percentage: float) -> str:
    """A percentage with enough digits for a deviation, which may be a millionth of a percent."""
    return f"{percentage:.2f}%" if 1 <= percentage < 1e4 else f"{percentage:.3g}%"


def _bound(bound: float | None) -> str:
    """A bound on guessing as a percentage, or `none` if it rules nothing out."""
    return "none" if bound is None or bound == 1 else bound_percent(bound)


def _tag_filter(tag: str) -> str:
    """The filter that finds a tag, quoted so that a tag such as `null` stays text."""
    return f"tags={json.dumps(tag, ensure_ascii=False)}"


def _sections(spec: Spec) -> dict[str, dict[str, object]]:
    """The spec's fields, under the first word of their paths."""
    sections: dict[str, dict[str, object]] = {}
    for path, value in flat_fields(spec).items():
        section, _, rest = path.partition(".")
        sections.setdefault(section if rest else "general", {})[rest or path] = value
    return sections
