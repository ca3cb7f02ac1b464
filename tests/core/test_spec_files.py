import pytest

import steadyfit


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, name="spec.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return steadyfit.load_spec(tmp_path / name)

    return write_and_load


def test_exponents_are_numbers(load):
    spec = load("data: {dataset: digits, pool_size: 1e3}\ntraining: {learning_rate: 1e-3}")
    assert (spec.training.learning_rate, spec.data.pool_size) == (0.001, 1000)


@pytest.mark.parametrize("text", ["695e0514", "1e3", "007", "1.10", "no", "true", "2024-01-31", "2024-13-45", ".nan"])
def test_text_fields_stay_text(load, text):
    spec = load(f"name: {text}\ndata:\n  dataset: {text}\n  sha256: {text}")
    assert (spec.name, spec.data.dataset, spec.data.sha256) == (text, text, text)


@pytest.mark.parametrize("text", ["null", "~", ""])
def test_a_null_name_is_no_name(load, text):
    assert load(f"name: {text}\ndata: {{dataset: digits}}").name is None


def test_anchors_and_merges_work(load):
    spec = load("name: &n 7\nseed: *n\ndata: {dataset: digits}\nprivacy: [&p {budget: 1}, {<<: *p, draws: 2}]")
    assert (spec.name, spec.seed) == ("7", 7)
    assert [(entry.budget, entry.draws) for entry in spec.privacy] == [(1, 32), (1, 2)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("spec.yaml", "name: Zoë\r\ndata:\r\n  dataset: digits\r\n"),
        ("SPEC.JSON", '{\r\n\t"name": "Zoë",\r\n\t"data": {"dataset": "digits"}\r\n}'),
    ],
)
def test_files_as_windows_saves_them(load, name, text, encoding):
    assert load(text, name, encoding).name == "Zoë"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.yaml", "", "mapping"),
        ("a.yaml", "seed: 1\ndata: [", "line 2"),
        ("a.yaml", "seed: 1\nseed: 2", "duplicate key"),
        ("a.yaml", "seed: 1\nname: Zoë", "line 2 is not UTF-8"),
        ("a.yaml", "name: Zoë\nseed: 1", "line 1 is not UTF-8"),
        ("a.yaml", "PK\x03\x04\x14\0\0\0\x08\0", "not a text file"),
        ("a.yaml", "seed: !!python/object/apply:int []", "not valid YAML"),
        ("a.yaml", "data: {dataset: d}\nprivacy: [{budget: 1/128}]", "0.0078125"),
        ("a.yaml", "data: {dataset: d}\ntraining: {learning_rate: .nan}", "finite"),
        ("a.yaml", "data: {dataset: d}\n3: 4", "Keys should be strings"),
        ("a.yaml", "seed: 1\n---\nseed: 2", "expected a single document"),
        ("a.yaml", "seed: !!bool x", "not valid YAML"),
        ("a.yaml", "%YAML 1.3\n---\nseed: 1", "not valid YAML"),
        ("a.json", '{"seed": 1, "seed": 2}', "'seed' is given twice"),
        ("a.json", '{"seed": 1,\n}', "line 2"),
        pytest.param("a.json", "[" * 100_000, "recursion", id="deep"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(load, name, text, words):
    with pytest.raises(steadyfit.SpecError, match=words):
        load(text, name, "cp1252")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(steadyfit.SpecError, match=r"gone\.yaml: No such file"):
        steadyfit.load_spec(tmp_path / "gone.yaml")
