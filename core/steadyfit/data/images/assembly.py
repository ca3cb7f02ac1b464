"""Build a data set from archives of images."""

import hashlib
import statistics
from collections.abc import Callable, Sequence

import numpy as np

from steadyfit.base.errors import DataError
from steadyfit.base.hashing import content_hash
from steadyfit.base.messages import listed
from steadyfit.base.progress import OnProgress, Progress
from steadyfit.data.dataset import UPLOADED_PIXELS, Dataset, Examples, named_arrays
from steadyfit.data.files import Files, Part, check_unpacked, naming_file
from steadyfit.data.images.archive import members
from steadyfit.data.images.bit_depth import FULL_DEPTH, common_depth
from steadyfit.data.images.classes import LabelledImage, index_images
from steadyfit.data.images.decoding import BrokenImage, ImageShape, decode, depth_of, shape_of
from steadyfit.data.overlap import check_public_rows, notes_on_test_rows
from steadyfit.data.splits import hold_out_test
from steadyfit.spec.dataset_info import DatasetInfo, Lineage

LONGEST_SIDE = 256


def read_archives(files: Files, max_bytes: float, on_progress: OnProgress, classes: tuple[str, ...] | None) -> Dataset:
    """Return the images as a data set of uint8 arrays [n, channels, height, width]. Raises `DataError`.

    `classes` are those that the user declared, if any. Each archive is read three times, for its names, its sizes
    and its pixels, so that only one image is ever held undecoded.
    """
    index = index_images(files, max_bytes, classes)
    images, shapes, digests = index.images, dict[int, ImageShape](), dict[int, bytes]()
    depths: dict[int, int] = {}
    rows = {use: np.flatnonzero([image.use == use for image in images]) for use in ("file", "test_file", "public_file")}
    numbers = {label: number for number, label in enumerate(index.classes)}
    y = np.array([numbers[image.label] for image in images], dtype=np.int64)
    source_rows = None
    if not len(rows["test_file"]):
        source_rows, held_out = hold_out_test(y[rows["file"]])
        if not len(held_out):
            raise DataError("No class has the three images that a test split needs. Add some, or send a `test_file`.")
        rows["file"], rows["test_file"] = rows["file"][source_rows], rows["file"][held_out]

    def measure(row: int, content: bytes) -> None:
        on_progress(Progress(stage="decoding", done=0, total=len(images)))
        shapes[row], digests[row] = shape_of(content), hashlib.sha256(content).digest()
        if bits := depth_of(content):
            depths[row] = bits

    def fill(row: int, content: bytes) -> None:
        x[row] = decode(content, target, depth)
        on_progress(Progress(stage="decoding", done=next(done), total=len(images)))

    _for_each_image(files, images, max_bytes, measure)
    deciding = rows["public_file" if "public_file" in files else "file"].tolist()
    target = _common_shape([shapes[row] for row in deciding])
    # Which images are held out depends on the others, so all of the private file's have a say in the depth.
    own = [bits for row, bits in depths.items() if images[row].use == "file"]
    depth = common_depth([depths[row] for row in deciding if row in depths and "public_file" in files] or own)
    shape = (1 if target.is_grey else 3, target.height, target.width)
    check_unpacked(len(images) * int(np.prod(shape)), max_bytes, "The images")
    x, done = np.empty((len(images), *shape), dtype=np.uint8), iter(range(1, len(images) + 1))
    _for_each_image(files, images, max_bytes, fill)

    train, test = Examples(x, y).take(rows["file"]), Examples(x, y).take(rows["test_file"])
    public = Examples(x, y).take(rows["public_file"]) if "public_file" in files else None
    check_public_rows(train, public)
    notes = [*index.notes, *(notes_on_test_rows(train, test) if source_rows is None else [])]
    if odd := sum((each.width, each.height) != (target.width, target.height) for each in shapes.values()):
        notes.append(
            f"{odd:,} image(s) were scaled, and cut in the middle, to {target.width} by {target.height} pixels."
        )
    if odd := sum(each.is_grey != target.is_grey for each in shapes.values()):
        notes.append(f"{odd:,} image(s) were turned to {'grey' if target.is_grey else 'three equal channels'}.")
    if depth < FULL_DEPTH:
        notes.append(f"The 16-bit images use {depth} bits, so {2**depth - 1:,} is read as white.")
    if odd := sum(bits > depth for bits in depths.values()):
        notes.append(f"{odd:,} image(s) have brighter values than that, which are white too.")

    def content_of(archive: Part) -> str:
        own = sorted(digests[row] for row, image in enumerate(images) if image.archive == archive)
        return hashlib.sha256(b"".join([b"images", *own])).hexdigest()

    if public and content_of("file") == content_of("public_file"):
        raise DataError("`public_file` has the same images as `file`, and none can be both public and private.")
    info = DatasetInfo(
        are_classes_checked=True,
        sha256=content_hash(named_arrays(train, test, public)),
        train_rows=len(train),
        test_rows=len(test),
        public_rows=len(public) if public else 0,
        shape=shape,
        classes=len(index.classes),
        labels=index.classes,
        pixels=UPLOADED_PIXELS[shape[0]].model_copy(update={"bit_depth": depth if depth < FULL_DEPTH else None}),
        notes=tuple(notes),
        lineage=Lineage(
            content=content_of("file"),
            arrangement=hashlib.sha256(b"".join(digests[int(row)] for row in rows["file"])).hexdigest(),
            public_content=content_of("public_file") if public else None,
        ),
    )
    return Dataset(info, train, test, public, source_rows)


def _for_each_image(
    files: Files, images: Sequence[LabelledImage], max_bytes: float, use: Callable[[int, bytes], None]
) -> None:
    """Call `use` with each image's row and bytes. It goes on past a broken image, so one error names them all."""
    rows = {(image.archive, image.path): row for row, image in enumerate(images)}
    for part, file in files.items():
        broken = []
        with naming_file(part):
            for member in members(file, max_bytes):
                try:
                    if (row := rows.get((part, member.path))) is not None:
                        use(row, member.read())
                except BrokenImage as cause:
                    broken.append(f"{'/'.join(member.path)!r} ({cause})")
            if broken:
                raise DataError(
                    f"{len(broken):,} image(s) cannot be read: {listed(broken, 10)}. Replace or remove them."
                )


def _common_shape(shapes: Sequence[ImageShape]) -> ImageShape:
    """Return the median size, scaled down to fit `LONGEST_SIDE`. It is grey only if every image is."""
    width, height = (statistics.median_low(getattr(shape, side) for shape in shapes) for side in ("width", "height"))
    scale = min(LONGEST_SIDE / max(width, height), 1)
    return ImageShape(
        max(round(width * scale), 1), max(round(height * scale), 1), all(shape.is_grey for shape in shapes)
    )
