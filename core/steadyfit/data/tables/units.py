"""Part a number from its unit: a currency, a per cent sign, or that of a duration.

Released models do this too, so a cell that has a value may never get another.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Array, Mask
from steadyfit.data.tables.cells import Cells, is_number
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.value_pool import ValuePool
from steadyfit.spec.columns import SECONDS
from steadyfit.spec.tables import Mark

_CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|CZK|BRL|kr\.?|zł|Kč"
_AMOUNT = re.compile(
    rf"(?P<start>[-+(]?) ?(?P<before>{_CURRENCY}|%|) ?(?P<sign>[-+(]?)"
    rf"(?P<digits>[0-9.,'’ ]{{1,40}}?|-) ?(?P<after>{_CURRENCY}|%|)(?P<end>\)?)"
)
# As pandas and Python write them. Without the days, it may as well be a time of day.
_DURATION = r"^(?:(-?[0-9]{1,9}) days?,?(?: \+?|$))?(?:([0-9]{1,9}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]{1,9})?))?$"
_MAY_HAVE_A_UNIT = rf"{_CURRENCY}|%|^-?\d+ day|^\d+:\d\d:\d\d"
_CLOCK = "clock"
# If nearly all are under six hours, they are lengths of time and not times of day.
_BRIEF = r"^0?[0-5]:[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?$"
_FEW_VALUES = 10
# Money is not written with three decimals after a comma where these signs come first.
_WITH_THOUSANDS = re.compile(r"(US\$|[$£¥₹])[1-9][0-9]{0,2},[0-9]{3}")


@dataclass(frozen=True)
class Amounts:
    """A column's distinct values, each as its bare number and its unit. A value with no unit is left as it is."""

    bare: Cells
    units: Array
    """For each value its unit, or the empty text."""
    has_units: bool
    """Whether any value has a unit."""

    @property
    def are_clocks(self) -> Mask:
        """A mask of the values such as 5:30:00, which are numbers only among durations."""
        return np.asarray(self.units == _CLOCK)

    @property
    def are_money(self) -> Mask:
        """A mask of the values that have a currency."""
        if not self.has_units:
            return np.zeros(len(self.units), bool)
        return ~np.isin(self.units, ["", "%", SECONDS, _CLOCK])

    @property
    def may_have_thousands(self) -> Mask:
        """A mask of the values whose one mark is no sign of decimals: a comma, or any in money, as in 7.670 €."""
        return self.bare.shaped(",") | self.are_money


def amounts_of(cells: Cells, decimal: Mark | None = None) -> Amounts:
    """Return the values parted from their units. `decimal` is the column's mark, if it is known."""
    if (key := f"amounts, {decimal == ','}") not in cells.parsed:
        units, bare = cells.pool.once("no units", _no_units)[cells.span], cells
        if np.count_nonzero(likely := cells.shaped(_MAY_HAVE_A_UNIT)):
            units = units.copy()
            parted = [_split(text, decimal) for text in cells.values.filter(likely).to_pylist()]
            texts, units[likely] = zip(*parted, strict=True)
            values = pc.replace_with_mask(cells.values, pa.array(likely), pa.array(texts, pa.large_string()))
            bare = Cells(values, cells.codes)
        cells.parsed[key] = Amounts(bare, units, bare is not cells and any(units))
    found: Amounts = cells.parsed[key]
    return found


def _no_units(pool: ValuePool) -> Array:
    return np.broadcast_to(np.array("", object), len(pool.values))


def is_amount(text: str) -> bool:
    """Tell whether the text is a number, with or without a unit."""
    return is_number(text) or _split(text, None)[1] not in ("", _CLOCK)


