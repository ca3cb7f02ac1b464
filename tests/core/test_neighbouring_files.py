"""The proof of `everyone`, checked on files that differ in one record, from their bytes to those of the release."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest

from steadyfit import DataError
from steadyfit.data.frames import frames_as_csv
from steadyfit.dp import pairs
from steadyfit.spec.privacy import Privacy
from tests.support.runs import Run
from tests.support.tables import as_csv, patients, read
from tests.support.transcripts import movements, transcribe

ENTRY = Privacy(epsilon=8)
AUTO = {"model": {"kind": "auto"}, "training": {"measure_every": 30}}
TABLE = {"count", "medians", "categories"}
FEATURES = {"count", "feature_sum", "outer_product_sum", "gradient_sum"}
SGD = {"count", "batch_gradient_sum"}


def dp_sgd(**training):
    return {"training": {"epochs": 2, "clipping": {"kind": "sample", "max_norm": 0.7}, **training}}


@pytest.fixture
def run_on(tmp_path):
    numbers = itertools.count()

    def saved(content):
        (path := tmp_path / str(next(numbers))).write_bytes(content)
        return path

    def make(content, recipe, **reading):
        reading = {key: saved(value) if isinstance(value, bytes) else value for key, value in reading.items()}
        data = {"dataset": saved(content), "read": reading, **recipe.get("data", {})}
        return Run({**recipe, "data": data, "replicas": {"count": 2}, "privacy": [ENTRY.model_dump()]})

    return make


@pytest.fixture
def compare(run_on):
    """Checks a file against each of its neighbours, and returns the questions whose sensitivity one of them reached."""

    def check(content, neighbours, recipe, **reading):
        first = transcribe(run_on(content, recipe, **reading), ENTRY)
        moved = [movements(first, transcribe(run_on(each, recipe, **reading), ENTRY, first)) for each in neighbours]
        return {name for name in moved[0] if max(each[name] for each in moved) > 0.98}

    return check


def clinic(label, rows=240, seed=0):
    """Patients, with a constant column and an empty one. With the label "cost" it is a regression."""
    frame = patients(rows, seed).assign(leprosy=0, remark="")
    labels = {
        "outcome": frame.outcome,
        "stage": frame.outcome.where(frame.weight < 90, "Verlegt"),
        "cost": frame.income // 10,
        "rare cost": np.where(frame.weight > 108, frame.income, 0),
    }
    return frame.drop(columns="outcome").assign(y=labels[label]).astype(object)


def hostile_rows(frame, huge=1e18):
    """Rows that are as unlike the others as the reader allows, and one with nothing but its label."""
    labels, is_number = sorted(set(frame.y)), not isinstance(frame.y[0], str)
    high, low = (huge, -huge) if is_number else (labels[-1], labels[0].upper() + ".")
    return pd.DataFrame(
        [
            (huge, "Genève", -huge, 1e-300, 1, "only me", high),
            (-huge, "Atlantis", huge, huge, 0, "", low),
            ("", "GENÈVE", "", "", "", "", frame.y[0]),
        ],
        columns=frame.columns,
        dtype=object,
    )


def with_rows(frame, rows, seed=0):
    """As CSV, with the rows put in at random places."""
    places = np.random.default_rng(seed).uniform(-1, len(frame), len(rows))
    order = np.argsort([*range(len(frame)), *np.sort(places)], kind="stable")
    return as_csv(pd.concat([frame, rows]).iloc[order])


def each_row(frame, rows):
    return [with_rows(frame, rows.iloc[[row]], row) for row in range(len(rows))]


def task_of(label):
    return {"label": "y", "task": "regression" if "cost" in label else "classification"}


def as_npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("label", "recipe", "reached"),
    [
        ("outcome", AUTO, {"outer_product_sum", "gradient_sum", "label_histogram"}),
        ("stage", AUTO, {"outer_product_sum", "gradient_sum"}),
        ("cost", AUTO, {"outer_product_sum", "gradient_sum", "_quantile"}),
        ("rare cost", AUTO, {"gradient_sum", "_quantile", "count_other_targets"}),
        ("stage", dp_sgd(), SGD),
        ("cost", dp_sgd(batch_size=100), SGD | {"_quantile"}),
        ("outcome", dp_sgd(batch_size=100, pruning={"amount": 0.3}), SGD),
        ("outcome", dp_sgd(pruning={"amount": 0.3, "when": "after"}), SGD),
    ],
)
@pytest.mark.slow
def test_one_row_of_a_table_moves_each_answer_by_its_sensitivity_at_most(label, recipe, reached, compare):
    frame = clinic(label)
    assert compare(as_csv(frame), each_row(frame, hostile_rows(frame)), recipe, **task_of(label)) >= TABLE | reached


@pytest.mark.parametrize("person", [None, "patient"])
@pytest.mark.parametrize("label", ["outcome", "stage", "cost"])
@pytest.mark.slow
def test_so_it_does_in_the_choice_and_the_sums_of_pairs_of_columns(label, person, compare, monkeypatch):
    monkeypatch.setattr(pairs, "_LEAST_SIGNAL", 0)
    frame = clinic(label)
    # Usual rows under another row's label have large residuals, in cells that count.
    rows = pd.concat([hostile_rows(frame), frame[:3].assign(y=frame.y.min()), frame[:3].assign(y=frame.y.max())])
    neighbours = each_row(frame, rows)
    if person:
        frame = frame.assign(patient=range(len(frame)))
        neighbours = [with_rows(frame, rows.iloc[[row] * 2].assign(patient="new")) for row in range(len(rows))]
    reached = compare(as_csv(frame), neighbours, AUTO, person=person, **task_of(label))
    assert reached >= ({"largest_table", "cell_sums"} if label == "cost" else {"largest_table"})


@pytest.mark.parametrize(
    ("label", "recipe"),
    [
        ("outcome", AUTO),
        ("cost", AUTO),
        ("stage", dp_sgd(batch_size=50)),
        ("cost", dp_sgd()),
        ("cost", dp_sgd(batch_size=50, pruning={"amount": 0.3})),
    ],
)
@pytest.mark.slow
def test_so_does_one_person_with_many_rows(label, recipe, compare):
    frame = clinic(label, 400)
    hostile = hostile_rows(frame)
    frame["patient"] = np.random.default_rng(0).integers(0, 160, len(frame))
    # Nine rows, since ten could change the kind of the empty column, which is part of the schema.
    persons = [hostile.iloc[[0] * 9], hostile.iloc[[1, 2] * 3 + [0]], frame.iloc[[0] * 150]]
    neighbours = [with_rows(frame, rows.assign(patient="new")) for rows in persons]
    reached = compare(as_csv(frame), neighbours, recipe, person="patient", **task_of(label))
    assert reached >= TABLE | {"gradient_sum" if recipe is AUTO else "batch_gradient_sum"}


@pytest.mark.parametrize("recipe", [AUTO, dp_sgd()], ids=["auto", "dp-sgd"])
def test_a_persons_huge_errors_that_cancel_do_not_wipe_out_the_others_gradients(recipe, compare):
    frame = clinic("cost").assign(patient=range(240))
    person = frame.iloc[[0, 0]].assign(patient="new", y=[1e30, -1e30])
    compare(as_csv(frame), [with_rows(frame, person)], recipe, person="patient", **task_of("cost"))


def test_declared_columns_are_read_from_no_row_but_for_their_knots(compare):
    frame = clinic("outcome")[["income", "town", "dose", "y"]]
    columns = {
        "income": {"range": [0, 100_000]},
        "town": {"categories": ["Zürich", "Genève", "Le Locle", "Bern"]},
        "dose": {"mean": 0.05, "std": 0.03},
    }
    neighbours = each_row(frame, hostile_rows(clinic("outcome"))[frame.columns])
    reached = compare(as_csv(frame), neighbours, AUTO, label="y", columns=columns)
    assert reached == FEATURES | {"medians", "label_histogram"}


@pytest.mark.parametrize(
    ("label", "recipe"),
    [
        ("cost", AUTO),
        ("outcome", dp_sgd() | {"data": {"transforms": [{"kind": "standardize"}]}, "pretrain": {"epochs": 1}}),
    ],
    ids=["auto", "dp-sgd"],
)
def test_public_rows_and_a_test_file_let_nothing_else_through(label, recipe, compare):
    frame, others = (
        clinic(label),
        {"public_file": as_csv(clinic(label, 60, 1)), "test_file": as_csv(clinic(label, 20, 2))},
    )
    neighbours = each_row(frame, hostile_rows(frame, 1e9)[:1])
    reached = compare(as_csv(frame), neighbours, recipe, **others, **task_of(label))
    assert {"count", "categories"} < reached  # the public rows have no remark
    assert "_quantile" not in reached


@pytest.mark.parametrize(
    ("width", "task", "recipe", "reached"),
    [
        (4, "classification", AUTO, FEATURES | {"medians"}),
        (110, "classification", AUTO, FEATURES),
        (110, "regression", AUTO, FEATURES | {"_quantile"}),
        (4, "classification", dp_sgd(batch_size=64) | {"data": {"validation_size": 20}}, SGD),
        (4, "regression", dp_sgd(), SGD | {"_quantile"}),
    ],
)
def test_one_row_of_an_array_moves_each_answer_by_its_sensitivity_at_most(width, task, recipe, reached, compare):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, width)).astype(np.float32)
    y, labels = (x[:, 0] * 50, (1e18, -1e18, 0)) if task == "regression" else (np.digitize(x[:, 0], [-1, 1]), (0, 1, 2))
    rows = [np.full(width, 1e18 if recipe is AUTO else 1e9), np.zeros(width), rng.normal(size=width) * 1e-30]
    neighbours = [
        as_npz(x=np.insert(x, place, row, axis=0), y=np.insert(y, place, label))
        for place, row, label in zip((0, 77, 200), rows, labels, strict=True)
    ]
    assert compare(as_npz(x=x, y=y), neighbours, recipe, task=task) >= reached


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [
        {"model": {"kind": "cnn", "norm": "group"}, "data": {"augment": ["crop", "flip"], "augment_copies": 2}},
        {"data": {"augment": ["crop"], "augment_copies": 2, "transforms": [{"kind": "unit_norm", "scale": 9}]}},
        {"model": {"kind": "cnn", "norm": "frozen"}, **dp_sgd(epochs=1, trainable="head")},
    ],
    ids=["a network", "augmented features", "a head"],
)
def test_so_does_one_image(recipe, compare):
    x, y = np.random.default_rng(0).integers(0, 100, (21, 8, 8), dtype=np.uint8), np.arange(21) % 2
    x[0] = 255
    recipe = dp_sgd(epochs=1, batch_size=12) | recipe
    assert compare(as_npz(x=x[1:], y=y[1:]), [as_npz(x=x, y=y)], recipe) == SGD


@pytest.mark.parametrize("recipe", [AUTO, dp_sgd()], ids=["auto", "dp-sgd"])
def test_a_unique_category_and_an_extreme_number_leave_no_trace_in_the_file(recipe, run_on):
    frame = clinic("cost")
    row = frame.iloc[[0]].assign(town="Atlantis", remark="only me", income=7.77e11, y=5.55e11)
    marked = transcribe(run_on(with_rows(frame, row), recipe, **task_of("cost")), ENTRY)
    assert "Zürich".encode() in marked.content
    for trace in (b"Atlantis", b"only me", b"777000", b"555000", np.float32([7.77e11]), np.float32([5.55e11])):
        assert bytes(trace) not in marked.content
    # The file without that row could have given the very same bytes.
    movements(transcribe(run_on(as_csv(frame), recipe, **task_of("cost")), ENTRY, marked), marked)


@pytest.mark.parametrize("row", ['"60,5",2', '3,"60,5"'], ids=["in another column", "in its own"])
@pytest.mark.parametrize("column", ["feature", "target"])
def test_one_decimal_comma_cannot_multiply_a_column_by_a_thousand(column, row):
    content = "a,b,c\n" + "".join(f"{n % 7},{1 + n % 9}.{100 + n},{n % 5}\n" for n in range(40))
    reading = {"label": "b" if column == "target" else "c", "task": "regression"}
    assert read(content.encode(), **reading).info.table_schema.fault is None
    assert "give that as its `decimal`" in read(f"{content}{row},1\n".encode(), **reading).info.table_schema.fault


def test_one_missing_value_that_turns_whole_numbers_into_floats_does_not_show_in_the_schema():
    frame = patients()
    neighbour = pd.concat([frame, frame[:1].assign(income=np.nan)])
    assert b".0," in as_csv(neighbour[["income", "outcome"]])
    first, second = (read(as_csv(each), label="outcome").info.table_schema for each in (frame, neighbour))
    assert first == second


@pytest.mark.parametrize("spelling", ["ILL", "Ill", "ill"])
def test_one_row_neither_tips_a_tie_between_a_classs_spellings_nor_shows_its_own(spelling):
    frame = patients().assign(outcome=["ill", "Ill", "well", "well"] * 30)
    schema = read(with_rows(frame, frame.iloc[[0]].assign(outcome=spelling)), label="outcome").info.table_schema
    assert schema == read(as_csv(frame), label="outcome").info.table_schema
    assert schema.label.categories == ("Ill", "well")


def test_one_rows_words_cannot_change_how_the_others_are_spelled():
    content = as_csv(patients().assign(outcome=["ill", "well"] * 60), "cp1252")
    assert "Genève" in read(content, label="outcome").train.raw.spellings[1]
    neighbour = content + "1,Łódź Żółć Świętokrzyskie Wąbrzeźno,0.1,50,ill\n".encode("cp1250")
    assert "guessed to be cp1250" in read(neighbour, label="outcome").info.table_schema.fault


@pytest.mark.parametrize(
    ("values", "odd"),
    [([1, 2, 50_090_134_700], None), (pd.date_range("2024-01-01", periods=3), pd.Timestamp("2024-01-01 09:30:00.5"))],
    ids=["codes", "dates"],
)
def test_one_row_of_a_data_frame_does_not_change_how_the_categories_are_spelled(values, odd, compare):
    frame = clinic("outcome")[["dose", "y"]].assign(ward=np.resize(values, 240))
    neighbour = pd.concat([frame, pd.DataFrame({"dose": [0.1], "y": frame.y[:1], "ward": pd.Series([odd or np.nan])})])
    first, second = (frames_as_csv({"file": each}, None)[0]["file"] for each in (frame, neighbour))
    assert not second.startswith(first)
    compare(first, [second], AUTO, label="y", columns={"ward": "category"})


def test_sparse_first_rows_of_a_file_without_a_header_are_not_left_out_in_silence():
    rows = "#7,,a\n" * 20 + "".join(f"x{n % 3},{n % 7},{'ab'[n % 2]}\n" for n in range(90))
    assert "above row 21" in read(rows.encode(), header=False, label="3").info.table_schema.fault
    assert read(f"code,n,y\n{rows}".encode(), label="y").info.table_schema.fault is None


def test_two_stray_quotes_do_not_swallow_the_rows_between_them():
    rows = [f"pipe,{n % 7},{'ab'[n % 2]}\n" for n in range(90)]
    rows[20], rows[70] = '"big,4,a\n', 'pipe 5",3,b\n'
    with pytest.raises(DataError, match="Row 22 opens a quote"):
        read("".join(["part,n,y\n", *rows]).encode(), label="y")


def test_a_row_whose_value_is_the_labels_name_does_not_become_the_header():
    content = ",age,sex,y\n9999,57,y,a\n" + "".join(f"{n},{n % 9},{'fm'[n % 2]},{'ab'[n % 3 > 0]}\n" for n in range(90))
    assert [column.name for column in read(content.encode(), label="y").info.table_schema.columns] == ["age", "sex"]


def test_three_rows_do_not_decide_a_columns_kind():
    frame = patients().assign(smokes=["yes", "no"] * 60)
    frame.loc[:2, "smokes"] = ["2024-01-01", "2024-01-02", "2024-01-03"]
    assert read(as_csv(frame), label="outcome").info.table_schema.columns[-1].name == "smokes"
