"""The `auto` recipe through the estimators, beside scikit-learn's models without privacy; and its growth with the rows.

Usage: auto.py [NAME ...], for the data sets whose names start so, or `growth`; or else all. Reads STEADYFIT_DATA_DIR.
Adult and CIFAR-10 have their own test rows, and elsewhere every fifth row is held out. Nothing is tuned. A private
figure is the mean and standard deviation of five fits with secret noise, at δ = 1e-5.
"""

import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from processes import peak_memory
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from steadyfit import PrivateClassifier, PrivateRegressor
from steadyfit.base.folders import Folders

FITS, EPSILONS = 5, (1.0, 0.25)
SCORERS = {"AUC": "roc_auc", "log loss": "neg_log_loss", "accuracy": "accuracy", "R²": "r2"}
# The columns of SUPPORT2 that tell the outcome.
OUTCOMES = "sno death slos d.time sfdm2 surv2m surv6m prg2m prg6m dnr dnrday charges totcst totmcst avtisst"


@dataclass(frozen=True)
class Split:
    """Training and test rows, as data frames or as arrays."""

    x: Any
    y: Any
    test_x: Any
    test_y: Any

    def first(self, rows: int) -> "Split":
        return replace(self, x=self.x[:rows], y=self.y[:rows])


def data_file(name: str) -> Path:
    folder = Folders().data_dir
    if folder is None or not (folder / name).exists():
        raise SystemExit(f"Put {name} in STEADYFIT_DATA_DIR.")
    return folder / name


def adult() -> Split:
    train, test = (pd.read_csv(data_file(f"adult-{part}.csv")) for part in ("train", "test"))
    return Split(train.drop(columns="income"), train.income, test.drop(columns="income"), test.income)


def table(name: str, label: str, separator: str = ",", dropped: str = "") -> Split:
    x = pd.read_csv(data_file(name), sep=separator).drop(columns=dropped.split())
    y, is_test = x.pop(label), np.arange(len(x)) % 5 == 4
    return Split(x[~is_test], y[~is_test], x[is_test], y[is_test])


def features() -> Split:
    with np.load(data_file("cifar10-imagenet-features.npz")) as arrays:
        return Split(*(arrays[name] for name in ("x_train", "y_train", "x_test", "y_test")))


CASES: dict[str, tuple[Callable[[], Split], tuple[str, ...]]] = {
    "Adult": (adult, ("AUC", "log loss", "accuracy")),
    "Adult, first rows": (lambda: adult().first(1500), ("AUC",)),
    "support2": (lambda: table("support2.csv", "hospdead", dropped=OUTCOMES), ("AUC",)),
    "bank": (lambda: table("bank.csv", "y", ";"), ("AUC",)),
    "red wine": (lambda: table("winequality-red.csv", "quality", ";"), ("accuracy",)),
    "housing": (lambda: table("housing.csv", "median_house_value"), ("R²",)),
    "ImageNet features, first rows": (lambda: features().first(1500), ("accuracy",)),
    "ImageNet features": (features, ("accuracy",)),
}


def peers(split: Split, is_regression: bool) -> list[Any]:
    """Return the linear model and the boosted trees. Trees on 512 features take too long, and are None."""
    linear = Ridge() if is_regression else LogisticRegression(max_iter=1000)
    if isinstance(split.x, np.ndarray):
        return [make_pipeline(StandardScaler(), linear), None]

    def encoding(numbers: Any) -> Any:
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        return make_column_transformer((numbers, make_column_selector(dtype_include="number")), remainder=one_hot)

    boosted = (HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier)(random_state=0)
    scaled = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    return [make_pipeline(encoding(scaled), linear), make_pipeline(encoding("passthrough"), boosted)]


def measure(model: Any, split: Split, measures: tuple[str, ...]) -> list[float]:
    """Fit the model, and return each measure on the test rows and then the seconds that the fit took."""
    start = time.perf_counter()
    model.fit(split.x, split.y)
    seconds = time.perf_counter() - start
    scores = {name: get_scorer(SCORERS[name])(model, split.test_x, split.test_y) for name in measures}
    return [*(-score if name == "log loss" else score for name, score in scores.items()), seconds]


def print_case(name: str, split: Split, measures: tuple[str, ...]) -> None:
    is_regression = "R²" in measures
    private = PrivateRegressor if is_regression else PrivateClassifier
    plain = [None if model is None else measure(model, split, measures) for model in peers(split, is_regression)]
    fits = [np.array([measure(private(epsilon), split, measures) for _ in range(FITS)]) for epsilon in EPSILONS]
    for at, title in enumerate([*measures, "seconds a fit"]):
        cells = [name, f"{len(split.y):,}"] if at == 0 else ["", ""]
        cells += [title, *(f"{each[at]:.3f}" if each else "" for each in plain)]
        cells += [f"{each[:, at].mean():.3f} ± {each[:, at].std(ddof=1):.3f}" for each in fits]
        print("|", " | ".join(cells), "|", flush=True)


def cost(times: int) -> tuple[int, float, int]:
    """Return the rows of that many copies of Adult, the median seconds of a fit, and the bytes that the first adds."""
    split = adult()
    x, y = (pd.concat([part] * times, ignore_index=True) for part in (split.x, split.y))
    PrivateClassifier().fit(x[:100], y[:100])  # loads what is imported on first use
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, copies = psutil.Process().memory_info().rss, replace(split, x=x, y=y)
    seconds = measure(PrivateClassifier(), copies, ())
    added = peak_memory() - before
    seconds += [measure(PrivateClassifier(), copies, ())[0] for _ in range(FITS - 1)]
    return len(y), float(np.median(seconds)), added


def print_growth() -> None:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, ignore_small_data_warnings, max_tasks_per_child=1) as pool:
        base, tenfold = (pool.submit(cost, times).result() for times in (1, 10))
    print("\n| rows | seconds a fit | memory that a fit adds |\n|---|---|---|")
    for rows, seconds, added in (base, tenfold):
        print(f"| {rows:,} | {seconds:.2f} | {added / 1e6:.0f} MB |")
    print("|", " | ".join(f"× {more / less:.1f}" for less, more in zip(base, tenfold, strict=True)), "|")


def ignore_small_data_warnings() -> None:
    warnings.filterwarnings("ignore", ".*too few rows|Fewer than 10 rows")


def main(*names: str) -> None:
    ignore_small_data_warnings()
    if unknown := [name for name in names if not any(known.startswith(name) for known in [*CASES, "growth"])]:
        raise SystemExit(f"There is no {unknown[0]!r}. Choose among: {'; '.join(CASES)}; growth.")
    if cases := {name: case for name, case in CASES.items() if name.startswith(names or "")}:
        titles = ["data", "rows", "measure", "linear, not private", "boosted, not private"]
        print("|", " | ".join([*titles, *(f"ε = {epsilon:g}" for epsilon in EPSILONS)]), "|")
        print("|---" * (len(titles) + len(EPSILONS)) + "|")
    for name, (load, measures) in cases.items():
        print_case(name, load(), measures)
    if "growth".startswith(names or ""):
        print_growth()


if __name__ == "__main__":
    main(*sys.argv[1:])