def shown_unit(table: Table, column: int, least_rows: int = 1) -> str | None:
    """Return the commonest unit in a column that is read as numbers, if at least `least_rows` have it.

    A unit that changes what a bare number means must also be commoner than those.
    """
    if column in table.ticks_per_second:
        return SECONDS
    cells = table.columns[column]
    if not (amounts := amounts_of(cells)).has_units:
        return None
    counts = cells.counts()
    units = np.where(amounts.are_clocks, SECONDS, amounts.units)
    rows = {unit: counts[units == unit].sum() for unit in sorted(set(units) - {""})}
    unit: str | None = max(rows, key=lambda unit: rows[unit], default=None)
    bare = counts[cells.numeric & cells.matching("[1-9]")].sum() if unit in ("%", SECONDS) else 0
    return unit if unit and rows[unit] >= max(least_rows, bare + 1) else None


def likely_numbers(table: Table, column: int, present: Mask, least_rows: int = 1) -> Mask:
    """Return a mask of the values that speak for a column of numbers. A few prices, as of three plans, do not."""
    cells = table.columns[column]
    if not (amounts := amounts_of(cells)).has_units:
        return cells.numeric
    counts = cells.counts()
    are_brief = counts[cells.matching(_BRIEF)].sum() >= max(0.9 * counts[amounts.are_clocks].sum(), least_rows)
    has_days = counts[cells.matching(r"^-?\d+ days?,? .*:")].sum() >= least_rows
    if not (present.sum() > _FEW_VALUES or has_days or are_brief):
        return cells.numeric
    are_durations = are_brief or counts[amounts.units == SECONDS].sum() >= least_rows
    return are_numbers(cells, shown_unit(table, column, least_rows) if are_durations else None)


def are_numbers(cells: Cells, unit: str | None) -> Mask:
    """Return a mask of the distinct values that are numbers in a column with this unit."""
    amounts = amounts_of(cells)
    return (
        amounts.bare.numeric if unit == SECONDS or not amounts.has_units else amounts.bare.numeric & ~amounts.are_clocks
    )


def check_units(table: Table, column: int, present: Mask, unit: str | None) -> None:
    """Raise `DataError` if a value has another unit than its column. A bare number is in the column's unit."""
    cells = table.columns[column]
    if not amounts_of(cells).has_units and column not in table.ticks_per_second:
        return
    units = amounts_of(cells).units
    if column in table.ticks_per_second:
        units = np.full(len(units), SECONDS, object)
    elif unit == SECONDS and (present & (units == SECONDS)).any():
        bare = present & cells.numeric & cells.matching("[1-9]")
        table.refuse(column, bare, "has no unit, among durations that have one. Write them all alike.")
    others = present & (units != "") & (units != unit) & (units != _CLOCK)
    if unit is None:  # the sign of a single currency does not change what the numbers mean
        currencies = [each for each in dict.fromkeys(units[others]) if each not in ("%", SECONDS)]
        others &= units != (currencies or [""])[0]
    if others.any():
        own, usual = (f"in {each}" if each else "bare numbers" for each in (units[others][0], unit))
        table.refuse(column, others, f"is {own}, and the column's values are {usual}. Write them all alike.")


def _split(text: str, decimal: Mark | None) -> tuple[str, str]:
    """Return a text's bare number and its unit; or the text itself, and no unit."""
    if text and (duration := re.match(_DURATION, text)):
        days, hours, minutes, seconds = map(float, duration.groups("0"))
        unit = _CLOCK if duration[1] is None and hours <= 24 else SECONDS
        return f"{86_400 * days + 3600 * hours + 60 * minutes + seconds:.9f}", unit
    found = _AMOUNT.fullmatch(text)
    if not found or bool(found["before"]) == bool(found["after"]):
        return text, ""
    sign, unit = found["start"] + found["sign"] + found["end"], found["before"] or found["after"]
    digits = "0" if found["digits"] == "-" else found["digits"]  # as a spreadsheet's accounting format writes it
    if sign not in ("", "+", "-", "()") or not is_number(digits):
        return text, ""
    if decimal != "," and _WITH_THOUSANDS.fullmatch(found["before"] + digits):
        digits += ".00"
    return "-" * (sign in ("-", "()")) + digits, unit
