"""With a person column, a record is a person with all their rows."""

import numpy as np
import pandas as pd
import pytest

from steadyfit.audits.audit import audit
from steadyfit.audits.report import AuditSettings
from steadyfit.base.errors import DataError
from steadyfit.mechanisms.privatize import privatize
from steadyfit.spec.privacy import Privacy
from steadyfit.stability import training_sets
from steadyfit.stability.sampling import fresh_subsets
from tests.support.mechanisms import release_of
from tests.support.runs import Run, prepared
from tests.support.tables import as_csv, patients, read

WHO = np.random.default_rng(0).permutation(np.repeat(np.arange(50), np.arange(50) % 5 + 1))
VISITS = patients(len(WHO)).assign(patient=[f"P{number}" for number in WHO])
SAMPLINGS = [
    ({"kind": "halves"}, None),
    ({"kind": "random", "size": 12}, 12),
    ({"kind": "removal", "size": 20, "removed": 3}, 17),
    ({"kind": "identical", "size": 9}, 9),
]


def data_of(folder, frame, **sizes):
    (folder / "table.csv").write_bytes(as_csv(frame))
    return {"dataset": folder / "table.csv", "read": {"label": "outcome", "person": "patient"}, **sizes}


def whole_persons(file_rows):
    """The persons of these rows of the file, who must have no others."""
    persons = set(WHO[file_rows])
    assert np.isin(WHO, list(persons)).sum() == len(file_rows)
    return persons


def test_every_split_takes_whole_persons_and_sizes_count_them(tmp_path):
    _, data = prepared({"data": data_of(tmp_path, VISITS, public_size=5, validation_size=7, pool_size=20)})
    dataset = data.dataset
    assert len(whole_persons(dataset.source_rows)) == dataset.info.persons == 40
    row_of = {x.tobytes(): row for x, row in zip(dataset.train.x, dataset.source_rows, strict=True)}
    parts = [whole_persons([row_of[x.tobytes()] for x in rows.x]) for rows in (data.public, data.pool, data.validation)]
    assert ([len(part) for part in parts], len(set.union(*parts)), data.pool_size) == ([5, 20, 7], 32, 20)


@pytest.mark.parametrize(("sampling", "size"), SAMPLINGS, ids=[sampling["kind"] for sampling, _ in SAMPLINGS])
def test_replicas_train_on_whole_persons_as_a_plain_loop_would(tmp_path, sampling, size):
    replicas, training = {"count": 4, "sampling": sampling}, {"epochs": 3, "batch_size": 8}
    run = Run({"data": data_of(tmp_path, VISITS), "replicas": replicas, "training": training})
    drawn = [whole_persons(run.replicas.source_rows[members]) for members in run.replicas.membership]
    if size:
        assert {len(persons) for persons in drawn} == {size}
    else:
        assert (run.replicas.membership.sum(axis=0) == 2).all()
    run.assert_matches(run.plain_replicas())


def test_a_release_draws_one_secret_coin_for_each_person(tmp_path, monkeypatch):
    run, entry, drawn = Run({"data": data_of(tmp_path, VISITS), "training": {"epochs": 1}}), Privacy(), []
    monkeypatch.setattr(training_sets, "fresh_subsets", lambda *given: drawn.append(fresh_subsets(*given)) or drawn[-1])
    release_of(run, entry)
    rows = run.data.pool_rows[drawn[0].membership(len(run.data.pool_rows))[0]]
    assert 0 < len(whole_persons(run.replicas.source_rows[rows])) < 40


def test_copies_of_each_row_change_neither_the_noise_nor_the_audit(tmp_path):
    """Five equal rows tell what one does. Counted as five records, they would get far less noise."""
    once = patients(100).assign(patient=np.arange(100))
    specs = [{"data": data_of(tmp_path / name, frame)} for name, frame in _in_folders(tmp_path, once)]
    runs = [Run(spec | {"training": {"epochs": 10}}).ensemble for spec in specs]
    single, repeated = (privatize(run, Privacy()) for run in runs)
    assert repeated.noise_norm == pytest.approx(single.noise_norm, rel=1e-4)
    assert "average over the pool's 80 persons" in repeated.guarantee
    del specs[1]["data"]["read"]["person"]
    by_row = privatize(Run(specs[1] | {"training": {"epochs": 10}}).ensemble, Privacy())
    assert by_row.noise_norm < repeated.noise_norm / 3

    single, repeated = (audit(run, Privacy(), AuditSettings()) for run in runs)
    assert repeated.without_noise.accuracy.model_dump() == pytest.approx(
        single.without_noise.accuracy.model_dump(), abs=0.002
    )
    assert repeated.exposed_rows == [single.exposed_rows[0] + 100 * copy for copy in range(5)]
    assert repeated.verdict.count("the average person's") == 1


def _in_folders(folder, once):
    for name, copies in (("once", 1), ("five times", 5)):
        (folder / name).mkdir()
        yield name, pd.concat([once] * copies)


@pytest.mark.slow
def test_the_bound_holds_for_persons_whom_a_clean_model_gives_away(tmp_path):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(150), 6)
    x = rng.normal(size=(150, 120))[who] + 0.3 * rng.normal(size=(len(who), 120))
    frame = pd.DataFrame(x.round(2)).add_prefix("x").assign(outcome=rng.integers(0, 3, 150)[who], patient=who)
    run = Run({"data": data_of(tmp_path, frame), "training": {"epochs": 30, "learning_rate": 0.02}})
    found = audit(run.ensemble, Privacy(), AuditSettings(targets=64))
    assert (found.without_noise.accuracy.low > 0.75, found.outcome) == (True, "within_bound")
    assert found.with_noise.accuracy.high < found.membership_bound


def test_ids_that_differ_only_in_spelling_are_one_person():
    def info(ids):
        return read(as_csv(VISITS.assign(patient=ids)), label="outcome", person="patient").info

    spelled = [[f"{who:03}", f"{who}", f"{who}.0"][row % 3] for row, who in enumerate(WHO + 1)]
    assert info(spelled).sha256 == info(VISITS["patient"]).sha256
    assert info([str(10**17 + who) for who in WHO]).persons == 40
    assert info(WHO).sha256 != read(as_csv(VISITS.drop(columns="patient")), label="outcome").info.sha256


@pytest.mark.parametrize("part", ["test_file", "public_file"])
def test_a_person_cannot_be_in_two_files(part):
    others = patients(30, seed=1).assign(patient=[f"Q{number}" for number in range(30)])
    for frame in (others, others.drop(columns="patient")):
        assert read(as_csv(VISITS), label="outcome", person="patient", **{part: as_csv(frame)}).info.persons >= 40
    with pytest.raises(DataError, match=f"{part}: Row 6, column 'patient': 'p7' is a person who is in `file` too"):
        read(as_csv(VISITS), label="outcome", person="patient", **{part: as_csv(others.replace("Q4", "p7"))})


def test_every_row_needs_its_person():
    with pytest.raises(DataError, match=r"column 'patient': '\?' names no person"):
        read(as_csv(VISITS.replace("P7", "?")), label="outcome", person="patient")
