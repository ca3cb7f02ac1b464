"""A table as people save it is the same data set as a clean one, or is refused with the row and column."""

import io
import re
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

from steadyfit.base.errors import DataError
from tests.support.tables import as_csv, as_xlsx, as_zip, edited, patients, read

TABLE = patients()
CLEAN = as_csv(TABLE)
LINES = CLEAN.splitlines(keepends=True)
EUROPEAN = as_csv(TABLE, sep=";", decimal=",")


def with_line(number, line):
    return b"".join([*LINES[: number - 1], line, *LINES[number - 1 :]])


def grouped(mark):
    return TABLE.assign(income=[f"{income:,}".replace(",", mark) for income in TABLE["income"]])


def by_r(separator, decimal=".", quoting=2):
    """As R's write.table has it: with row names, which have gaps, and no cell above them."""
    rows = TABLE.set_axis([str(3 * row + 1) for row in range(120)])
    text = rows.to_csv(sep=separator, index_label=False, quoting=quoting)
    return re.sub(r"(?<=\d)\.(?=\d)", decimal, text).encode()


def workbook(change, frame=TABLE, **options):
    book = openpyxl.load_workbook(io.BytesIO(as_xlsx(frame, **options)))
    change(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def with_notes_first(book):
    book["Sheet1"]["A1"] = "Trial results"
    book.create_sheet("About", 0).append(["Source", "the ward"])


SAVED = {
    "semicolons and decimal commas": lambda: EUROPEAN,
    "quoted decimal commas": lambda: as_csv(TABLE, decimal=","),
    "tabs": lambda: as_csv(TABLE, sep="\t"),
    "bars": lambda: as_csv(TABLE, sep="|"),
    "spaces between the cells": lambda: as_csv(TABLE, sep=" "),
    "a BOM": lambda: as_csv(TABLE, "utf-8-sig"),
    "Windows": lambda: as_csv(TABLE, "cp1252", sep=";", lineterminator="\r\n"),
    "UTF-16": lambda: as_csv(TABLE, "utf-16", sep="\t"),
    "UTF-16 with no BOM": lambda: as_csv(TABLE, "utf-16-le"),
    "UTF-32": lambda: as_csv(TABLE, "utf-32"),
    "old Mac line ends": lambda: as_csv(TABLE, lineterminator="\r"),
    "separate accents": lambda: unicodedata.normalize("NFD", CLEAN.decode()).encode(),
    "a title": lambda: b"Trial results, 2024\n# exported today\n\n" + CLEAN,
    "group names above the header": lambda: b"Facts,,,,Result\n" + CLEAN,
    "a hint for Excel": lambda: b"sep=;\n" + EUROPEAN,
    "blank rows": lambda: with_line(9, b"\n  \n,,,,\n") + b"\n,,,,\n",
    "spaces": lambda: as_csv(TABLE, quoting=1).replace(b",", b" , ").replace(b"Le L", "Le\xa0 L".encode()),
    "a separator ending each row": lambda: CLEAN.replace(b"\n", b",\n"),
    "no header": lambda: as_csv(TABLE, header=False),
    "no header, with decimal commas": lambda: as_csv(TABLE, header=False, sep=";", decimal=","),
    "an index": lambda: as_csv(TABLE, index=True),
    "commas between thousands": lambda: as_csv(grouped(",")),
    "points between thousands": lambda: as_csv(grouped("."), sep=";", decimal=","),
    "exponents": lambda: as_csv(TABLE, float_format="%.6E"),
    "NumPy's digits": lambda: as_csv(TABLE, float_format="%.18e"),
    "another case": lambda: CLEAN.replace(b"Geheilt", b"GEHEILT", 1).replace(b"Le Locle", b"le locle.", 1),
    "Parquet": TABLE.to_parquet,
    "Parquet with an index and other types": TABLE.astype({"town": "category", "dose": "float32"})
    .set_axis(np.arange(120) ** 2)
    .to_parquet,
    "xlsx": lambda: as_xlsx(TABLE),
    "xlsx with a title and notes": lambda: workbook(with_notes_first, startrow=3, startcol=2),
}


@pytest.fixture(scope="module")
def clean():
    return read(CLEAN, label="outcome").info


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.slow
def test_it_is_the_same_data_set_with_the_same_ledger(how, clean):
    for label in ["-1"] if "no header" in how else ["-1", "Outcome"]:
        info = read(SAVED[how](), label=label).info
        assert (info.sha256, info.lineage, info.labels) == (clean.sha256, clean.lineage, clean.labels)
        assert [c.categories for c in info.columns if c.kind == "category"] == [("Genève", "Le Locle", "Zürich")]


@pytest.mark.parametrize("how", [(" ",), (" ", ","), ("\t",), ("\t", ".", 0), (",",), (";", ",")], ids=repr)
def test_rs_write_table_gives_the_same_data_set(how, clean):
    for label in ("outcome", "-1"):
        assert read(by_r(*how), label=label).info.sha256 == clean.sha256


def test_row_names_may_be_words_and_a_quote_in_a_value_may_follow_a_backslash():
    rows = [f"gene{n}\t{n % 7}\t{'ab'[n % 2]}" for n in range(40)]
    info = read("\n".join(["level\ty", *rows]).encode(), label="y").info
    assert (info.shape, "taken for its name" in info.notes[0]) == ((1,), True)
    rows = [f'"{n}" "{n % 2}\\" pipe" "{"ab"[n % 2]}"' for n in range(40)]
    info = read("\n".join(['"part" "y"', *rows]).encode(), label="y").info
    assert info.columns[1].categories == ('0" pipe', '1" pipe')


@pytest.mark.parametrize("first", ["{}.5".format, lambda n: n * 37 % 101, lambda n: f"{1900 + n}-03-01"])
def test_measurements_are_not_taken_for_row_names_when_the_last_column_lacks_a_name(first):
    rows = [f"{first(n)};{n % 7};{'ab'[n % 2]};seen" for n in range(40)]
    with pytest.raises(DataError, match=r"has 4 cell\(s\) where the header has 3.*give each column a name"):
        read("\n".join(["price;age;y", *rows]).encode(), label="y")


def test_commas_in_the_values_of_a_tab_separated_file_do_not_part_them():
    frame = pd.DataFrame({"drugs": ["a, b, c, d", "a, e, f, g"] * 20, "y": ["no", "yes"] * 20})
    assert read(as_csv(frame, sep="\t"), label="y").info.columns[0].categories == ("a, b, c, d", "a, e, f, g")


def test_what_was_assumed_is_said():
    def said(how):
        info = read(SAVED[how](), label="-1").info
        return " ".join([*info.notes, *(column.note or "" for column in info.columns)])

    assert re.search("read as cp1252, as in .*Zürich", said("Windows"))
    assert "starts in row 4" in said("a title")
    assert "'GEHEILT' was read as 'Geheilt'" in said("another case")
    assert "was read as 76690" in said("points between thousands")
    assert "The sheet 'Sheet1'" in said("xlsx with a title and notes")
    assert read(SAVED["xlsx with a title and notes"](), label="7").info.columns[-1].name == "outcome"
    assert said("tabs").strip() == ""


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ("Größe €", "São")),
        ("cp1250", ("kobieta", "mężczyzna")),
        ("cp1254", ("hayır", "öğrenci")),
        ("cp1251", ("Казань", "Москва")),
        ("cp932", ("はい", "東京と大阪")),
    ],
)
def test_windows_code_pages_keep_their_words(encoding, words):
    frame = pd.DataFrame({"x": np.arange(30) % 7, "y": words * 15})
    assert read(as_csv(frame, encoding), label="y").info.labels == words


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.slow
def test_one_accent_at_the_end_of_a_large_file_is_kept(encoding):
    frame = pd.DataFrame({"x": np.arange(60_000) % 7, "y": ["Bern", "Basel"] * 29_999 + ["Bern", "Genève"]})
    assert read(as_csv(frame, encoding), label="y").info.labels == ("Basel", "Bern", "Genève")


