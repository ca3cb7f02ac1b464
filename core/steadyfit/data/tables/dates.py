"""Read dates and times. Released models do this too, so a cell that has a value may never get another.

No parser that guesses is used: those read 25/03 and 03/25 alike, where a column must keep to one order.
"""

import time
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyfit.base.arrays import Floats, Indices, Mask
from steadyfit.data.tables.cells import NO_NUMBER, Cells, tidy
from steadyfit.data.tables.table import Table
from steadyfit.data.tables.typed import FrameColumns
from steadyfit.spec.dates import CYCLES, TREND_START, Cycle, DateOrder, DatePart

_HOUR, _DAY = 3_600_000, 86_400_000
_FIRST_SHORT_YEAR = 1950
_MONTHS = [name.lower() for name in CYCLES["month"]]
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_YEAR, _NTH = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,3})\d*)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_AT = rf"(?:(?:t|,? |,? at |:){_CLOCK})?"
_PLAIN_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_NTH}",
    rf"{_NTH}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
    rf"{_MONTH}[-/ ]{_NTH},?[-/ ]{_YEAR}",
)
_DAYS_BY_ORDER: dict[DateOrder, str] = {
    "dmy": rf"(?P<day>\d\d?)(?:[-/]|\. ?)(?P<month>\d\d?)(?:[-/]|\. ?){_YEAR}",
    "mdy": rf"(?P<month>\d\d?)(?:[-/]|\. ?)(?P<day>\d\d?)(?:[-/]|\. ?){_YEAR}",
    "ymd": r"(?P<year>\d\d)[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
}
# A quick test that most text fails.
_MAY_BE_A_DATE = rf"(?i)\d:\d\d|\d[-/.] ?\d\d?[-/.] ?\d|\d.*(?:{'|'.join(_MONTHS)})|(?:{'|'.join(_MONTHS)}).*\d"
_VERSION = r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$"
_TO_DECLARE = 'give the column an `order` of "dmy", "mdy" or "ymd" in the upload\'s `columns`'


@dataclass(frozen=True)
class _Readings:
    """What each distinct value may stand for, in milliseconds since 1970 began in UTC, or NaN."""

    plain: Floats
    """Of a date that has only one reading."""
    by_order: dict[DateOrder, Floats]
    """Of one such as 01/02/2024."""
    clock: Floats
    """Of a time without a date, which is put on the first day."""


def are_dates(cells: Cells) -> Mask:
    """Return a mask of the distinct values that look like dates, in whichever order, or like times of day."""
    likely = cells.shaped(_MAY_BE_A_DATE) & ~cells.shaped(_VERSION)
    if np.count_nonzero(likely):
        found = _readings(cells)
        likely &= ~np.isnan([found.plain, found.clock, *found.by_order.values()]).all(axis=0)
    return likely


def shown_order(cells: Cells, least_rows: int = 1) -> DateOrder | None:
    """Return the order that fits most rows, if for each other order at least `least_rows` fit it and not that."""
    fits = {order: ~np.isnan(times) for order, times in _readings(cells).by_order.items()}
    fits["ymd"] &= _may_start_with_year(cells)
    counts = cells.counts()
    best = max(fits, key=lambda order: counts[fits[order]].sum())
    is_shown = all(counts[fits[best] & ~fits[other]].sum() >= least_rows for other in fits if other != best)
    return best if is_shown else None


def _may_start_with_year(cells: Cells) -> Mask:
    """Return a mask of the values whose first two digits may be the year.

    Without hyphens the year comes last, unless the column's last numbers vary as days do, and its first less.
    """
    if "year first" not in cells.parsed:
        short = cells.values.filter(~np.isnan(_readings(cells).by_order["ymd"]))
        ends = pc.extract_regex(short, r"(?P<first>\d\d)[-/.]\d\d?[-/.](?P<last>\d\d?)")
        first, last = (len(pc.unique(ends.field(name))) for name in ("first", "last"))
        ends_in_days = last > max(1.5 * first, 12) and 10 * len(short) >= 9 * are_dates(cells).sum()
        cells.parsed["year first"] = cells.matching(r"^\d\d[-/.]" if ends_in_days else r"^\d\d-")
    found: Mask = cells.parsed["year first"]
    return found


