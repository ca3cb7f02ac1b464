"""The default spec's AUC or R² on real tables, beside scikit-learn's linear model and the baseline, on the same rows.

Needs support2.csv, bank.csv and housing.csv in STEADYFIT_DATA_DIR. Nothing is tuned.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import steadyfit
from steadyfit.base.folders import Folders
from steadyfit.data.reading import read_files
from steadyfit.spec.tables import TableOptions

# These columns of support2.csv are known only afterwards, or are others' forecasts of the outcome.
_TELL_THE_OUTCOME = (
    *("sno", "death", "slos", "d.time", "sfdm2", "surv2m", "surv6m", "prg2m", "prg6m"),
    *("dnr", "dnrday", "charges", "totcst", "totmcst", "avtisst"),
)
READINGS: dict[str, dict[str, Any]] = {
    "support2.csv": {"label": "hospdead", "columns": dict.fromkeys(_TELL_THE_OUTCOME, "ignored")},
    "bank.csv": {"label": "y"},
    "housing.csv": {"label": "median_house_value", "task": "regression"},
}


def peer_score(path: Path) -> float:
    """Return scikit-learn's test AUC or R², after training on all of the rows that steadyfit does not hold out."""
    reading = READINGS[path.name]
    with path.open("rb") as file:
        dataset = read_files({"file": file}, TableOptions.model_validate(reading))
    frame = pd.read_csv(path, sep=None, engine="python")
    is_training = np.isin(np.arange(len(frame)), np.asarray(dataset.source_rows))
    x, y = frame.drop(columns=[reading["label"], *reading.get("columns", ())]), frame[reading["label"]]
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encoding = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=OneHotEncoder(handle_unknown="ignore")
    )
    model = Ridge() if dataset.info.target else LogisticRegression(max_iter=1000)
    peer = make_pipeline(encoding, model).fit(x[is_training], y[is_training])
    if dataset.info.target:
        return float(r2_score(y[~is_training], peer.predict(x[~is_training])))
    return float(roc_auc_score(y[~is_training], peer.predict_proba(x[~is_training])[:, 1]))


def main() -> None:
    folder = Folders().data_dir
    if folder is None or not all((folder / name).exists() for name in READINGS):
        raise SystemExit(f"Put {', '.join(READINGS)} in STEADYFIT_DATA_DIR.")
    print("| table | metric | baseline | scikit-learn | steadyfit | with noise |\n|---|---|---|---|---|---|")
    for name, reading in READINGS.items():
        ours = steadyfit.run({"data": {"dataset": folder / name, "read": reading}})
        metric = "r2" if "task" in reading else "auc"
        each = ours.baseline_metrics, {metric: peer_score(folder / name)}, ours.summary.metrics
        figures = [f"{metrics[metric]:z.3f}" for metrics in (*each, ours.privatizations[0].metrics) if metrics]
        print(f"| `{name}` | `{metric}` | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
