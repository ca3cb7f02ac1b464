"""The shortcuts that make wide tables quick, each held to the plain way of doing it."""

import csv
import hashlib
import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from steadyfit.base.errors import DataError
from steadyfit.data.tables import cells, delimited, fingerprint, header
from steadyfit.data.tables.cells import NO_NUMBER, Cells
from steadyfit.data.tables.former_fingerprint import former_fingerprints
from steadyfit.data.tables.header import HeaderHints
from steadyfit.data.tables.reading import read_table
from steadyfit.data.tables.significant_digits import rounded, rounded_digits
from steadyfit.data.tables.value_pool import ValuePool
from tests.support.tables import read

ROWS = 40
# Each makes a cell from a random generator and the row's number.
KINDS = {
    "rounded": lambda r, _: f"{r.normal():.4f}",
    "three decimals": lambda r, _: f"{r.uniform(1, 9):.3f}",
    "long": lambda r, _: repr(r.normal() * 10.0 ** r.integers(-9, 9)),
    "numpy": lambda r, _: f"{r.normal():.18e}",
    "eight digits": lambda r, _: f"1234567{r.integers(30)}",
    "whole": lambda r, _: str(r.integers(-3, 120)),
    "padded": lambda r, _: f"{r.integers(12):03}",
    "whole as floats": lambda r, _: f"{r.integers(5)}.0",
    "count": lambda _, row: str(row),
    "comma": lambda r, _: f"{r.normal():.2f}".replace(".", ","),
    "thousands": lambda r, _: f"{r.uniform(0, 3e6):,.2f}",
    "spaced": lambda r, _: f"{r.uniform(0, 3e4):,.1f}".replace(",", " "),
    "money": lambda r, _: f"${r.uniform(0, 900):.2f}",
    "share": lambda r, _: f"{r.integers(100)}%",
    "duration": lambda r, _: f"{r.integers(3)} days 0{r.integers(9)}:15:00",
    "date": lambda r, _: f"20{r.integers(10, 24)}-0{r.integers(1, 9)}-{r.integers(10, 28)}",
    "version": lambda r, _: f"{r.integers(3)}.{r.integers(3)}.10",
    "word": lambda r, _: r.choice(["red", "Green", " blue", "grün", "n.a.", "-"]),
    "code": lambda r, _: r.choice(["A/5 21171", "85123A", "C123", "17", "Room 4"]),
    "constant": lambda *_: "0.50",
}
STRAYS = ["", "NA", "?", "-", "-1", "0.000", "1.234", "1,5", "1e5", "+.5", "007", "n/a", "0000-00-00", "x"]


def random_file(seed):
    """Columns of a few kinds, some with gaps or a stray cell; and options for some of them."""
    r = np.random.default_rng(seed)
    columns, declared = {}, {}
    for at, kind in enumerate(r.choice([*KINDS], r.integers(1, 6)) if seed else KINDS):
        column = columns[f"{kind} {at}"] = [KINDS[kind](r, row) for row in range(ROWS)]
        for row in r.integers(ROWS, size=r.choice([0, 0, 1, 12])):
            column[row] = r.choice(STRAYS if seed and r.random() < 0.15 else STRAYS[:3])
        if seed and r.random() < 0.2:
            declared[f"{kind} {at}"] = r.choice([{"missing": ["-1", "x"]}, {"decimal": ","}, {"kind": "number"}])
    text = io.StringIO()
    rows = zip(*columns.values(), r.choice(["a", "b"], ROWS), strict=True)
    csv.writer(text, delimiter=r.choice([";", "\t"])).writerows([[*columns, "y"], *rows, []])
    return text.getvalue().encode(), declared


def outcome(content, declared):
    try:
        dataset = read(content, label="y", columns=declared)
    except DataError as error:
        return str(error)
    return dataset.info.model_dump(mode="json"), dataset.to_bytes()


