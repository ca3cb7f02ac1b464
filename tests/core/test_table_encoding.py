"""From a table's columns to features, and the same for the rows that a release is asked about."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import steadyfit
from steadyfit.base.errors import DataError
from tests.core.test_releases import FAINT
from tests.support.mechanisms import release_of
from tests.support.runs import Run
from tests.support.tables import as_csv, as_xlsx, edited, patients, read

TABLE, OTHERS = patients(), patients(40, seed=1)


def columns_of(frame, **fields):
    return {column.name: column for column in read(as_csv(frame), **{"label": "outcome", **fields}).info.columns}


def by_scikit_learn(fitted_on, frame):
    steps = [(StandardScaler(), ["income"]), (OneHotEncoder(), ["town"]), (StandardScaler(), ["dose", "weight"])]
    return make_column_transformer(*steps).fit(fitted_on).transform(frame)


def test_features_are_scikit_learns_fitted_on_the_training_rows_alone():
    dataset = read(as_csv(TABLE), label="outcome")
    train, test = TABLE.iloc[dataset.source_rows], TABLE.drop(dataset.source_rows)
    for rows, frame in ((dataset.train, train), (dataset.test, test)):
        np.testing.assert_allclose(rows.x, by_scikit_learn(train, frame), atol=1e-6)
        assert [dataset.info.labels[y] for y in rows.y] == frame["outcome"].tolist()
    assert test["outcome"].value_counts().to_dict() == (TABLE["outcome"].value_counts() / 5).round().to_dict()


def test_with_public_rows_the_encoding_does_not_depend_on_the_private_ones():
    dataset = read(
        as_csv(TABLE), label="outcome", public_file=as_xlsx(OTHERS.iloc[:, ::-1]), test_file=as_csv(TABLE[:9])
    )
    np.testing.assert_allclose(dataset.train.x, by_scikit_learn(OTHERS, TABLE), atol=1e-6)
    assert (len(dataset.train), len(dataset.test), len(dataset.public)) == (120, 9, 40)

    odd = patients(seed=2).assign(weight=70.0)
    odd.loc[3, ["town", "dose"]] = "Timbuktu", np.nan
    usual, unusual = (columns_of(frame, public_file=as_csv(OTHERS)) for frame in (TABLE, odd))
    for name, column in unusual.items():
        assert column.model_copy(update={"missing_rows": 0, "unknown_rows": 0, "note": None}) == usual[name]
        assert column.from_private_rows == ()
    assert (unusual["town"].unknown_rows, unusual["town"].note[:33]) == (1, "Row 5, column 'town': 'Timbuktu' ")


def test_private_rows_cannot_pass_for_public_ones():
    with pytest.raises(DataError, match="30 of the 30 rows of `public_file`"):
        read(as_csv(TABLE), label="outcome", public_file=as_csv(TABLE[:30]))
    with pytest.raises(DataError, match="30 of the 30 rows of `file` are in `public_file`"):
        read(as_csv(TABLE[:30]), label="outcome", public_file=as_csv(TABLE))
    few_kinds = ["town", "outcome"]  # here different people have equal rows
    assert read(as_csv(TABLE[few_kinds]), label="outcome", public_file=as_csv(OTHERS[few_kinds])).info.public_rows == 40


def test_test_rows_that_are_training_rows_get_a_note():
    def notes(frame, test):
        return " ".join(read(as_csv(frame), label="outcome", test_file=as_csv(test)).info.notes)

    assert "30 of the 30 test rows are training rows too" in notes(TABLE, TABLE[:30])
    assert "30 of the 30 training rows are test rows too" in notes(TABLE[:30], TABLE)
    assert not notes(TABLE, OTHERS)


def test_the_classes_of_a_label_with_no_name_come_from_the_public_rows_too():
    private, public = (as_csv(frame.rename(columns={"outcome": ""})) for frame in (TABLE, OTHERS))
    assert read(private, label="5", public_file=public).info.labels == ("Geheilt", "rückfällig")
    with pytest.raises(DataError, match="'selten' is none of the classes"):
        read(private.replace(b"Geheilt", b"selten", 1), label="5", public_file=public)


def test_a_missing_number_is_the_mean_and_a_flag_and_a_missing_category_is_none():
    content = b"n,c,y\n1,u,a\n3,v,b\n?,,a\n-99.0,unknown,b\n"
    missing = {"n": {"missing": [-99]}, "c": {"missing": ["Unknown"]}}
    dataset = read(content, label="y", test_file=content, columns=missing)
    assert dataset.train.x.tolist() == [[-1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 0, 0], [0, 1, 0, 0]]
    declared = {
        "n": {"mean": 1, "std": 4, "missing": [-99]},
        "c": {"categories": ["w", "V"]},
        "y": {"categories": ["b", "a"]},
    }
    dataset = read(content, label="y", test_file=content, columns=declared)
    assert dataset.train.x.tolist() == [[0, 0, 0], [0.5, 0, 1], [0, 0, 0], [0, 0, 0]]
    assert (dataset.train.y.tolist(), dataset.info.columns[1].unknown_rows) == ([1, 0, 1, 0], 4)


def test_columns_that_hold_no_features_are_ignored_with_the_reason():
    count = np.arange(len(TABLE))
    extra = {
        "row": (count + 1, "numbers the rows"),
        "case_id": (count**2, "numbers the rows"),
        "name": ([f"Patient {number}" for number in count], "text of their own"),
        "seen": ("31.03.2024", "same value"),
        "ward": ("north", "same value"),
        "spare": (None, "no values"),
    }
    frame = TABLE.assign(**{name: values for name, (values, _) in extra.items()})
    columns = columns_of(frame)
    assert all(columns[name].kind == "ignored" and why in columns[name].note for name, (_, why) in extra.items())
    assert read(as_csv(frame), label="outcome").info.sha256 == read(as_csv(TABLE), label="outcome").info.sha256
    declared = columns_of(frame, columns={"row": "number", "weight": "category", "3": "ignored"})
    assert [declared[name].kind for name in ("row", "weight", "dose")] == ["number", "category", "ignored"]


def test_classes_keep_their_spelling_and_numbers_their_order():
    def labels(*classes, **fields):
        return read(as_csv(TABLE.assign(outcome=np.resize(classes, 120))), label="outcome", **fields).info.labels

    assert labels("10", "9", "-1", "9.0") == ("-1", "9", "10")
    assert labels("007", "7", "=1+1", "<b>") == ("007", "7", "<b>", "=1+1")
    assert labels("+", "-") == ("+", "-")
    with pytest.raises(DataError, match=r"Row 3 .* 'Aa' differs from 'AA' only in case"):
        labels("AA", "Aa")
    assert labels("AA", "Aa", "NA", columns={"outcome": {"categories": ["NA", "Aa", "AA"]}}) == ("NA", "Aa", "AA")
    with pytest.raises(DataError, match="like a measurement"):
        read(as_csv(TABLE), label="weight")


def test_a_test_file_is_matched_by_name_or_else_by_position():
    def test_rows(content):
        return read(as_csv(TABLE), label="outcome", test_file=content).test

    for content in (as_csv(OTHERS.iloc[:, ::-1].assign(more=1), sep=";"), as_csv(OTHERS, header=False)):
        np.testing.assert_allclose(test_rows(content).x, by_scikit_learn(TABLE, OTHERS), atol=1e-6)
    for content, words in [
        (as_csv(OTHERS.drop(columns="dose")), r"test_file: It lacks the column\(s\) 'dose'"),
        (as_csv(OTHERS.drop(columns="dose"), header=False), r"test_file: It has 4 column\(s\), and the data set 5"),
        (edited(OTHERS, 3, "outcome", "lost"), "test_file: Row 3, column 'outcome': 'lost' is none of the classes"),
        (b"", "test_file: The file is empty"),
    ]:
        with pytest.raises(DataError, match=words):
            test_rows(content)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A release's file, and its scores for `OTHERS` as computed from its weights."""
    folder = tmp_path_factory.mktemp("released")
    (folder / "table.csv").write_bytes(as_csv(TABLE.assign(secret_name=[f"n{n}" for n in range(120)])))
    (folder / "test.csv").write_bytes(as_csv(OTHERS))
    reading = {"label": "outcome", "test_file": folder / "test.csv"}
    run = Run({"data": {"dataset": folder / "table.csv", "read": reading}, "replicas": {"count": 2}})
    content, _ = release_of(run, FAINT)
    (folder / "model").write_bytes(content)
    weight, bias = (each.detach().numpy() for each in steadyfit.load_release(folder / "model").parameters())
    return folder / "model", by_scikit_learn(TABLE, OTHERS) @ weight.T + bias