@pytest.mark.parametrize("every", [1, 150], ids=["often", "seldom"])
@pytest.mark.parametrize(
    ("encoding", "column", "words"),
    [
        ("cp1252", "año", ("España", "Logroño", "Málaga")),
        ("cp1252", "price £", ("low", "high")),
        ("cp1252", "area m²", ("low", "high")),
        ("cp1252", "city", ("København", "Århus")),
        ("cp1250", "city", ("Łódź", "Wrocław")),
        ("cp1251", "city", ("Москва", "Казань")),
        ("cp932", "city", ("さいたま", "東京")),
    ],
)
def test_a_table_in_a_code_page_has_the_ledger_of_its_utf8_copy(encoding, column, words, every):
    cells = [words[row // every % len(words)] if row % every == 0 else "other" for row in range(600)]
    frame = pd.DataFrame({"weight": np.arange(600) * 1.37, column: cells, "y": ["yes", "no"] * 300})
    ours, clean = (read(as_csv(frame, each), label="y").info for each in (encoding, "utf-8"))
    assert (ours.columns, ours.origin) == (clean.columns, clean.origin)


def test_control_characters_in_cells_do_not_make_a_table_binary():
    assert read(b"x,y\n" + b"a\x1b[0m,1\nb\x01\x02,2\n" * 20, label="y").info.labels == ("1", "2")


@pytest.mark.parametrize("name", ["BMI", "MZ", "ID3", "PAR1"])
def test_a_first_column_may_be_named_like_the_signature_of_a_binary_format(name):
    info = read(f"{name},y\n".encode() + b"1,a\n2,b\n" * 5, label="y").info
    assert (info.columns[0].name, info.notes) == (name, ())


def test_each_way_to_write_a_missing_value_is_the_same():
    for column, marks in {"dose": ["?", "NA", " n/a ", "NaN", "#DIV/0!", "-"], "town": ["?", "NA", "NULL"]}.items():
        infos = [read(edited(TABLE, 5, column, mark), label="outcome").info for mark in ["", *marks]]
        assert len({info.sha256 for info in infos}) == 1
        assert [each.name for each in infos[-1].columns if each.missing_rows == 1] == [column]


def stray_cell(book):
    book.active["XFD1048576"] = "oops"


REFUSED = [
    (lambda: edited(TABLE, 7, "dose", "about 3"), "Row 7, column 'dose': 'about 3' is not a number"),
    (lambda: edited(TABLE, 7, "dose", "inf"), "Row 7, column 'dose': 'inf' is not a number"),
    (lambda: edited(TABLE, 7, "dose", "1e99"), "Row 7, column 'dose': '1e99' is too large"),
    (lambda: edited(TABLE, 8, "weight", "71,5"), "Row 8, column 'weight': '71,5' has another decimal mark"),
    (lambda: b"Title\n\n" + edited(TABLE, 9, "outcome", "?"), "Row 11, column 'outcome': '?' is no label"),
    (lambda: as_xlsx(TABLE.astype(object).replace({TABLE["dose"][2]: "x"}), startrow=2), "Row 6, column 'dose': 'x'"),
    (lambda: as_csv(TABLE.assign(weight=TABLE["weight"].astype(str) + " kg")), "column 'weight': '"),
    (lambda: as_csv(TABLE.assign(dose=[f"{n}{'-' * (n % 2)}" for n in range(120)])), "'1-' is a number with a unit"),
    (lambda: as_csv(grouped(".")[["income", "outcome"]], sep=";"), "may have a decimal mark or a mark between"),
    (lambda: with_line(4, b"1,Bern,0,5,70,Geheilt\n"), "Row 4, which starts with '1', has 6 cell(s)"),
    (lambda: CLEAN + b"1200,Bern", "Row 122, which starts with '1200', has 2 cell(s)"),
    (lambda: with_line(4, b'1,Bern,1,70,"Geheilt\n'), "Row 4 opens a quote"),
    (lambda: with_line(2, b"CHF,,mg,kg,\n"), "Row 2, column 'outcome': an empty cell"),
    (lambda: with_line(30, LINES[0]), "Row 30 repeats the header"),
    (lambda: CLEAN + b"Total,,9,9,9\n", "Row 122, column 'income': 'Total' seems to start a row of totals"),
    (lambda: with_line(6, "1,Zürich,1,70,Geheilt\n".encode("cp1252")), "Row 6 is not in the encoding"),
    (lambda: CLEAN + "1200,Zü".encode()[:-1], "Row 122 is not in the encoding"),
    (lambda: CLEAN.replace(b"weight", b"dose"), "Columns 3 and 4 are both named 'dose'"),
    (lambda: CLEAN.replace(b"outcome", b"outcomes"), "Did you mean 'outcomes'"),
    (lambda: as_csv(TABLE, header=False), "No row names the columns"),
    (lambda: as_csv(TABLE, sep=":"), "only one column"),
    (lambda: with_line(2, b"(CHF),(name),[mg],(kg),(class)\n"), "Row 2, column 'income': '(CHF)' seems to start a row"),
    (lambda: b"dose,outcome\n7,25,a\n8,5,b\n10,75,a\n", "Row 2, which starts with '7', has 3 cell(s)"),
    (lambda: LINES[0], "No rows follow the header"),
    (lambda: b" \n", "empty"),
    (lambda: np.random.default_rng(0).bytes(5000), "not a CSV"),
    (lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "old .xls"),
    (lambda: as_zip({"table.csv": CLEAN}), "If it holds a table, unpack it"),
    (lambda: TABLE.to_parquet()[:-20], "cut off"),
    (lambda: TABLE.to_parquet(compression=None).replace(b"Le Locle", b"Le \xffocle"), "whole Parquet file"),
    (lambda: as_xlsx(TABLE)[:-50], "cut off"),
    (lambda: workbook(lambda book: book.copy_worksheet(book.active)), "could each be the table"),
    (lambda: workbook(stray_cell), "row 1,048,576 and column XFD"),
]


@pytest.mark.parametrize(("content", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_a_fault_is_named(content, words):
    with pytest.raises(DataError) as refusal:
        read(content(), label="outcome")
    assert words in str(refusal.value)


def test_a_number_that_can_be_read_in_two_ways_follows_the_declaration():
    content = b"x;y\n" + b"1.500;a\n2.500;b\n" * 5
    means = [read(content, label="y", columns={"x": {"decimal": mark}}).info.columns[0].mean for mark in ".,"]
    assert means == [2, 2000]
    frame = pd.DataFrame({"x": [1.125, 2.875] * 5, "y": ["a", "b"] * 5})
    for typed in (as_xlsx(frame), frame.to_parquet()):
        assert read(typed, label="y", columns={"x": {"decimal": ","}}).info.columns[0].mean == 2


def test_a_first_row_that_could_be_either_is_asked_about():
    content = as_csv(TABLE.set_axis(["income", "town", "2023", "2024", "outcome"], axis=1))
    with pytest.raises(DataError, match="whether row 1 names the columns"):
        read(content, label="5")
    assert read(content, label="5", header=True).info.train_rows == read(content, label="outcome").info.train_rows == 96
    assert read(as_csv(TABLE, header=False), label="5", header=False).info.header is False


def test_cells_that_are_merged_downwards_share_their_value():
    def merge(book):
        book.active.merge_cells("B2:B4")

    frame = TABLE.sort_values("town")
    assert read(workbook(merge, frame), label="-1").info.sha256 == read(as_csv(frame), label="-1").info.sha256


def test_small_files_that_unpack_to_much_are_refused():
    repeated = pd.DataFrame({"x": ["long " * 2000] * 300, "y": ["a", "b"] * 150})
    zeros = pd.DataFrame({"x": np.zeros(200_000), "y": 0})
    wide = as_csv(pd.DataFrame({"x": [f"k{n % 500}" for n in range(2000)], "y": ["a", "b"] * 1000}))
    for content in (as_xlsx(repeated), repeated.to_parquet(), zeros.to_parquet(), wide):
        assert len(content) < 30_000
        with pytest.raises(DataError, match="past the limit of 1,000,000"):
            read(content, 10**6, label="y")
