"""Load the built-in data sets."""

import hashlib
import shutil
import tarfile
import tempfile
from pathlib import Path

import httpx
import numpy as np

from steadyfit.base.errors import DataError, DownloadError
from steadyfit.base.folders import Folders
from steadyfit.base.hashing import content_hash
from steadyfit.base.progress import OnProgress, Progress
from steadyfit.data.catalog import BUILTIN
from steadyfit.data.dataset import Dataset, Examples, named_arrays
from steadyfit.data.splits import hold_out_test


def load_builtin(name: str, folders: Folders, on_progress: OnProgress) -> Dataset:
    """Return the built-in data set of this name, which is downloaded if need be."""
    return _load_digits() if name == "digits" else _load_cifar(name, folders, on_progress)


def _load_digits() -> Dataset:
    from sklearn.datasets import load_digits  # takes over a second, so only those who need it pay

    digits = load_digits()
    rows = Examples(digits.images.astype(np.uint8)[:, None], digits.target.astype(np.int64))
    train_rows, test_rows = hold_out_test(rows.y)
    train, test = rows.take(train_rows), rows.take(test_rows)
    if content_hash(named_arrays(train, test, None)) != BUILTIN["digits"].sha256:
        raise DataError("This scikit-learn has other digits than steadyfit knows. Reinstall scikit-learn.")
    return Dataset(BUILTIN["digits"], train, test, source_rows=train_rows)


def _load_cifar(name: str, folders: Folders, on_progress: OnProgress) -> Dataset:
    """Load CIFAR from STEADYFIT_DATA_DIR or an earlier download, or else fetch it from its publisher."""
    from torchvision.datasets import CIFAR10, CIFAR100
    from torchvision.datasets.utils import check_integrity

    reader = {"cifar10": CIFAR10, "cifar100": CIFAR100}[name]
    checksums = [*reader.train_list, *reader.test_list, (reader.meta["filename"], reader.meta["md5"])]
    downloads = folders.under_home("data")
    places = [folders.data_dir, downloads] if folders.data_dir else [downloads]

    root = next((place for place in places if (place / reader.base_folder).exists()), None)
    if root is None:
        root = downloads
        try:
            _fetch(reader.url, BUILTIN[name].sha256, downloads / reader.base_folder, on_progress)
        except (httpx.HTTPError, OSError, ValueError) as error:
            raise DownloadError(
                f"Could not download {name}: {error}. Fetch {reader.url} by hand and unpack it in {places[0]}, "
                f"so that {places[0] / reader.base_folder} exists; or point STEADYFIT_DATA_DIR at a folder "
                f"that holds {reader.base_folder}."
            ) from error

    def read(train: bool) -> Examples:
        part = reader(root, train=train)  # checks each file's checksum before it unpickles any
        return Examples(part.data.transpose(0, 3, 1, 2), np.asarray(part.targets, dtype=np.int64))

    try:
        return Dataset(BUILTIN[name], read(train=True), read(train=False))
    except RuntimeError:
        folder = root / reader.base_folder
        damaged = [file for file, md5 in checksums if not check_integrity(folder / file, md5)]
        raise DataError(
            f"In {folder}, these files are missing or damaged: {', '.join(damaged)}. Unpack {reader.url} "
            "there again, or delete the folder to have it downloaded."
        ) from None


def _fetch(url: str, sha256: str, target: Path, on_progress: OnProgress) -> None:
    """Download an archive and unpack its folder as `target`, which appears whole or not at all."""
    with (
        tempfile.TemporaryFile(dir=target.parent) as archive,
        httpx.stream("GET", url, follow_redirects=True, timeout=30) as response,
    ):
        if not response.is_success:
            raise ValueError(f"the server answered {response.status_code}")
        total = int(response.headers.get("content-length", 0))
        digest = hashlib.sha256()
        for chunk in response.iter_raw(1 << 20):
            archive.write(chunk)
            digest.update(chunk)
            on_progress(Progress(stage="downloading", done=archive.tell(), total=total))
        if digest.hexdigest() != sha256:
            raise ValueError("the file that arrived has the wrong checksum")
        archive.seek(0)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch, tarfile.open(fileobj=archive) as tar:
            _unpack(tar, Path(scratch))
            try:
                (Path(scratch) / target.name).rename(target)
            except OSError:
                if not target.exists():  # else another worker finished first
                    raise


def _unpack(tar: tarfile.TarFile, folder: Path) -> None:
    """Copy the regular files of an archive whose checksum is known into `folder`, without their owners and modes.

    `extractall` has the filter that does so only from Python 3.11.4, and Debian 12 has 3.11.2.
    """
    for member in tar:
        if member.isfile() and (content := tar.extractfile(member)):
            path = folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