def test_the_shortcuts_change_neither_a_data_set_nor_a_refusal(monkeypatch):
    files = [random_file(seed) for seed in range(80)]
    monkeypatch.setattr(delimited, "_MANY_COLUMNS", 1)
    monkeypatch.setattr(cells, "_POOL_VALUES", 100)
    monkeypatch.setattr(fingerprint, "_BLOCK_CELLS", 3 * ROWS)
    quick = [outcome(*file) for file in files]
    assert 5 < sum(isinstance(each, str) for each in quick) < 40

    monkeypatch.setattr(delimited, "_MANY_COLUMNS", 10**9)
    monkeypatch.setattr(fingerprint, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(header, "is_plain_number", lambda _: False)
    monkeypatch.setattr(Cells, "of_columns", lambda columns: [*map(Cells.of, columns)])
    monkeypatch.setattr(Cells, "is_plain", False)
    monkeypatch.setattr(ValuePool, "_by_shape", lambda pool, test: np.asarray(test(pool.values)))
    assert [outcome(*file) for file in files] == quick


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "fault",
    ["", ",,", " , ,", "1,2", "1,2,a,", "1,2,a,4", "remark", "u,v,y", " 1,  2, b", f"1,{'2' * 2**17}1,a"],
    ids=len,
)
def test_lines_that_are_cut_late_are_read_as_the_csv_module_reads_them(monkeypatch, end, fault):
    rows = [f"{row % 7},{row % 5}.25,{'ab'[row % 2]}" for row in range(600)]
    content = end.join(["A title", "u,v,y", *rows[:550], fault, *rows[550:]]).encode()
    plain = outcome(content, {})
    monkeypatch.setattr(delimited, "_MANY_COLUMNS", 1)
    assert outcome(content, {}) == plain


def test_a_shape_keeps_only_whether_a_run_of_digits_starts_with_a_zero():
    pool = ValuePool(pa.array(["x", "10", "0", "", "-0.0250", "ü90 09"], pa.large_string())[1:])
    shapes = ["11", "0", "", "-0.0111", "ü11 01"]
    assert [pool.shaped(f"^{re.escape(shape)}$".replace("\\ ", " ")).tolist() for shape in shapes] == np.eye(5).tolist()


def plain_digests(column):
    """A column's former hashes, from each row's cell in turn."""

    def bare(text):
        if re.fullmatch(r"[+-]?\d*[.,]\d+([eE][+-]?\d{1,3})?", text) and re.search(r"(\d[.,]?){16}", text):
            text = f"{float(text.replace(',', '.')):.14e}"
        text = "" if text in NO_NUMBER else pc.utf8_lower(text).as_py()
        return re.sub(r"e[+-]?\d+$|[!-/:-@\[-`{-~ ’–]", "", text).strip("0").encode()

    rows = [bare(column.text(row)) for row in range(ROWS)]
    distinct = sorted(set(rows))
    ranks = np.array([distinct.index(each) + 1 for each in rows], "<i8")
    text = hashlib.sha256(b"\n".join(distinct)).digest()
    return len(distinct) > 1 and [
        hashlib.sha256(text + each.tobytes()).digest() for each in (np.bincount(ranks), ranks)
    ]


def test_the_former_fingerprint_is_that_of_each_cell_in_turn():
    table = read_table(io.BytesIO(random_file(0)[0]), HeaderHints(["y"]), np.inf)
    left_out = ("count", "date", "version")
    counting = [each for name, each in zip(table.header, table.columns, strict=True) if not name.startswith(left_out)]
    digests = [*filter(None, map(plain_digests, counting))]
    unordered, ordered = (b"".join(sorted(each)) for each in zip(*digests, strict=True))
    assert former_fingerprints(table) == (
        hashlib.sha256(b"table" + unordered).hexdigest(),
        hashlib.sha256(ordered).hexdigest(),
    )


def test_rounding_to_fifteen_digits_is_pythons_own():
    random = np.random.default_rng(0)
    powers = 10.0 ** np.arange(-30, 31)
    halves = (random.integers(10**14, 10**15, 5000) + 0.5) / 10.0 ** random.integers(23, size=5000)
    edges = np.concatenate([powers, powers * (1 - 4e-16), halves])
    spread = random.normal(size=50_000) * random.choice(powers, 50_000)
    numbers = np.concatenate([spread, edges, *(np.nextafter(edges, side) for side in (0, np.inf))])
    numbers = np.append(numbers, [0, -0.0, np.inf, -np.inf, 5e-324, 1.7e308])
    written = [f"{number:.14e}" for number in numbers]
    assert rounded(numbers).tobytes() == np.array([*map(float, written)]).tobytes()
    digits = [text.partition("e")[0].replace(".", "").strip("-0") for text in written]
    assert [text.strip("0") for text in rounded_digits(numbers).to_pylist()] == digits