def test_a_release_takes_raw_rows_in_every_form(released, tmp_path):
    model, scores = steadyfit.load_release(released[0]), released[1]
    unlabelled = OTHERS.drop(columns="outcome")
    files = [as_csv(unlabelled, "cp1252", sep=";", decimal=","), as_xlsx(OTHERS), unlabelled.to_parquet()]
    for number, content in enumerate(files):
        (tmp_path / str(number)).write_bytes(content)
    forms = [OTHERS, unlabelled.iloc[:, ::-1], unlabelled.to_dict("records"), pa.table(unlabelled)]
    for rows in [*forms, unlabelled.assign(name="x").to_numpy(), *tmp_path.iterdir(), str(tmp_path / "0")]:
        np.testing.assert_allclose(model(rows).detach(), scores, atol=1e-5)
    labels = np.array(["Geheilt", "rückfällig"])[scores.argmax(axis=1)].tolist()
    assert model.predict(unlabelled) == labels
    (tmp_path / "one.csv").write_bytes(as_csv(unlabelled[:1]))
    for one in (tmp_path / "one.csv", unlabelled.iloc[0], unlabelled.iloc[0].to_dict()):
        assert model.predict(one) == labels[:1]
    assert model.predict(unlabelled[:0]) == []
    assert b"secret_name" not in released[0].read_bytes()


