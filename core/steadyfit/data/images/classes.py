"""Decide from an archive's paths which class each image has, and whether it is a training, test or public one."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from steadyfit.base.errors import DataError
from steadyfit.base.messages import listed
from steadyfit.data.classes import check_declared_classes, rare_classes_fault
from steadyfit.data.files import Files, Part, naming_file
from steadyfit.data.images.archive import members

_Path = tuple[str, ...]
_LAYOUT = "Put each class's images in a folder of its name, as in cats/1.jpg and dogs/1.jpg."
# Any other file must be an image, so that none is dropped for a format that cannot be read.
_NO_IMAGE = re.compile(
    r".*\.(txt|md|csv|tsv|json|xml|ya?ml|html?|pdf|docx?|xlsx?|db|ini|log|py)|readme|licen[cs]e|icon\r"
)
_TRAINING, _TESTS, _VALIDATION = {"train", "training"}, {"test", "testing"}, {"val", "valid", "validation"}


@dataclass(frozen=True)
class LabelledImage:
    """An image's place in an upload, and its class. `use` differs from `archive` if that has a test folder."""

    archive: Part
    path: _Path
    use: Part
    label: str


@dataclass(frozen=True)
class ImageIndex:
    """All images of an upload, their classes in order, and notes on what was skipped or assumed."""

    images: list[LabelledImage]
    """They are sorted by archive and path, so the order in which they were packed does not matter."""
    classes: tuple[str, ...]
    notes: tuple[str, ...]


def index_images(files: Files, max_bytes: float, declared: tuple[str, ...] | None = None) -> ImageIndex:
    """List and label the images in the archives, without decoding any. Raises `DataError`.

    The classes are those `declared`, or else the training images' folders.
    """
    images, notes = list_images(files, max_bytes)
    classes = _declared_classes(images, declared) if declared else _found_classes(images)
    return ImageIndex(images, classes, tuple(notes))


def list_images(files: Files, max_bytes: float) -> tuple[list[LabelledImage], list[str]]:
    """Return the archives' images, each with its folder as its label, and notes. Raises `DataError`."""
    images: list[LabelledImage] = []
    notes: list[str] = []
    for part, file in files.items():
        with naming_file(part):
            paths = sorted(member.path for member in members(file, max_bytes))
            if twice := [path for path, count in Counter(paths).items() if count > 1]:
                raise DataError(f"The archive holds {_quoted(twice[0])} twice. Pack it again.")
            image_paths = [path for path in paths if not is_other_file(path[-1])]
            if skipped := [_quoted(path) for path in sorted(set(paths) - set(image_paths))]:
                notes.append(f"These files of `{part}` are no images, and were skipped: {listed(skipped, 5)}.")
            if not image_paths:
                raise DataError(f"The archive holds no images. {_LAYOUT} If it holds a table, unpack it.")
            images += _label_images(part, image_paths, "test_file" in files, notes)
    return images, notes


def is_other_file(name: str) -> bool:
    """Tell whether a file's name is of a kind that often lies among images, such as a README or a table."""
    return bool(_NO_IMAGE.fullmatch(name.lower()))


def _declared_classes(images: list[LabelledImage], declared: tuple[str, ...]) -> tuple[str, ...]:
    """Return the declared classes, if every image is of one of them."""
    check_declared_classes(declared)
    known = set(declared)
    if stray := next((image for image in images if image.label not in known), None):
        with naming_file(stray.archive):
            raise DataError(
                f"{_quoted(stray.path)} is of none of the declared classes. Rename its folder, or add "
                f"{stray.label!r} to the `categories` of `y` in `columns`."
            )
    return declared


def _found_classes(images: list[LabelledImage]) -> tuple[str, ...]:
    """Return the training images' classes, sorted, unless they are too few or look like measurements."""
    labels = Counter(image.label for image in images if image.use == "file")
    if len(labels) < 2:
        raise DataError(f"All images are of one class, and a classifier needs two. {_LAYOUT}")
    if fault := rare_classes_fault(np.array([*labels.values()]), "images"):
        raise DataError(
            f"The label, which is each image's folder, {fault} To predict a number, save the images and their targets "
            "in an .npz file, and set `task=regression`. Otherwise group the images into fewer folders; or if these "
            "are classes that anyone may know, list them in `columns` as the `categories` of `y`."
        )
    if stray := next((image for image in images if image.label not in labels), None):
        with naming_file(stray.archive):
            raise DataError(
                f"{_quoted(stray.path)} is of a class that the training images lack. Name the folders alike."
            )
    are_numbers = all(re.fullmatch(r"[0-9]{1,18}", label) for label in labels)
    return tuple(sorted(labels, key=lambda label: (int(label) if are_numbers else 0, label)))


def _label_images(part: Part, paths: list[_Path], has_test_file: bool, notes: list[str]) -> list[LabelledImage]:
    """Give each path its class and its use from its folders, and append to `notes` what was assumed."""
    depth = 0
    while all(len(path) > depth + 2 and path[depth] == paths[0][depth] for path in paths):
        depth += 1  # a folder around all the others
    folders = {path[depth].lower() for path in paths}
    uses = dict.fromkeys(folders, part)
    is_split = folders & _TRAINING and folders <= _TRAINING | _TESTS | _VALIDATION
    if is_split:
        if part != "file" or has_test_file:
            raise DataError("The archive has folders for training and test rows. Send it alone, or without those.")
        tests = folders & _TESTS or folders & _VALIDATION
        uses |= dict.fromkeys(tests, "test_file")
        notes.append(
            f"The test rows are those in {listed(sorted(tests), 5) or 'no folder'}; all others are for training."
        )
    at = depth + bool(is_split)
    if loose := next((path for path in paths if len(path) < at + 2), None):
        raise DataError(f"{_quoted(loose)} is in no class's folder. {_LAYOUT}")
    _check_for_splits(paths, at)
    return [LabelledImage(part, path, uses[path[depth].lower()], path[at]) for path in paths]


def _check_for_splits(paths: list[_Path], at: int) -> None:
    """Refuse a class folder that seems to be a split, such as `train_set`.

    A class may have folders of its own, and may be named `train`. One with both is a split of another name.
    """
    splits = _TRAINING | _TESTS | _VALIDATION
    for path in paths:
        if len(path) > at + 2 and splits & {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", path[at])}:
            raise DataError(
                f"{_quoted(path)} would be of the class {path[at]!r}, which seems to be a split. Keep only folders "
                "named `train`, `test` and `val` above the classes. If it is a class, put its images directly in it."
            )


def _quoted(path: _Path) -> str:
    return repr("/".join(path))
