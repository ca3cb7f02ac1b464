"""What the templates of the pages and of the model card have in common."""

import re
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from steadyfit.base.messages import epsilon_text


def environment(package: str) -> Environment:
    """Return a new environment for a package's templates. Every value is escaped, so users' text stays text."""
    loader = PackageLoader(package)
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"prose": _prose, "epsilon": epsilon_text, "utc": _utc}
    return pages


def _prose(text: str) -> Markup:
    """Escape one of the service's own sentences, and set the names that it puts in backquotes as code."""
    return Markup(re.sub(r"`([\w.]+)`", r"<code>\1</code>", str(escape(text))))


def _utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
