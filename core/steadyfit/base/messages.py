"""Formatting of names, numbers and users' own text for messages."""

import math
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, Context
from difflib import get_close_matches


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that suggests the choice nearest to `word`, or "" if none is near."""
    nearest = get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def printable(text: str) -> str:
    """Escape the NULs and lone surrogates that a database or a JSON reader would refuse."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def bound_percent(bound: float) -> str:
    """Format a bound as a percentage. It is rounded up, since a bound that is rounded down no longer holds."""
    return f"{math.ceil(bound * 10_000) / 100:.2f}%"


def epsilon_text(epsilon: float) -> str:
    """Format an ε to four significant digits. Like a bound, it is rounded up."""
    return f"{float(Context(prec=4, rounding=ROUND_CEILING).create_decimal(repr(epsilon))):g}"


def epsilon_and_delta(epsilon: float, delta: float) -> str:
    """Format the size of a differentially private guarantee, as in "ε = 1, δ = 1e-05"."""
    return f"ε = {epsilon_text(epsilon)}, δ = {delta:g}"


def gigabytes(count: int) -> str:
    """Format a number of bytes in GB."""
    return f"{count / 1e9:,.2f} GB"


def listed(words: Sequence[str], most: int) -> str:
    """Join the first `most` words with commas, and say how many more there are."""
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def field_names(paths: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """Return a short name for each spec field: its last word, or its whole path if that would mislead or is `taken`."""
    words = [path.rpartition(".")[2] for path in paths]
    vague = {*taken, "kind", "name", *(word for word in words if words.count(word) > 1 or word.isdecimal())}
    namesakes = (".pretrain.", ".restarts.noise.")  # these repeat the fields of `training` and `privacy`
    return [
        path if word in vague or any(section in f".{path}" for section in namesakes) else word
        for path, word in zip(paths, words, strict=True)
    ]


def first_line(error: object) -> str:
    """Return the start of a library's error, with no full stop, to be quoted within a sentence."""
    return str(error).strip().partition("\n")[0][:400].rstrip(". ") or type(error).__name__