def doubt_of_century(table: Table, column: int, days: Floats) -> str | None:
    """Return a warning if a year of two digits put any of the `days` [rows], from `read_trend`, in the future."""
    future = np.flatnonzero(days + TREND_START > time.time() * 1000 / _DAY + 1)
    if not len(future) or has_typed_times(table, column):
        return None
    cells = table.columns[column]
    if not (short := (cells.counts(future) > 0) & ~cells.matching(r"\d{4}")).any():
        return None
    return f"{table.place(column, short)} was read as a future date. If it is a past one, give its year four digits."


def find_parts(table: Table, column: int, missing: tuple[str, ...], order: DateOrder | None) -> tuple[DatePart, ...]:
    """Return the parts of a column: the hour alone if most rows have no day, and no hour if most are at midnight."""
    if _typed_times(table, column, missing) is None:
        cells = table.columns[column]
        counts = cells.counts() * ~missing_dates(cells, missing)
        if 2 * counts[~np.isnan(_readings(cells).clock)].sum() > counts.sum():
            return ("hour",)
    times = _read_times(table, column, missing, order, needs_day=True)
    has_hours = 2 * np.count_nonzero(times % _DAY > 0) > np.count_nonzero(~np.isnan(times))
    return ("trend", "month", "weekday", "hour") if has_hours else ("trend", "month", "weekday")


def missing_dates(cells: Cells, missing: tuple[str, ...]) -> Mask:
    """Return a mask of the distinct values that mean "missing" among dates: the usual marks, and those declared."""
    zeros = ["0000-00-00", "0000-00-00 00:00:00"] if np.count_nonzero(cells.shaped(r"^\d{4}-")) else []
    return cells.among_words((*NO_NUMBER, "NaT"), [*zeros, *map(tidy, missing)])


def read_trend(table: Table, column: int, missing: tuple[str, ...], order: DateOrder | None) -> Floats:
    """Return each row's days since 2020 began [rows], or NaN. Raises `DataError`."""
    return _read_times(table, column, missing, order, needs_day=True) / _DAY - TREND_START


def read_cycle(table: Table, column: int, missing: tuple[str, ...], order: DateOrder | None, cycle: Cycle) -> Cells:
    """Return each row's month, weekday or hour as its category, or as an empty cell. Raises `DataError`."""
    times, names = _read_times(table, column, missing, order, needs_day=cycle != "hour"), CYCLES[cycle]
    moments = np.nan_to_num(times).astype(np.int64)
    steps = {
        "month": moments.astype("datetime64[ms]").astype("datetime64[M]").astype(np.int64),
        "weekday": moments // _DAY + 3,
        "hour": moments // _HOUR,
    }
    codes = np.where(np.isnan(times), len(names), steps[cycle] % len(names))
    return Cells(pa.array([*names, ""], pa.large_string()), codes)


