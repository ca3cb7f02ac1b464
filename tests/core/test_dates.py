"""A column of dates: how it is read, and what a model learns from it."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors

import steadyfit
from steadyfit import DataError, PrivateClassifier
from tests.support.table_releases import released
from tests.support.tables import as_csv, as_xlsx, edited, read

RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.Timestamp("1965-01-01") + pd.to_timedelta(RNG.integers(0, 23_000, 300), "D"))
TIMES = DAYS + pd.to_timedelta(RNG.integers(0, 1440, 300), "min")
CYCLES = ["month", "weekday"]


def visits(dates, like=DAYS):
    return pd.DataFrame({"visit": dates, "age": np.arange(300) % 50, "y": np.where(like.dt.month > 6, "late", "early")})


def info(content, **fields):
    return read(content if isinstance(content, bytes) else as_csv(content), label="y", **fields).info


def test_a_date_becomes_a_trend_a_month_a_weekday_and_an_hour():
    times = TIMES.mask(np.arange(300) % 9 == 0)
    dataset = read(content := as_csv(visits(times)), label="y", test_file=content)
    days = (times - pd.Timestamp("2020-01-01")) / pd.Timedelta("1D")
    cycles = [(times.dt.month - 1, 12), (times.dt.day_of_week, 7), (times.dt.hour, 24)]
    expected = [((days - days.mean()) / days.std(ddof=0)).fillna(0), days.isna()]
    expected += [part == step for part, steps in cycles for step in range(steps)]
    np.testing.assert_allclose(dataset.train.x[:, :-1], np.stack(expected, axis=1), atol=1e-6)
    column = dataset.info.columns[0]
    assert (column.kind, column.parts, column.missing_rows) == ("date", ("trend", *CYCLES, "hour"), 2 * 34)
    assert "became features: 'visit' (trend, month, weekday, hour)" in dataset.info.notes[0]

    raw, schema = dataset.train.raw, dataset.info.table_schema
    assert [(each.kind, each.part) for each in schema.columns[:2]] == [("date", None), ("category", "month")]
    np.testing.assert_allclose(raw.values[:, 0], days)
    for number, form in [(1, "%b"), (2, "%a"), (3, "%-H")]:
        assert [raw.spellings[number][code] for code in raw.codes(number)] == [*times.dt.strftime(form).fillna("")]


@pytest.mark.parametrize(
    ("dates", "form"),
    [
        *((DAYS, form) for form in ["%d.%m.%Y", "%d/%m/%y", "%-m/%-d/%Y", "%m-%d-%Y", "%Y/%-m/%-d", "%d-%b-%y"]),
        *((DAYS, form) for form in ["%A, %B %-d, %Y", "%-d %B %Y", "%d%b%Y", "%Y-%m-%d 00:00:00", "%y-%m-%d"]),
        *((TIMES, form) for form in ["%Y-%m-%dT%H:%M:%S.000Z", "%-m/%-d/%Y %-I:%M %p", "%d.%m.%Y, %H:%M"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_each_way_to_write_dates_gives_the_same_data_set_and_cells(dates, form):
    clean, written = (read(as_csv(visits(each)), label="y") for each in (dates, dates.dt.strftime(form)))
    assert written.info.sha256 == clean.info.sha256
    np.testing.assert_array_equal(written.train.raw.values, clean.train.raw.values)


def test_typed_dates_and_those_with_a_zone_do_too():
    zoned = visits(TIMES.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"))
    files = [as_xlsx(visits(TIMES)), visits(TIMES).to_parquet(), zoned.to_parquet(), as_csv(zoned)]
    assert {info(content).sha256 for content in files} == {info(visits(TIMES)).sha256}
    compact = info(visits(DAYS.dt.strftime("%Y%m%d")), columns={"visit": "date"})
    assert (compact.sha256, compact.notes) == (info(visits(DAYS)).sha256, ())


def test_a_time_of_day_is_an_hour_alone_and_a_version_is_no_date():
    dataset = read(content := as_csv(visits(TIMES.dt.strftime("%-I:%M %p"))), label="y", test_file=content)
    assert dataset.train.x[:, :24].argmax(axis=1).tolist() == TIMES.dt.hour.tolist()
    assert (dataset.info.shape, dataset.info.columns[0].parts) == ((25,), ("hour",))
    assert info(visits([f"{1 + n % 3}.{1 + n % 7}.{10 + n % 5}" for n in range(300)])).columns[0].kind == "ignored"


def test_day_and_month_that_can_be_read_in_two_ways_get_a_message_until_the_order_is_declared():
    early = DAYS - pd.to_timedelta(DAYS.dt.day - 1 - np.arange(300) % 12, "D")
    unclear = info(frame := visits(early.dt.strftime("%m/%d/%Y")))
    assert (unclear.columns[0].kind, unclear.shape) == ("ignored", (1,))
    for message in (unclear.notes[0], unclear.table_schema.fault):
        assert "column 'visit'" in message
        assert "can be read in two ways" in message
    with pytest.raises(DataError, match="an `order`"):
        info(frame, columns={"visit": "date"})
    with pytest.raises(DataError, match="can be read in two ways"):
        PrivateClassifier().fit(frame[["visit"]], frame.y)
    clean = info(visits(early)).sha256
    assert info(frame, columns={"visit": {"order": "mdy"}}).sha256 == clean
    assert info(visits(early.dt.strftime("%d.%m.%Y"))).sha256 == clean


@pytest.mark.parametrize("cell", ["soon", "30/02/2024", "03/25/2024", "25/03/2024 24:61", "14:30"])
def test_a_cell_that_is_no_date_is_named(cell):
    content = edited(visits(DAYS.dt.strftime("%d/%m/%Y")), 7, "visit", cell)
    words = f"Row 7, column 'visit': '{cell}' is not a date"
    assert words in info(content).notes[0]
    with pytest.raises(DataError, match=words):
        info(content, columns={"visit": "date"})
    assert info(content, columns={"visit": {"missing": [cell]}}).columns[0].missing_rows == 1


def test_dates_do_not_change_a_tables_ledger():
    assert info(visits(DAYS)).lineage == info(visits(DAYS), columns={"visit": "ignored"}).lineage


@pytest.mark.parametrize("protects", ["replica", "everyone"])
def test_a_release_learns_the_month_and_reads_new_dates_in_the_uploads_order(protects, tmp_path):
    path = released(as_csv(visits(DAYS.dt.strftime("%d/%m/%Y"))), tmp_path, protects)
    with safetensors.safe_open(path, "numpy") as file:
        assert json.loads(file.metadata()["steadyfit"])["format"] == 3
    model, new = steadyfit.load_release(path), DAYS + pd.Timedelta("100D")
    assert np.mean(model.predict(visits(new)) == visits(new, new).y) > 0.95
    assert [model.predict({"visit": day, "age": 9}) for day in ("02/11/2001", "11/02/2001")] == [["late"], ["early"]]
    with pytest.raises(DataError, match="'03/25/2001' is not a date"):
        model.predict({"visit": "03/25/2001", "age": 9})


def test_an_estimator_learns_the_weekday():
    days = pd.Series(pd.date_range("2015-01-01", periods=3000))
    model = PrivateClassifier(random_state=0).fit(days.dt.strftime("%m/%d/%Y").to_frame("day"), days.dt.day_of_week > 4)
    assert model.score(days.to_frame("day"), days.dt.day_of_week > 4) == 1


@pytest.mark.parametrize("mark", "/.")
def test_a_short_year_that_may_come_first_is_not_taken_for_the_day(mark):
    recent = pd.Series(pd.date_range("2023-01-01", periods=300, freq="2D"))
    clean, year_first = info(visits(recent)).sha256, visits(recent.dt.strftime(f"%y{mark}%m{mark}%d"))
    for message in (info(year_first).notes[0], info(year_first).table_schema.fault):
        assert "can be read in two ways" in message
    assert info(year_first, columns={"visit": {"order": "ymd"}}).sha256 == clean
    assert info(visits(recent.dt.strftime(f"%d{mark}%m{mark}%y"))).sha256 == clean


@pytest.mark.parametrize("protects", ["replica", "everyone"])
def test_a_short_year_that_lands_in_the_future_is_named(protects, tmp_path):
    words = "'12-Mar-49' was read as a future date"
    assert words in info(edited(visits(DAYS.dt.strftime("%d-%b-%Y")), 7, "visit", "12-Mar-49")).columns[0].note
    model = steadyfit.load_release(released(as_csv(visits(DAYS)), tmp_path, protects))
    with pytest.warns(UserWarning, match=words):
        short = model.predict_proba({"visit": "12-Mar-49", "age": 9})
    np.testing.assert_array_equal(short, model.predict_proba({"visit": "12-Mar-2049", "age": 9}))
