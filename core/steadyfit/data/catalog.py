"""The built-in data sets, described without loading them or torch."""

from collections.abc import Iterable

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.messages import did_you_mean
from steadyfit.spec.dataset_info import DatasetInfo, Pixels

# The hash of `digits` is that of its arrays. Each CIFAR's is that of its published archive.
BUILTIN = {
    "cifar10": DatasetInfo(
        sha256="6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
        train_rows=50_000,
        test_rows=10_000,
        shape=(3, 32, 32),
        classes=10,
        labels=("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
        pixels=Pixels(max_value=255, mean=(0.4914, 0.4822, 0.4465), std=(0.2470, 0.2435, 0.2616)),
    ),
    "cifar100": DatasetInfo(
        sha256="85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7",
        train_rows=50_000,
        test_rows=10_000,
        shape=(3, 32, 32),
        classes=100,
        pixels=Pixels(max_value=255, mean=(0.5071, 0.4865, 0.4409), std=(0.2673, 0.2564, 0.2762)),
    ),
    "digits": DatasetInfo(
        sha256="dd524dcd7233415236bee77fc475aa923777867568f7e490cda2351ab544255b",
        train_rows=1438,
        test_rows=359,
        shape=(1, 8, 8),
        classes=10,
        labels=tuple("0123456789"),
        pixels=Pixels(max_value=16, mean=(0.3053,), std=(0.3760,)),
    ),
}


def unknown_dataset(name: str, others: Iterable[str], remedy: str) -> SpecError:
    """Return the error for a `data.dataset` that is neither built in nor among `others`."""
    hint = did_you_mean(name, [*BUILTIN, *others])
    message = f"There is no data set {name!r}.{hint} Use {', '.join(BUILTIN)}, or {remedy}."
    return SpecError([FieldError(("data", "dataset"), message)])
