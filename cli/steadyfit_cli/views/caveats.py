"""What a privatized accuracy does not promise, in brief. No table shows one without this or the whole guarantee."""

from collections.abc import Collection, Sequence

from steadyfit.client.answers import Answer
from steadyfit.guarantees.catalog import GUARANTEES
from steadyfit_cli.terminal import say
from steadyfit_cli.wording import nats, proved

_OF_RESTARTS = "With restarts the budget is a sum over rounds, which bounds nothing."
_WHERE_THE_REST_IS = "`steadyfit show ID` gives the guarantee and all that it leaves out."


def protection(entry: Answer) -> str:
    """What an entry protects and its ε and δ or its budget, for a table's cell."""
    size = proved(entry)
    return f"{entry.protects} {size.replace(' = ', '=') if size else nats(entry.budget)}"


def are_alike(entries: Sequence[Answer]) -> bool:
    """Whether all have one protection. The caveats then name it, and a table needs no column for it."""
    return len(set(map(protection, entries))) == 1


def print_caveats(entries: Sequence[Answer], *, has_restarts: bool = False) -> None:
    """Print the caveats of a table's entries, each of which has `protects` and `budget`."""
    if not entries:
        return
    first = entries[0]
    size = proved(first) or f"a budget of {nats(first.budget)} nats"
    alike = [f"The noise is for `{first.protects}`, at {size}."] * are_alike(entries)
    print()
    say(" ".join([*alike, *caveats_of({entry.protects for entry in entries}, has_restarts), _WHERE_THE_REST_IS]))


def caveats_of(protected: Collection[str], has_restarts: bool) -> list[str]:
    """The sentences that must go with results for these values of `protects`."""
    kinds = [kind for name, kind in GUARANTEES.items() if name in protected]
    weaker = [kind.caveat for kind in kinds if not kind.is_differential_privacy]
    stronger = [kind.caveat for kind in kinds if kind.is_differential_privacy]
    verdict = ["The others are not differential privacy." if stronger else "This is not differential privacy."] * bool(
        weaker
    )
    return [*weaker, *[_OF_RESTARTS] * has_restarts, *stronger, *verdict]
