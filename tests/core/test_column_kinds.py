"""Columns that are not what they first seem: ids, amounts, durations, constants and a class named None."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest

from steadyfit import DataError, PrivateClassifier
from steadyfit.data.frames import frames_as_csv
from tests.support.tables import as_csv, as_xlsx, edited, read

ROWS = 200
RNG = np.random.default_rng(0)
RISING = np.sort(RNG.choice(900, ROWS, replace=False)) + 1
LARGE = RNG.choice(np.arange(10_000, 900_000), ROWS, replace=False)
WAITS = pd.Series(pd.to_timedelta(LARGE, "s"))


def table(values, name="v"):
    return pd.DataFrame({name: values, "dose": np.arange(ROWS) % 7, "y": ["a", "b"] * (ROWS // 2)})


def kinds(frame):
    """The first column's kind in the upload's own encoding, and in the schema."""
    info = read(as_csv(frame), label="y").info
    assert info.table_schema.fault is None
    first = info.table_schema.columns[0]
    return info.columns[0].kind, first.kind if first.position == 1 else "ignored"


def assert_read_as(content, expected, unit, **options):
    """Checks both the upload's own encoding and the schema's cells."""
    dataset = read(content, label="y", test_file=content, **options)
    column = dataset.info.columns[0]
    assert (column.unit, dataset.info.table_schema.columns[0].unit) == (unit, unit)
    np.testing.assert_allclose(dataset.train.x[:, 0] * column.std + column.mean, expected, atol=1e-6 * column.std)
    np.testing.assert_allclose(dataset.train.raw.values[:, 0], expected)


@pytest.mark.parametrize("name", ["X", "X.1", "...1", "V1", "Row.names", "rowname", "Unnamed: 0.1", "index"])
def test_row_names_that_were_saved_as_a_column_are_ignored_in_any_order(name):
    for numbers in (RISING, 1000 * RISING, np.roll(RISING[::-1], 50)):
        assert kinds(table(numbers, name)) == ("ignored", "ignored")


def test_a_sorted_measurement_and_a_coordinate_are_no_row_names():
    for frame in (table(RISING, "income"), table(LARGE, "X"), table(RISING // 9, "X"), table(RISING / 8, "X")):
        assert kinds(frame) == ("number", "number")


def letters(number, count):
    return "".join(chr(65 + number // 26**place % 26) for place in range(count))


@pytest.mark.parametrize(
    "spell",
    [
        lambda n: f"{n}-{letters(n, 5)}",
        lambda n: f"{n}{letters(n, 2)}",
        lambda n: f"{n}-A",
        lambda n: f"{['A/5', 'STON/O2.', 'PC'][n % 3]} {n}" if n % 4 == 0 else "LINE" if n % 50 == 1 else n,
        lambda n: f"{n}{letters(n, 1)}" if n % 7 == 0 else n,
    ],
    ids=["a hyphen", "letters", "one ending", "tickets", "stock codes"],
)
def test_ids_with_letters_are_ignored(spell):
    assert kinds(table([*map(spell, LARGE)])) == ("ignored", "ignored")


def test_codes_that_repeat_are_categories_unless_they_are_too_many():
    assert kinds(table(np.resize(["250", "401", "414", "428", "V57", "V45", "E909"], ROWS))) == ("category", "category")
    invoices = [f"C{n}" if n % 9 == 0 else n for n in range(53_000, 54_200)] * 3
    frame = pd.DataFrame({"invoice": invoices, "dose": np.arange(3600) % 7, "y": ["a", "b"] * 1800})
    assert read(as_csv(frame), label="y").info.columns[0].kind == "ignored"


@pytest.mark.parametrize("strays", [["About 3", "Over 90", "Over 80"], ["70kg", "71kg", "72kg"], ["5%"], ["3 days"]])
def test_stray_text_does_not_turn_numbers_into_codes_or_give_them_a_unit(strays):
    with pytest.raises(DataError, match=f"Row 2.*'{strays[0]}' is"):
        read(as_csv(table([*strays, *LARGE[len(strays) :]])), label="y")


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


SIGNED = (LARGE - 200_000) / 100


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize(
    ("values", "spell", "unit"),
    [
        (LARGE, "${:,}".format, "$"),
        (SIGNED, lambda x: f"{'-' * int(x < 0)}£{abs(x):,.2f}", "£"),
        (np.append(SIGNED[1:], 0), lambda x: f"$ ({-x:,.2f})" if x < 0 else f"$ {x:,.2f}" if x else "$ -", "$"),
        (SIGNED, lambda x: european(f"{x:,.2f}\xa0€"), "€"),
        (SIGNED, lambda x: f"CHF {x:,.2f}".replace(",", "'"), "CHF"),
        (SIGNED, "{:.2f}%".format, "%"),
        (SIGNED, lambda x: european(f"{x:.2f} %"), "%"),
    ],
    ids=["dollars", "pounds", "accounting", "euros", "francs", "per cent", "per cent with a comma"],
)
@pytest.mark.slow
def test_money_and_percentages_are_numbers(values, spell, unit, separator):
    assert_read_as(as_csv(table([*map(spell, values)]), sep=separator), values, unit)


def test_money_can_be_declared_a_number_and_be_a_target():
    content = as_csv(table([f"${n:,}" for n in LARGE]))
    declared = read(content, label="y", test_file=content, columns={"v": {"mean": 0, "std": 1}})
    target = read(content, label="v", test_file=content, task="regression")
    assert declared.train.x[:, 0].tolist() == target.train.y.tolist() == LARGE.tolist()
    assert target.info.table_schema.fault is None


def test_two_currencies_are_refused_and_a_few_prices_stay_categories():
    with pytest.raises(DataError, match=r"Row 9, column 'v': '€5' is in €, and the column's values are in \$"):
        read(edited(table([f"${n}" for n in LARGE]), 9, "v", "€5"), label="y")
    assert kinds(table(["$5", "$10", "$20", "Free"] * 50)) == ("category", "category")


def test_durations_are_seconds_in_every_unit_and_format():
    contents = [table(WAITS.dt.as_unit(unit)).to_parquet() for unit in ("s", "ms", "us", "ns")]
    python = [str(datetime.timedelta(seconds=int(seconds))) for seconds in LARGE]
    for content in (*contents, frames_as_csv({"file": table(WAITS)}, None)[0]["file"], as_xlsx(table(python))):
        assert_read_as(content, LARGE, "seconds")
    mixed = read(contents[3], label="y", test_file=contents[1])
    np.testing.assert_array_equal(mixed.train.x, mixed.test.x)
    assert "Durations were read as seconds: 'v'" in mixed.info.notes[0]
    with pytest.raises(DataError, match=r"test_file: .* is in seconds, and the column's values are bare numbers"):
        read(as_csv(table(LARGE)), label="y", test_file=contents[1])


def test_an_estimator_reads_durations_in_every_unit():
    waits = pd.DataFrame({"wait": pd.to_timedelta(np.arange(2000) % 90, "min").as_unit("ns")})
    model = PrivateClassifier(random_state=0).fit(waits, waits.wait > pd.Timedelta("45min"))
    for dtype in ("timedelta64[s]", "duration[ms][pyarrow]", object, "category"):
        np.testing.assert_array_equal(model.predict_proba(waits.astype(dtype)), model.predict_proba(waits))
    assert model.score(waits, waits.wait > pd.Timedelta("45min")) > 0.9


@pytest.mark.parametrize(
    "pair", [(0, 5.55112e-17), (0.3, 0.1 + 0.2), (1, 0.99999994), (0, 0.1 + 0.2 - 0.3), (1e6 / 3, 1e6 / 3 + 1e-10)]
)
def test_a_column_that_differs_only_by_rounding_is_constant(pair):
    frame = table(np.resize(pair, ROWS))
    assert kinds(frame) == ("ignored", "number")
    assert read(as_csv(frame), label="y", columns={"v": "number"}).info.columns[0].std == 1


@pytest.mark.parametrize("pair", [(1.6e-19, 3.2e-19), (1_700_000_000, 1_700_000_001), (47.376887, 47.37689)])
def test_a_small_difference_that_was_measured_is_kept(pair):
    assert kinds(table(np.resize(pair, ROWS))) == ("number", "number")


def test_none_is_a_class_among_words_and_a_gap_among_answers():
    def labelled(*classes):
        return read(as_csv(table(LARGE).assign(y=np.resize(classes, ROWS))), label="y").info

    info = labelled("None", "Mild", "Severe")
    assert info.labels == info.table_schema.label.categories == ("Mild", "None", "Severe")
    assert "'None' was read as a class" in info.columns[-1].note
    for classes in [("None", "yes", "no"), ("None", "0", "1"), ("NA", "EU"), ("None", *["a", "b"] * 20)]:
        with pytest.raises(DataError, match=f"'{classes[0]}' .*list the label's `categories`"):
            labelled(*classes)


@pytest.mark.parametrize(
    "names",
    [[*RISING[:-1], RISING[0]], [*RISING[:-1], "1e+05"], [*RISING[:130], *(f"{name}.1" for name in RISING[:70])]],
    ids=["a repeated row", "an exponent", "resampled rows"],
)
def test_row_names_are_ignored_though_some_are_no_whole_numbers_of_their_own(names):
    assert kinds(table(names, "X")) == kinds(table(names, "rowid")) == ("ignored", "ignored")


def test_a_few_stray_codes_among_measurements_are_refused():
    for numbers in (LARGE / 100, LARGE % 70):
        with pytest.raises(DataError, match=r"Row 2 \(and 2 more\).*'E0' is not a number"):
            read(as_csv(table(["E0", "E1", "E2", *numbers[3:]])), label="y")


def test_many_codes_among_measurements_get_a_note_whose_remedy_works():
    content = as_csv(table([*["E0", "E1", "E2"] * 5, *LARGE[15:] % 70]))
    [note] = read(content, label="y").info.notes
    assert "'E0' is a code, so the column's numbers were taken for codes too" in note
    mended = read(content, label="y", columns={"v": {"missing": ["E0", "E1", "E2"]}}).info
    assert (mended.columns[0].kind, mended.notes) == ("number", ())


@pytest.mark.parametrize(("form", "unit"), [("{:,} €", "€"), ("R$ {:,}", "R$")])
def test_money_with_a_point_before_three_digits_needs_its_mark(form, unit):
    content = as_csv(table([european(form.format(amount)) for amount in LARGE // 100]))
    with pytest.raises(DataError, match="may have a decimal mark or a mark between thousands"):
        read(content, label="y")
    with pytest.raises(DataError, match="may have a decimal mark or a mark between thousands"):
        PrivateClassifier().fit(pd.read_csv(io.BytesIO(content))[["v"]], table(LARGE).y)
    assert_read_as(content, LARGE // 100, unit, columns={"v": {"decimal": ","}})


def test_lengths_of_time_under_a_day_are_seconds_if_they_are_brief_or_declared():
    def clocks(seconds):
        return as_csv(table([f"{each // 3600}:{each // 60 % 60:02}:{each % 60:02}" for each in seconds]))

    for seconds in (LARGE % 600, 7200 + LARGE % 9000, [90_000, *LARGE[1:] % 9000], np.resize([30, 90], ROWS)):
        assert_read_as(clocks(seconds), seconds, "seconds")
    assert read(clocks(LARGE % 86_400), label="y").info.columns[0].parts == ("hour",)
    assert_read_as(clocks(LARGE % 86_400), LARGE % 86_400, "seconds", columns={"v": "number"})
