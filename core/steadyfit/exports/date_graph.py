"""The month, weekday and hour of dates in an ONNX graph, as `spec/dates.py` defines them."""

import numpy as np

from steadyfit.exports.graph import Graph, Value
from steadyfit.spec.dates import CYCLES, Cycle

_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1_461


def place_in_cycle(graph: Graph, seconds: Value, cycle: Cycle) -> Value:
    """Return the int64 index into `CYCLES[cycle]` of each of the seconds since 1970 began."""
    steps = graph.cast(graph.op("Floor", graph.op("Div", seconds, 3_600.0 if cycle == "hour" else 86_400.0)), np.int64)
    if cycle == "weekday":
        steps = graph.op("Add", steps, 3)  # 1970 began on a Thursday
    elif cycle == "month":
        steps = graph.op("Add", _months_since_march(graph, steps), 2)
    return graph.op("Mod", steps, len(CYCLES[cycle]))


def _months_since_march(graph: Graph, days: Value) -> Value:
    """Return 0 to 11 for the days since 1970 began. Years are counted from March, so that a leap day comes last."""
    day = graph.op("Add", days, _DAYS_FROM_MARCH_OF_YEAR_0)
    for period in (_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS):  # gives the day of the century, and then that of the year
        day = graph.op("Div", graph.op("Mod", graph.op("Add", graph.op("Mul", day, 4), 3), period), 4)
    return graph.op("Div", graph.op("Add", graph.op("Mul", day, 5), 2), 153)  # from March, five months have 153 days
