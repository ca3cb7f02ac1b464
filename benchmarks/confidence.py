"""How often noise that is estimated from 16 replicas really keeps the leak within its budget.

The true covariance is taken from 1,024 further replicas. Prints the rows of the table in docs/reference/results.md.
"""

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.base.folders import Folders
from steadyfit.data.local import LocalDatasets
from steadyfit.experiment.preparation import new_trainer, prepare_data
from steadyfit.mechanisms.calibration import CalibrationData
from steadyfit.mechanisms.subset import SubsetMechanism
from steadyfit.spec.files import parse_spec
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.resolve import resolve
from steadyfit.stability.train import train

TRIALS = 300
CASES = {
    "halves of 1,438 rows": (1438, {"kind": "halves"}),
    "halves of 100 rows": (100, {"kind": "halves"}),
    "150 of 300 rows, at random": (300, {"kind": "random", "size": 150}),
    "299 of 300 rows, at random": (300, {"kind": "random", "size": 299}),
}
ENTRIES = [Privacy(protects="subset", budget=1, shape=shape) for shape in ("isotropic", "diagonal")]


def ignore(*_: object) -> None:
    pass


def main() -> None:
    datasets = LocalDatasets(Folders(), ignore)

    def replicas(pool: int, sampling: object, count: int, seed: int) -> Floats:
        fields = {
            "seed": seed,
            "data": {"dataset": "digits", "pool_size": pool},
            "replicas": {"count": count, "sampling": sampling},
            "training": {"measure_every": 50},
        }
        spec = resolve(parse_spec(fields), datasets.info)
        data = prepare_data(spec.data, seed, datasets.load, Folders(), ignore)
        return train(new_trainer(spec, data), ignore).replicas.parameters

    for name, (pool, sampling) in CASES.items():
        truth = replicas(pool, sampling, 1024, seed=0).var(axis=0, ddof=1, dtype=np.float64)
        trials = [replicas(pool, sampling, 16, seed) for seed in range(1, TRIALS + 1)]
        cells = [name]
        for entry in ENTRIES:
            noises = (SubsetMechanism.noise_for(CalibrationData(theta, pool), entry) for theta in trials)
            leaks = np.array([0.5 * (truth / noise.variances).sum() for noise in noises])
            cells.append(f"{(leaks <= 1).mean():.0%} ({leaks.max():.2f})")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