def _read_times(
    table: Table, column: int, missing: tuple[str, ...], order: DateOrder | None, *, needs_day: bool
) -> Floats:
    """Return each row's milliseconds since 1970 began [rows], or NaN. A time without a zone is taken for UTC."""
    if (typed := _typed_times(table, column, missing)) is not None:
        return typed
    cells = table.columns[column]
    found, absent = _readings(cells), missing_dates(cells, missing)
    if order:
        ordered = found.by_order[order]
    else:
        options = [
            found.by_order["dmy"],
            np.where(cells.matching(r"^\d\d?\."), np.nan, found.by_order["mdy"]),  # with points, the day comes first
            np.where(_may_start_with_year(cells), found.by_order["ymd"], np.nan),
        ]
        ordered = np.fmin.reduce(options)
        table.refuse(
            column,
            (ordered < np.fmax.reduce(options)) & ~absent,
            "can be read in two ways, and too few other rows show which number is the day and which the month. Write "
            f"dates as in 2024-03-31, or {_TO_DECLARE}.",
        )
    times = np.fmin.reduce([found.plain, ordered, *([] if needs_day else [found.clock])])
    example = {"dmy": "31/03/2024 or ", "mdy": "03/31/2024 or ", "ymd": "24-03-31 or ", None: ""}[order]
    table.refuse(
        column,
        np.isnan(times) & ~absent,
        f"is not a date{'' if needs_day else ' or a time'}. Write it as in {example}2024-03-31, with or without a time "
        "such as 14:30; or in the upload's `columns` list it under `missing`, or make the column `ignored`.",
    )
    values: Floats = np.where(absent, np.nan, times)[cells.codes]
    return values


def has_typed_times(table: Table, column: int) -> bool:
    """Tell whether the column is a data frame's whose type is one of times, and so need not be written as text."""
    return _typed_times(table, column, ()) is not None


def _typed_times(table: Table, column: int, missing: tuple[str, ...]) -> Floats | None:
    """Return a frame's times as their text would give them, or None if the text must be read."""
    return table.columns.times(column) if isinstance(table.columns, FrameColumns) and not missing else None


def _readings(cells: Cells) -> _Readings:
    if "dates" not in cells.parsed:
        cells.parsed["dates"] = _Readings(
            np.fmin.reduce([_parse(cells, f"{_WEEKDAY}{day}{_AT}") for day in _PLAIN_DAYS]),
            {order: _parse(cells, f"{_WEEKDAY}{day}{_AT}") for order, day in _DAYS_BY_ORDER.items()},
            _parse(cells, _CLOCK),
        )
    found: _Readings = cells.parsed["dates"]
    return found


def _parse(cells: Cells, pattern: str) -> Floats:
    """Return the time of each distinct value that has this form, and that the calendar and the clock have; or NaN."""
    times, fits = np.full(len(cells.values), np.nan), cells.matching(f"(?i)^{pattern}$")
    if fits.any():
        found = pc.extract_regex(pc.ascii_lower(cells.values.filter(fits)), f"(?i)^{pattern}$")
        times[fits] = _clock(found) + (_days(found) * _DAY if "<day>" in pattern else 0)
    return times


def _days(found: pa.StructArray) -> Floats:
    """Return the days since 1970 began, or NaN."""
    year, day, month = _whole(found.field("year")), _whole(found.field("day")), found.field("month")
    is_short = pc.utf8_length(found.field("year")).to_numpy() == 2
    year = np.where(is_short, _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100, year)
    by_name = pc.index_in(month, pa.array(_MONTHS, month.type))
    month = _whole(month) if by_name.null_count else by_name.to_numpy() + 1
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    first, following = ((months + more).astype("datetime64[D]").astype(np.int64) for more in (0, 1))
    return np.where((month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first), first + day - 1, np.nan)


def _clock(found: pa.StructArray) -> Floats:
    """Return the milliseconds since the written day began in UTC, or NaN."""
    hour, minute, second, zone_hours, zone_minutes = (
        _whole(found.field(name)) for name in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    half, sign = (found.field(name).to_numpy(zero_copy_only=False) for name in ("half", "sign"))
    is_valid = (hour <= np.where(half == "", 23, 12)) & (minute < 60) & (second <= 60) & (zone_hours < 24)
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    minutes = 60 * hour + minute - np.where(sign == "-", -1, 1) * (60 * zone_hours + zone_minutes)
    fraction = _whole(pc.utf8_rpad(found.field("fraction"), 3, "0"))
    return np.where(is_valid, 60_000 * minutes + 1000 * second + fraction, np.nan)


def _whole(digits: pa.Array) -> Indices:
    """Return the numbers that the digits spell, with 0 where there are none."""
    numbers: Indices = pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()
    return numbers
