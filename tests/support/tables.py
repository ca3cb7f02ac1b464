"""Made-up tables and archives of images, as bytes."""

import csv
import io
import tarfile
import zipfile

import numpy as np
import pandas as pd
from PIL import Image

from steadyfit.data.reading import read_files
from steadyfit.spec.tables import TableOptions


def patients(rows=120, seed=0):
    """The outcome follows from a huge column, a tiny one and a category together."""
    rng = np.random.default_rng(seed)
    income, dose = rng.integers(900, 90_000, rows), rng.integers(1, 999, rows) / 10_000
    town = rng.choice(["Zürich", "Genève", "Le Locle"], rows)
    score = (income - 45_000) / 25_000 - (dose - 0.05) / 0.03 + np.where(town == "Genève", 1.0, -0.5)
    weight = rng.integers(400, 1200, rows) / 10
    columns = {"income": income, "town": town, "dose": dose, "weight": weight}
    return pd.DataFrame(columns | {"outcome": np.where(score > 0, "Geheilt", "rückfällig")})


def signs(rows=120, columns=4, seed=0):
    """Every cell is 1 or -1, the outcome too."""
    cells = np.random.default_rng(seed).choice([-1, 1], (rows, columns))
    return pd.DataFrame(cells, columns=[*(f"x{at}" for at in range(columns - 1)), "outcome"])


def as_csv(frame, encoding="utf-8", **options):
    return frame.to_csv(**{"index": False, **options}).encode(encoding)


def as_xlsx(frame, **options):
    file = io.BytesIO()
    frame.to_excel(file, **{"index": False, **options})
    return file.getvalue()


def edited(frame, row, column, text):
    """As CSV, with one cell replaced. Rows are numbered as in the file."""
    rows = list(csv.reader(io.StringIO(as_csv(frame).decode())))
    rows[row - 1][rows[0].index(column)] = text
    csv.writer(file := io.StringIO()).writerows(rows)
    return file.getvalue().encode()


def read(content, max_bytes=10**9, **fields):
    files = {"file": content} | {key: value for key, value in fields.items() if isinstance(value, bytes)}
    options = TableOptions(**{key: value for key, value in fields.items() if key not in files})
    return read_files({part: io.BytesIO(each) for part, each in files.items()}, options, max_bytes)


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, format, **options)
    return file.getvalue()


def pictures(count=10, seed=0):
    """By path: reddish and bluish noise, 8 wide and 6 high."""
    rng = np.random.default_rng(seed)
    return {
        f"{label}/{number}.png": encoded((rng.integers(0, 100, (6, 8, 3)) + tint).astype(np.uint8))
        for label, tint in (("rot", (150, 0, 0)), ("blåt", (0, 0, 150)))
        for number in range(count)
    }


def as_zip(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def as_tar(members, mode="w:gz"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname = tarfile.SYMTYPE, content
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return file.getvalue()
