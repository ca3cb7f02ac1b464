"""The built-in data sets. Downloads come from a server of the tests' own, with a made-up CIFAR-100."""

import hashlib
import pickle
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from torchvision.datasets import CIFAR100

from steadyfit import DataError, DownloadError
from steadyfit.base.folders import Folders
from steadyfit.data.builtin import load_builtin
from steadyfit.data.catalog import BUILTIN
from steadyfit.experiment.preparation import prepare_data
from steadyfit.spec.data import Data

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 3, 32, 32), dtype=np.uint8)


def ignore(progress):
    pass


@pytest.fixture
def folders(tmp_path):
    return Folders(home=tmp_path / "home", data_dir=tmp_path / "data")


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """The path of the archive that the server offers, with torchvision set to expect it."""
    folder = tmp_path / "served" / CIFAR100.base_folder
    folder.mkdir(parents=True)
    md5 = {}
    for name, content in {
        "train": {"data": IMAGES[:20].reshape(20, -1), "fine_labels": list(range(20))},
        "test": {"data": IMAGES[20:].reshape(10, -1), "fine_labels": list(range(90, 100))},
        "meta": {"fine_label_names": [f"class {number}" for number in range(100)]},
    }.items():
        (folder / name).write_bytes(pickle.dumps(content))
        md5[name] = hashlib.md5((folder / name).read_bytes()).hexdigest()
    path = folder.parent / "cifar.tar.gz"
    with tarfile.open(path, "w:gz") as tar:
        tar.add(folder, folder.name)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)) as server:
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(CIFAR100, "url", f"http://127.0.0.1:{server.server_port}/{path.name}")
        monkeypatch.setattr(CIFAR100, "train_list", [["train", md5["train"]]])
        monkeypatch.setattr(CIFAR100, "test_list", [["test", md5["test"]]])
        monkeypatch.setitem(CIFAR100.meta, "md5", md5["meta"])
        sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
        monkeypatch.setitem(BUILTIN, "cifar100", BUILTIN["cifar100"].model_copy(update={"sha256": sha256}))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield path
        server.shutdown()


def test_a_missing_data_set_is_downloaded_once_with_progress(archive, folders, monkeypatch):
    extractall = tarfile.TarFile.extractall
    monkeypatch.setattr(tarfile.TarFile, "extractall", lambda tar, path: extractall(tar, path))  # as in Python 3.11.2
    progress, size = [], archive.stat().st_size
    dataset = load_builtin("cifar100", folders, progress.append)
    np.testing.assert_array_equal(dataset.train.x, IMAGES[:20])
    assert dataset.test.y.tolist() == list(range(90, 100))
    assert (progress[-1].stage, progress[-1].done, progress[-1].total) == ("downloading", size, size)
    archive.unlink()
    assert len(load_builtin("cifar100", folders, ignore).train) == 20


@pytest.mark.parametrize(("content", "cause"), [(None, "404"), (b"a login page", "wrong checksum")])
def test_a_failed_download_says_where_to_put_the_files_and_that_works(archive, folders, content, cause):
    archive.write_bytes(content) if content else archive.unlink()
    with pytest.raises(DownloadError, match=cause) as failure:
        load_builtin("cifar100", folders, ignore)
    assert CIFAR100.url in str(failure.value)
    assert str(folders.data_dir / "cifar-100-python") in str(failure.value)
    assert list((folders.home / "data").iterdir()) == []

    shutil.copytree(archive.parent / "cifar-100-python", folders.data_dir / "cifar-100-python")
    assert len(load_builtin("cifar100", folders, ignore).train) == 20


def test_a_damaged_file_is_named_and_not_unpickled(archive, folders):
    shutil.copytree(archive.parent / "cifar-100-python", folders.data_dir / "cifar-100-python")
    (folders.data_dir / "cifar-100-python" / "test").write_bytes(b"no pickle")
    with pytest.raises(DataError, match=r"missing or damaged: test\."):
        load_builtin("cifar100", folders, ignore)


@pytest.mark.parametrize("name", ["digits", pytest.param("cifar10", marks=pytest.mark.real_data)])
def test_the_catalog_describes_the_data_and_normalizes_it(name, real_data):
    folders = Folders(data_dir=real_data("cifar-10-batches-py").parent if name == "cifar10" else None)
    dataset, info = load_builtin(name, folders, ignore), BUILTIN[name]
    assert (dataset.train.x.shape, len(dataset.test)) == ((info.train_rows, *info.shape), info.test_rows)
    assert set(dataset.train.y) == set(range(info.classes))

    data = prepare_data(Data(dataset=name), 0, lambda _: dataset, folders, ignore)
    channels = data.flat(data.test).x.reshape(info.test_rows, info.shape[0], -1)
    np.testing.assert_allclose(channels.mean(axis=(0, 2)), 0, atol=0.02)
    np.testing.assert_allclose(channels.std(axis=(0, 2)), 1, atol=0.02)
