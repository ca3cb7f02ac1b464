"""The default spec on two real tables, beside scikit-learn and the majority class, all on the same splits.

Needs bank.csv and winequality-red.csv in STEADYFIT_DATA_DIR. Nothing is tuned.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import steadyfit
from steadyfit.base.folders import Folders
from steadyfit.data.reading import read_files
from steadyfit.spec.tables import TableOptions

LABELS = {"bank.csv": "y", "winequality-red.csv": "quality"}
SHUFFLES = 10


def measure(path: Path, label: str) -> list[float]:
    """Return the accuracy of the majority class, of scikit-learn, and of ours without and with noise."""
    with path.open("rb") as file:
        dataset = read_files({"file": file}, TableOptions(label=label))
    frame = pd.read_csv(path, sep=";")
    is_training = np.isin(frame.index, np.asarray(dataset.source_rows))
    x, y = frame.drop(columns=label), frame[label]
    encoding = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    peer = make_pipeline(encoding, LogisticRegression(max_iter=1000)).fit(x[is_training], y[is_training])
    ours = steadyfit.run({"data": {"dataset": path, "read": {"label": label}}})
    clean, noised = ours.summary.accuracy, ours.privatizations[0].accuracy
    assert clean is not None
    assert noised is not None
    majority = (y[~is_training] == y[is_training].mode()[0]).mean()
    return [majority, peer.score(x[~is_training], y[~is_training]), clean, noised]


def over_shuffles(path: Path, label: str) -> list[list[float]]:
    """Return what `measure` does for each shuffle of the rows, whose order decides the split."""
    frame, figures = pd.read_csv(path, sep=";"), []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(SHUFFLES):
            frame.sample(frac=1, random_state=seed).to_csv(Path(scratch) / path.name, sep=";", index=False)
            figures.append(measure(Path(scratch) / path.name, label))
    return figures


def main() -> None:
    folder = Folders().data_dir
    if folder is None or not all((folder / name).exists() for name in LABELS):
        raise SystemExit(f"Put {' and '.join(LABELS)} in STEADYFIT_DATA_DIR.")
    print("| table | split | majority class | scikit-learn | steadyfit | with noise |\n|---|---|---|---|---|---|")
    for name, label in LABELS.items():
        print(f"| `{name}` | of the file | {' | '.join(f'{each:.1%}' for each in measure(folder / name, label))} |")
        columns = 100 * np.transpose(over_shuffles(folder / name, label))
        print(f"| | {SHUFFLES} others | {' | '.join(f'{each.mean():.1f}% ± {each.std():.1f}' for each in columns)} |")


if __name__ == "__main__":
    main()
