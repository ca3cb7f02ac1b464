"""The parts that a column of dates stands for. Releases carry these, so none may ever change its meaning.

With s the seconds since 1970 began in UTC, and d = floor(s / 86400):

- the `trend` is the number s / 86400 − `TREND_START`, the days since 2020 began;
- the `month`, the `weekday` and the `hour` are categories. Their places in `CYCLES` are the month of day d less 1,
  (d + 3) mod 7, and floor(s / 3600) mod 24.

A missing date is missing in every part.
"""

from typing import Literal

Cycle = Literal["month", "weekday", "hour"]
DatePart = Literal["trend", Cycle]
DateOrder = Literal["dmy", "mdy", "ymd"]

TREND_START = 18_262
CYCLES: dict[Cycle, tuple[str, ...]] = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(map(str, range(24))),
}
