import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from steadyfit.base.errors import DataError
from tests.support.tables import as_tar, as_zip, encoded, pictures, read

PICTURES = pictures()
GREY = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5


def strip_prefix(folder, members):
    return {f"{folder}/{name}": content for name, content in members.items()}


def first_of(content):
    """How this image is read among the others."""
    dataset = read(as_zip(PICTURES | {"blåt/0.png": content}), test_file=as_zip(pictures(1)))
    return dataset.train.x[0].transpose(1, 2, 0), " ".join(dataset.info.notes)


def test_images_keep_their_pixels_and_their_folders_are_the_classes():
    dataset, paths = read(as_zip(PICTURES)), sorted(PICTURES)
    assert (dataset.info.labels, dataset.info.shape, len(dataset.test)) == (("blåt", "rot"), (3, 6, 8), 4)
    for x, y, row in zip(dataset.train.x, dataset.train.y, dataset.source_rows, strict=True):
        assert (x.transpose(1, 2, 0) == np.asarray(Image.open(io.BytesIO(PICTURES[paths[row]])))).all()
        assert paths[row].startswith(dataset.info.labels[y])


def test_however_it_was_packed_it_is_the_same_data_set():
    clean = read(as_zip(PICTURES)).info
    clutter = {"__MACOSX/data/rot/._1.png": b"x", "data/.DS_Store": b"x", "data/rot/Thumbs.db": b"x", "README": b"x"}
    for content in [
        *(as_tar(strip_prefix(".", PICTURES), mode) for mode in ("w", "w:gz", "w:bz2", "w:xz")),
        as_zip(dict(reversed(PICTURES.items()))),
        as_zip(strip_prefix("data", PICTURES) | clutter | {"data/empty/": b""}),
        as_zip({name.replace("/", "\\").replace("å", "a\u030a"): each for name, each in PICTURES.items()}),
    ]:
        info = read(content).info
        assert (info.sha256, info.labels, info.lineage) == (clean.sha256, clean.labels, clean.lineage)
    renamed = read(as_zip({name.replace("rot", "a"): each for name, each in PICTURES.items()})).info
    assert renamed.lineage.content == clean.lineage.content != read(as_zip(pictures(seed=1))).info.lineage.content


def test_train_and_test_folders_are_a_split_and_no_classes():
    tests = pictures(3, seed=1)
    together = read(as_zip(strip_prefix("all/train", PICTURES) | strip_prefix("all/Test", tests))).info
    assert (together.sha256, together.test_rows) == (read(as_zip(PICTURES), test_file=as_zip(tests)).info.sha256, 6)


def test_a_class_may_be_named_like_a_split_or_have_folders():
    renamed = {path.replace("rot/", "train/").replace("blåt/", "bus/red/"): each for path, each in PICTURES.items()}
    assert read(as_zip(renamed)).info.labels == ("bus", "train")


def test_test_images_that_are_training_images_get_a_note():
    assert "20 of the 20 test rows are training" in read(as_zip(PICTURES), test_file=as_zip(PICTURES)).info.notes[0]


def test_grey_deep_clear_and_turned_images_look_as_they_should():
    for grey in (GREY, GREY.astype(np.uint16) * 257, Image.fromarray(GREY).convert("P")):
        assert (first_of(encoded(grey))[0] == GREY[:, :, None]).all()
    assert "1 image(s) were turned to three equal channels" in first_of(encoded(GREY))[1]
    assert (first_of(encoded(np.zeros((6, 8, 4), np.uint8)))[0] == 255).all()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for format in ("PNG", "TIFF"):
        pixels, notes = first_of(encoded(np.rot90(GREY), format, exif=exif))
        assert ((pixels == GREY[:, :, None]).all(), "scaled" in notes) == (True, False)
    assert read(as_zip({name: encoded(GREY, "JPEG") for name in PICTURES})).info.shape == (1, 6, 8)


def test_an_odd_size_is_scaled_and_cut_in_the_middle_and_large_ones_are_scaled_down():
    wide = np.zeros((12, 60, 3), np.uint8)
    wide[:, 15:45] = 200
    pixels, notes = first_of(encoded(wide))
    assert ((pixels == 200).all(), "1 image(s) were scaled, and cut in the middle, to 8 by 6" in notes) == (True, True)
    large = encoded(np.zeros((300, 600), np.uint8))
    assert read(as_zip(dict.fromkeys(PICTURES, large))).info.shape == (1, 128, 256)
    with pytest.raises(DataError, match=r"The images unpack to .* past the limit of 100,000"):
        read(as_zip(dict.fromkeys(PICTURES, large)), 100_000)


def test_public_images_decide_the_size():
    public = as_zip({"rot/a.png": encoded(GREY[:4, :4]), "blåt/b.png": encoded(GREY[:4, :4])})
    assert read(as_zip(PICTURES), public_file=public).info.shape == (1, 4, 4)


ONE = PICTURES["rot/0.png"]
REFUSED = [
    *((pack(PICTURES | {path: ONE}), "leads out") for pack in (as_zip, as_tar) for path in ("../a.png", "/a/b.png")),
    (as_zip(PICTURES | {"rot\\..\\..\\a.png": ONE}), "leads out"),
    (as_zip(PICTURES | {"__MACOSX/../../a": ONE}), "leads out"),
    (as_zip(PICTURES | {"C:/a.png": ONE}), "leads out"),
    (as_tar(PICTURES | {"rot/link.png": "0.png"}), "'rot/link.png' is a link"),
    (
        as_zip(PICTURES | {"rot/a.png": ONE[:80], "rot/b.heic": b"...."}),
        r"2 image.*a.png' \(cut off.*b.heic' \(not PNG",
    ),
    (as_zip(PICTURES | {"loose.png": ONE}), "'loose.png' is in no class's folder"),
    (as_zip(PICTURES | {"./rot/0.png": ONE}), "twice"),
    (as_zip(strip_prefix("all", {"1.png": ONE, "2.png": ONE})), "one class"),
    (as_zip(strip_prefix("train", PICTURES) | {"test/gelb/1.png": ONE}), "'test/gelb/1.png' is of a class that"),
    (
        as_zip(strip_prefix("seg_train", PICTURES) | strip_prefix("seg_test", PICTURES)),
        "'seg_test', which seems to be a split",
    ),
    (as_zip(strip_prefix("train", PICTURES) | strip_prefix("dev", PICTURES)), "'train', which seems to be a split"),
    (as_zip(pictures(2)), "three images"),
    (as_zip(PICTURES)[:-30], "cut off"),
    (as_tar(PICTURES)[:-4], "cut off"),
    (as_tar(PICTURES, "w")[: 1024 * 19], "cut off"),
]


@pytest.mark.parametrize(("content", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_a_fault_is_named(content, words):
    with pytest.raises(DataError, match=words):
        read(content)
