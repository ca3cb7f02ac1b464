"""A sweep whose best recipe at a loose budget is its worst at a tight one."""

from tests.support.data import digits

LOOSE, TIGHT = 4.0, 1 / 1024


def reversing_sweep():
    privacy = [{"budget": budget, "draws": 8} for budget in (LOOSE, TIGHT)]
    base = digits(data={"dataset": "digits", "validation_size": 200}, privacy=privacy)
    return {"base": base, "grid": {"training.epochs": [4, 16, 64]}}
