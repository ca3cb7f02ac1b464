"""A ledger's total ε, and the cap on it."""

from concurrent.futures import ThreadPoolExecutor

import dp_accounting
import pytest
from sqlalchemy import select

from steadyfit.dp.accounting import Spending
from steadyfit_store.tables import PrivatizationRow, ReleaseRow
from tests.support.databases import on_sqlite
from tests.support.ledgers import ledger, privatization, put_caps, refusal, release
from tests.support.tables import as_csv, patients
from tests.support.workers import drain_here

pytestmark = pytest.mark.slow
ALL, EVERYONE = patients(330), {"protects": "everyone", "epsilon": 1}
DP_SGD = {"training": {"epochs": 2, "batch_size": 30, "clipping": {"kind": "sample", "max_norm": 1}}}


@pytest.fixture(autouse=True)
def _ward(api):
    api.upload("ward", as_csv(ALL[:300]), label="outcome").raise_for_status()


@on_sqlite
def test_two_releases_compose_to_less_than_their_sum_and_a_third_passes_the_cap(api, store):
    put_caps(api, "ward", epsilon_cap=1.5)
    for _ in range(2):
        release(api, store, "ward", EVERYONE)
    total = ledger(api, "ward")
    assert (total["epsilon"], total["delta"]) == (pytest.approx(1.45, abs=0.01), pytest.approx(1.2e-5))
    api.upload("next", as_csv(ALL), label="outcome").raise_for_status()
    refused = refusal(api, store, "next", EVERYONE)
    assert (refused["code"], "past its epsilon_cap of 1.5" in refused["detail"]) == ("cap_exceeded", True)
    release(api, store, "next", EVERYONE | {"epsilon": 0.1})


@on_sqlite
def test_the_total_with_sampled_batches_is_that_of_dp_accountings_own_accountant(api, store):
    release(api, store, "ward", EVERYONE)
    release(api, store, "ward", EVERYONE, DP_SGD)
    with store.database.reading() as session:
        spendings = [Spending.model_validate(each) for each in session.scalars(select(ReleaseRow.spending))]
    assert [len(each.sampled) for each in spendings] == [0, 1]
    accountant, gaussian = dp_accounting.pld.PLDAccountant(), dp_accounting.GaussianDpEvent
    for spending in spendings:
        accountant.compose(gaussian(1 / spending.mu))
        for steps in spending.sampled:
            sampled = dp_accounting.PoissonSampledDpEvent(steps.rate, gaussian(steps.noise_multiplier))
            accountant.compose(sampled, steps.count)
    assert ledger(api, "ward")["epsilon"] == pytest.approx(accountant.get_epsilon(1e-5), rel=0.005)


def test_the_cap_holds_when_requests_race_and_a_cancelled_release_frees_its_share(api, store):
    path = privatization(api, store, "ward", EVERYONE)
    put_caps(api, "ward", epsilon_cap=1.9)  # three come to 1.82, and four to 2.14
    with ThreadPoolExecutor(10) as senders:
        answers = list(senders.map(lambda _: api.http.post(f"{path}/releases"), range(10)))
    assert sorted(answer.status_code for answer in answers) == [202] * 3 + [409] * 7
    assert 1.8 < ledger(api, "ward")["epsilon"] <= 1.9
    api.post(f"/v1/experiments/{api.get(path)['experiment_id']}/cancel", status=200)
    assert ledger(api, "ward")["epsilon"] == 0


@on_sqlite
def test_a_release_that_spends_more_than_it_reserved_is_discarded_if_that_passes_the_cap(api, store):
    path = privatization(api, store, "ward", EVERYONE)
    with store.database.writing() as session:
        row = session.scalars(select(PrivatizationRow)).one()
        row.result = row.result | {"spending": {"mu": 0.1}}
    put_caps(api, "ward", epsilon_cap=0.5)
    made = api.http.post(f"{path}/releases").headers["location"]
    drain_here(store)
    assert (api.get(made)["error"]["code"], ledger(api, "ward")["epsilon"]) == ("cap_exceeded", 0)
    assert api.http.get(f"{made}/model").status_code == 409


@on_sqlite
def test_the_total_says_what_it_leaves_out_and_its_cap_refuses_releases_with_no_epsilon(api, store):
    release(api, store, "ward", {"budget": 1})
    put_caps(api, "ward", epsilon_cap=1)
    assert "has no ε" in refusal(api, store, "ward", {"budget": 1})["detail"]
    release(api, store, "ward", EVERYONE)
    total = ledger(api, "ward")
    assert (total["unit"], total["epsilon"] <= 1) == ("row", True)
    assert "1 release(s) with a PAC guarantee" in total["not_covered"][0]
    assert [put_caps(api, "ward", cap=7)[name] for name in ("cap", "epsilon_cap")] == [7, 1]


@on_sqlite
def test_the_total_holds_for_persons_only_if_every_release_had_the_same_person_column(api, store):
    visits = as_csv(ALL[:300].assign(patient=[*range(150)] * 2))
    api.upload("visits", visits, label="outcome", person="patient", continues="ward").raise_for_status()
    release(api, store, "visits", EVERYONE)
    assert [ledger(api, "ward")[name] for name in ("unit", "not_covered")] == ["person", []]
    release(api, store, "ward", EVERYONE)
    total = ledger(api, "ward")
    assert (total["unit"], "does not hold for persons" in total["not_covered"][0]) == (None, True)
