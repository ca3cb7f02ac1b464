"""From archives of images to a data set."""

import hashlib
import statistics
from collections.abc import Callable, Sequence

import numpy as np

from steadyfit.base.errors import DataError
from steadyfit.base.hashing import content_hash
from steadyfit.base.messages import listed
from steadyfit.base.progress import OnProgress, Progress
from steadyfit.data.dataset import UPLOADED_PIXELS, Dataset, Examples, named_arrays
from steadyfit.data.files import Files, Part, check_unpacked, naming
from steadyfit.data.images.archive import members
from steadyfit.data.images.classes import Picture, sort_images
from steadyfit.data.images.decoding import BrokenImage, RowShape, decode, form_of
from steadyfit.data.overlap import check_public_rows, notes_on_test_rows
from steadyfit.data.splits import hold_out_test
from steadyfit.spec.dataset_info import DatasetInfo, Lineage

LONGEST_SIDE = 256


def read_archives(files: Files, most_bytes: float, on_progress: OnProgress) -> Dataset:
    """Raises `DataError`. Each archive is gone through three times, so that only one image is ever held undecoded."""
    sorting = sort_images(files, most_bytes)
    pictures, forms, digests = sorting.pictures, dict[int, RowShape](), dict[int, bytes]()
    rows = {
        use: np.flatnonzero([picture.use == use for picture in pictures])
        for use in ("file", "test_file", "public_file")
    }
    numbers = {label: number for number, label in enumerate(sorting.classes)}
    y = np.array([numbers[picture.label] for picture in pictures], dtype=np.int64)
    source_rows = None
    if not len(rows["test_file"]):
        source_rows, held_out = hold_out_test(y[rows["file"]])
        if not len(held_out):
            raise DataError("No class has the three images that a test split needs. Add some, or send a `test_file`.")
        rows["file"], rows["test_file"] = rows["file"][source_rows], rows["file"][held_out]

    def measure(row: int, content: bytes) -> None:
        on_progress(Progress(stage="decoding", done=0, total=len(pictures)))
        forms[row], digests[row] = form_of(content), hashlib.sha256(content).digest()

    def fill(row: int, content: bytes) -> None:
        x[row] = decode(content, form)
        on_progress(Progress(stage="decoding", done=next(done), total=len(pictures)))

    _visit(files, pictures, most_bytes, measure)
    form = _common_form([forms[int(row)] for row in (rows["public_file"] if "public_file" in files else rows["file"])])
    shape = (1 if form.is_grey else 3, form.height, form.width)
    check_unpacked(len(pictures) * int(np.prod(shape)), most_bytes, "The images")
    x, done = np.empty((len(pictures), *shape), dtype=np.uint8), iter(range(1, len(pictures) + 1))
    _visit(files, pictures, most_bytes, fill)

    train, test = Examples(x, y).take(rows["file"]), Examples(x, y).take(rows["test_file"])
    public = Examples(x, y).take(rows["public_file"]) if "public_file" in files else None
    check_public_rows(train, public)
    notes = [*sorting.notes, *(notes_on_test_rows(train, test) if source_rows is None else [])]
    if odd := sum((each.width, each.height) != (form.width, form.height) for each in forms.values()):
        notes.append(f"{odd:,} image(s) were scaled, and cut in the middle, to {form.width} by {form.height} pixels.")
    if odd := sum(each.is_grey != form.is_grey for each in forms.values()):
        notes.append(f"{odd:,} image(s) were turned to {'grey' if form.is_grey else 'three equal channels'}.")

    def content_of(archive: Part) -> str:
        own = sorted(digests[row] for row, picture in enumerate(pictures) if picture.archive == archive)
        return hashlib.sha256(b"".join([b"images", *own])).hexdigest()

    if public and content_of("file") == content_of("public_file"):
        raise DataError("`public_file` has the same images as `file`, and none can be both public and private.")
    info = DatasetInfo(
        sha256=content_hash(named_arrays(train, test, public)),
        train_rows=len(train),
        test_rows=len(test),
        public_rows=len(public) if public else 0,
        shape=shape,
        classes=len(sorting.classes),
        labels=sorting.classes,
        pixels=UPLOADED_PIXELS[shape[0]],
        notes=tuple(notes),
        lineage=Lineage(
            content=content_of("file"),
            arrangement=hashlib.sha256(b"".join(digests[int(row)] for row in rows["file"])).hexdigest(),
            public_content=content_of("public_file") if public else None,
        ),
    )
    return Dataset(info, train, test, public, source_rows)


def _visit(files: Files, pictures: Sequence[Picture], most_bytes: float, use: Callable[[int, bytes], None]) -> None:
    """Go on past a broken image, so that one message names them all."""
    rows = {(picture.archive, picture.path): row for row, picture in enumerate(pictures)}
    for part, file in files.items():
        broken = []
        with naming(part):
            for member in members(file, most_bytes):
                try:
                    if (row := rows.get((part, member.path))) is not None:
                        use(row, member.read())
                except BrokenImage as cause:
                    broken.append(f"{'/'.join(member.path)!r} ({cause})")
            if broken:
                raise DataError(
                    f"{len(broken):,} image(s) cannot be read: {listed(broken, 10)}. Replace or remove them."
                )


def _common_form(forms: Sequence[RowShape]) -> RowShape:
    """The median size, which is the usual one if most share it."""
    width, height = (statistics.median_low(getattr(form, side) for form in forms) for side in ("width", "height"))
    scale = min(LONGEST_SIDE / max(width, height), 1)
    return RowShape(max(round(width * scale), 1), max(round(height * scale), 1), all(form.is_grey for form in forms))
