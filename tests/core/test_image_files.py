"""16-bit images at any depth, and a release that reads image files as its upload did."""

import csv
import io
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import steadyfit
from steadyfit.base.errors import DataError
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.releases.prediction_files import predictions_csv
from steadyfit.spec.privacy import Privacy
from tests.support.mechanisms import release_of
from tests.support.runs import Run
from tests.support.tables import as_zip, encoded, read


def scans(channels=(), count=12):
    """By path, 8-bit noise that is bright on the left or on the right."""
    rng = np.random.default_rng(0)
    images = {
        f"{side}/{n:02}.png": rng.integers(0, 90, (6, 8, *channels)) for side in ("left", "right") for n in range(count)
    }
    for path, image in images.items():
        image[:, slice(0, 4) if path.startswith("left") else slice(4, 8)] += 165
    return {path: image.astype(np.uint8) for path, image in images.items()}


def deepened(image, depth):
    return (image / 255 * (2**depth - 1)).round().astype(np.uint16)


def colour_png(values):
    """Pillow cannot write colour in 16 bits."""
    height, width, channels = values.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", width, height, 16, {3: 2, 4: 6}[channels], 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def colour_tiff(values, order, is_compressed=False):
    pixels = values.astype(f"{order}u2").tobytes()
    pixels = zlib.compress(pixels) if is_compressed else pixels
    tags = {256: values.shape[1], 257: len(values), 258: 16, 259: 8 if is_compressed else 1, 262: 2}
    tags |= {273: 8 + 2 + 8 * 12 + 4, 277: 3, 279: len(pixels)}
    entries = b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    return {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, len(tags)) + entries + bytes(4) + pixels


WRITERS = {
    "grey PNG": ((), encoded),
    "grey TIFF": ((), lambda values: encoded(values, "TIFF")),
    "colour PNG": ((3,), colour_png),
    "opaque colour PNG": ((3,), lambda values: colour_png(np.dstack([values, np.full((6, 8), 65535)]))),
    "little-endian TIFF": ((3,), lambda values: colour_tiff(values, "<")),
    "big-endian TIFF": ((3,), lambda values: colour_tiff(values, ">")),
    "compressed TIFF": ((3,), lambda values: colour_tiff(values, ">", is_compressed=True)),
}


def archive(images, write=encoded, depth=None):
    return as_zip({path: write(deepened(image, depth) if depth else image) for path, image in images.items()})


@pytest.mark.parametrize("depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.slow
def test_16_bit_images_are_the_same_data_set_as_in_8_bits_whatever_depth_they_use(kind, depth):
    channels, write = WRITERS[kind]
    info = read(archive(scans(channels), write, depth)).info
    assert info.sha256 == read(archive(scans(channels))).info.sha256
    assert (info.pixels.bit_depth, f"use {depth} bits" in str(info.notes)) == (depth % 16 or None, depth < 16)


def test_a_hot_pixel_darkens_no_image():
    images = {path: deepened(image, 12) for path, image in scans().items()}
    images["left/00.png"][0, 7] = 65535
    dataset, clean = read(archive(images)), read(archive(scans()))
    assert list(dataset.train.x[dataset.train.x != clean.train.x]) == [255]
    assert "1 image(s) have brighter values" in dataset.info.notes[-1]


def test_public_images_decide_the_depth_and_test_images_do_not():
    own, others = archive(scans(), depth=10), archive(scans(count=20), depth=12)
    assert read(own, test_file=others).info.pixels.bit_depth == 10
    assert read(own, public_file=others).info.pixels.bit_depth == 12


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds 12-bit colour scans under `scans/`, and a release of them."""
    folder = tmp_path_factory.mktemp("images")
    for path, image in scans((3,)).items():
        (folder / "scans" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "scans" / path).write_bytes(colour_png(deepened(image, 12)))
    (folder / "scans.zip").write_bytes(archive(scans((3,)), colour_png, 12))
    run = Run({"data": {"dataset": str(folder / "scans.zip")}, "training": {"epochs": 5}})
    (folder / "model").write_bytes(release_of(run, Privacy(budget=1000))[0])
    public = guarantee_of(Privacy(epsilon=1), run.spec).taken_as_public(run.data.dataset.info)
    assert "3 × 6 × 8, in 12 bits" in next(public)
    return folder


def test_a_release_reads_files_and_pil_images_as_its_upload_did(folder):
    model, images = steadyfit.load_release(folder / "model"), scans((3,))
    paths, expected = [folder / "scans" / path for path in images], model.predict_proba(np.stack(list(images.values())))
    assert model.predict(paths) == [path.parent.name for path in paths]
    texts, in_8_bits = list(map(str, paths)), list(map(Image.fromarray, images.values()))
    for given in (paths, texts, iter(paths), pd.Series(texts), np.array(texts), in_8_bits):
        assert (model.predict_proba(given) == expected).all()
    with Image.open(paths[0]) as opened:
        for alone in (paths[0], texts[0], opened):
            assert model.predict_proba(alone) == pytest.approx(expected[:1], abs=1e-6)
    for other in (lambda image: image.resize((32, 24)), lambda image: image.convert("L")):
        assert model.predict([other(in_8_bits[0]), other(in_8_bits[-1])]) == ["left", "right"]


def test_images_of_another_depth_get_a_warning_and_broken_ones_are_all_named(folder, tmp_path):
    model, image = steadyfit.load_release(folder / "model"), scans()["left/00.png"]
    for depth, words in [(16, "past the model's 12 bits"), (8, "use 8 bits and the model reads 12")]:
        with pytest.warns(UserWarning, match=words):
            model.predict(Image.fromarray(deepened(image, depth)))
    (tmp_path / "cut.png").write_bytes(encoded(image)[:60])
    with pytest.raises(DataError, match=r"3 image.*cut.png' \(cut off.*lost.png' \(No such file.*image 3 \(its 32"):
        model.predict([tmp_path / "cut.png", tmp_path / "lost.png", Image.fromarray(image.astype(np.float32))])


def test_the_predictions_for_a_folder_name_each_file(folder):
    for name in ("README.txt", ".DS_Store"):
        (folder / "scans" / name).write_text("no image")
    model = steadyfit.load_release(folder / "model")
    rows = list(csv.DictReader(io.StringIO(predictions_csv(model, folder / "scans", None))))
    assert [(row["file"], row["prediction"]) for row in rows] == [
        (str(folder / "scans" / path), path.partition("/")[0]) for path in scans()
    ]
    assert len(predictions_csv(model, folder / "scans/left/00.png", None).splitlines()) == 2
