"""What a privatized accuracy does not promise, in brief. No table shows one without this or the whole guarantee."""

from collections.abc import Sequence

from steadyfit.client.answers import Answer
from steadyfit_cli.terminal import say
from steadyfit_cli.wording import nats

_CAVEATS = {
    "record": "`record` is an estimate for the average record of a known pool, and bounds no single record.",
    "subset": "`subset` is an estimate, and treats the pool as known.",
    "replica": "`replica` hides only which replica is released, and protects no record.",
}
_OF_RESTARTS = "With restarts the budget is a sum over rounds, which bounds nothing."
_OF_ALL = "This is not differential privacy. `steadyfit show ID` gives the guarantee and all that it leaves out."


def protection(entry: Answer) -> str:
    return f"{entry.protects} {nats(entry.budget)}"


def are_alike(entries: Sequence[Answer]) -> bool:
    """If so, the caveats say what they protect, and a table needs no column for that."""
    return len(set(map(protection, entries))) == 1


def print_caveats(entries: Sequence[Answer], *, has_restarts: bool = False) -> None:
    """Each entry has `protects` and `budget`."""
    if not entries:
        return
    kinds, first = {entry.protects for entry in entries}, entries[0]
    alike = [f"The noise is for `{first.protects}`, at a budget of {nats(first.budget)} nats."] * are_alike(entries)
    caveats = [caveat for kind, caveat in _CAVEATS.items() if kind in kinds]
    print()
    say(" ".join([*alike, *caveats, *[_OF_RESTARTS] * has_restarts, _OF_ALL]))