def test_a_release_says_what_is_wrong_with_rows(released, tmp_path):
    model = steadyfit.load_release(released[0])
    with pytest.warns(UserWarning, match="column 'town': 'Bern' is none of the categories"):
        unknown = model(OTHERS.assign(town="Bern"))
    with pytest.warns(UserWarning, match="'town' have no value"):
        assert torch.equal(unknown, model(OTHERS.assign(town=None)))
    for rows, words in [
        (OTHERS.drop(columns="dose"), "lacks the column"),
        (OTHERS.assign(dose=["?", "high"] * 20), "Row 2 .* column 'dose': 'high'"),
        (np.zeros((3, 2)), "It has 2 column"),
        (np.zeros((3, 2, 2)), "no rows of a table"),
        (tmp_path / "absent.csv", "Check the path"),
    ]:
        with pytest.raises(DataError, match=words):
            model.predict(rows)


def test_a_local_table_needs_its_label_in_the_spec(tmp_path, monkeypatch):
    (tmp_path / "ward.csv").write_bytes(as_csv(TABLE))
    monkeypatch.setenv("STEADYFIT_DATA_DIR", str(tmp_path))
    with pytest.raises(DataError, match=r"needs a `label`.*'outcome'.*data\.read"):
        steadyfit.run({"data": {"dataset": "ward"}})
    with pytest.raises(steadyfit.SpecError, match=r"data\.read\.test_file: There is no file"):
        steadyfit.run({"data": {"dataset": "ward.csv", "read": {"label": -1, "test_file": "absent.csv"}}})


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "label"), [("bank.csv", "y"), ("winequality-red.csv", "quality")])
def test_the_default_spec_learns_real_tables_about_as_well_as_scikit_learn(name, label, real_data):
    dataset = read(real_data(name).read_bytes(), label=label)
    train, test = dataset.train, dataset.test
    peer = LogisticRegression(max_iter=1000).fit(train.x, train.y).score(test.x, test.y)
    ours = steadyfit.run({"data": {"dataset": real_data(name), "read": {"label": label}}}).summary.accuracy
    assert ours > max(peer - 0.02, np.bincount(test.y).max() / len(test))
