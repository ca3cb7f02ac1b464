"""The model card: what it says, what it draws, and what it must leave out."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from steadyfit.base.messages import bound_percent
from steadyfit.exports.scorecard import Categories, Curve, Line, Scorecard
from steadyfit.exports.terms import DateCycle, Intervals, Number, OneHot, Pair, Text
from steadyfit.releases.file import read_release
from steadyfit.spec.schema import Target
from steadyfit_app.cards.figures import figures_of
from steadyfit_app.cards.history import History
from steadyfit_app.cards.page import render_card
from steadyfit_store import tokens
from steadyfit_store.clock import utc_now
from tests.support.databases import on_sqlite
from tests.support.ledgers import ledger, release
from tests.support.tables import as_csv, patients

HISTORY = History(utc_now(), None, "", utc_now(), 1, 0, 0, 0, 1, ())


def words(card):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]+>", "", card, flags=re.DOTALL)).split())


def card_of(api, made):
    return api.http.get(f"/v1/releases/{made['id']}/card").raise_for_status()


def read(api, made, folder):
    (folder / "model").write_bytes(api.http.get(f"/v1/releases/{made['id']}/model").content)
    return read_release(folder / "model")


@on_sqlite
@pytest.mark.slow
def test_a_partners_card_has_the_promise_the_ledger_and_each_column_and_nothing_of_the_lab(api, store):
    frame = patients(1237).replace("Le Locle", "<i>Locle").rename(columns={"dose": "<script>dose"})
    frame["seen"] = pd.date_range("2021-01-01", periods=len(frame)).strftime("%Y-%m-%d")
    frame["fee"] = [f"€{row % 90}" for row in range(len(frame))]
    with store.database.writing() as session:
        lab, partner = (tokens.create_token(session, "Zoë <b>", scope)[1] for scope in ("lab", "release"))
    api.http.headers["Authorization"] = f"Bearer {lab}"
    dataset = api.upload("secret-clinic", as_csv(frame), label="outcome").json()
    other = release(api, store, "secret-clinic", {"budget": 0.25})
    made, _ = (release(api, store, "secret-clinic", {"protects": "everyone", "epsilon": 4}) for _ in range(2))
    api.post(f"/v1/releases/{other['id']}/withdraw", {"reason": "Mrs Ott objected."}, status=200)
    total = ledger(api, "secret-clinic")
    api.http.delete(f"/v1/experiments/{made['experiment_id']}").raise_for_status()

    api.http.headers["Authorization"] = f"Bearer {partner}"
    card = card_of(api, made)
    text, columns = words(card.text), [*frame.columns.drop("outcome")]
    said = [made["guarantee"], *made["not_protected"], *made["public"], *total["not_covered"], made["model_sha256"]]
    said += [f"made on {made['created_at'][:10]}", "under the token Zoë <b>", "3 releases", "0.25 nats"]
    said += [
        "Predicts outcome",
        "6 columns",
        "fee (in €)",
        "Dates: seen",
        "<i>Locle",
        "00 rows. They were counted with noise",
        "make rückfällig likelier",
    ]
    assert [each for each in said if each not in text] == []
    assert 0 <= float(re.search(r"ε = ([\d.]+) The total of the 2 releases", text)[1]) - total["epsilon"] < 1e-3
    assert set(columns) <= set(map(words, re.findall(r"<h4>(.*?)</h4>", card.text)))
    assert re.findall(r"<script|<[ib]>[L<]|<b>|https?:|url\(|src=", card.text) == []
    assert "default-src 'none'" in card.headers["content-security-policy"]
    kept_in = ["secret-clinic", "Ott", dataset["sha256"], total["data_id"], made["experiment_id"]]
    assert [each for each in kept_in if each in card.text] == []
    assert set(re.findall(r"[\d.]+%", text)) == {"50%", "73%", "100%", bound_percent(made["membership_bound"])}
    counts = {len(frame), dataset["train_rows"], dataset["test_rows"]}
    assert counts.isdisjoint(int(each.replace(",", "")) for each in re.findall(r"(?<![\w.,-])\d[\d,]*(?= )", text))


@on_sqlite
@pytest.mark.slow
def test_a_pac_card_is_the_same_whatever_exact_figures_the_releases_file_holds(api, store, tmp_path):
    api.upload("clinic", as_csv(patients(331)), label="weight", task="regression").raise_for_status()
    manifest, tensors = read(api, release(api, store, "clinic", {"budget": 1}), tmp_path)
    certificate, encoding, target = manifest.certificate, manifest.encoding, manifest.target
    assert str(certificate.pool_size) in certificate.guarantee
    other_pool = {"pool_size": 77, "guarantee": certificate.guarantee.replace(str(certificate.pool_size), "77")}
    features = [
        each.model_copy(update={"mean": each.mean + 5, "std": each.std * 4}) if each.kind == "number" else each
        for each in encoding.features
    ]
    other_scale = Target(mean=target.mean + 5, std=target.std * 4)
    label = encoding.label.model_copy(update=other_scale.model_dump())
    other = manifest.model_copy(
        update={
            "certificate": certificate.model_copy(update=other_pool),
            "encoding": encoding.model_copy(update={"features": tuple(features), "label": label}),
            "target": other_scale,
        }
    )
    # Points are in the target's units, so they show its spread only as a factor of a noised weight.
    card = render_card(HISTORY, manifest, tensors)
    assert render_card(HISTORY, other, {name: each / 4 for name, each in tensors.items()}) == card
    said = ["Points are in the units of weight", "no proof", "so loose", "This is not differential privacy"]
    assert ([each for each in said if each not in words(card)], card.count("<figure")) == ([], 4)


@on_sqlite
@pytest.mark.slow
def test_the_card_of_a_replica_promises_no_one_anything(api, store, tmp_path):
    made = release(api, store, "digits", {"protects": "replica", "budget": 0.01})
    card = render_card(HISTORY, *read(api, made, tmp_path))
    assert ("protects no one's data" in words(card), 'class="gauge"' in card, "<figure" in card) == (True, False, False)


def scorecard(*effects, labels=("no", "yes"), pairs=()):
    return Scorecard(labels, "softmax", np.zeros(len(labels)), effects, pairs)


def for_yes(points):
    """The points of two classes, of which the first has none."""
    return np.stack([np.zeros_like(points, float), points], axis=-1)


def test_the_figures_share_one_scale_and_the_widest_range_comes_first():
    age = Curve(Number("age"), (20, 40, 100), for_yes([-1, 0, 3]), for_yes(0.5))
    dose = Line(Number("dose"), 7, 10, for_yes(0.05), for_yes(0))
    ward = Categories(Text("ward"), ("a", "b"), for_yes([-1, 2]))
    plot, bars, line = figures_of(scorecard(dose, ward, age)).columns
    assert (plot.corners, plot.note) == ([(0, 100), (25, 75), (100, 0)], "A missing value: +0.50.")
    assert ((25, "40") in plot.x_ticks, (75, "0") in plot.y_ticks) == (True, True)
    assert (bars.zero, bars.bars) == (25, [("b", "+2.00", 75), ("a", "−1.00", 0)])
    assert line.corners == [(0, 100), (50, 75), (100, 50)]


def test_a_pair_is_one_grid_with_its_longer_side_down_unless_it_has_no_points():
    ward, age = OneHot(Text("ward"), ("a",)), Intervals(Number("age"), (40, 60))
    pair = Pair(ward, age, for_yes([[1, 2, 0, 0], [0, 0, -1, 0]]))
    faint = Pair(age, ward, for_yes(np.full((4, 2), 1e-4)))
    [grid] = figures_of(scorecard(pairs=(pair, faint, pair))).pairs
    assert (grid.down, grid.across, grid.columns) == ("age", "ward", ["a", "other or missing"])
    assert {heading: [text for text, _ in cells] for heading, cells in grid.rows} == {
        "up to 40": ["+2.00", "0"],
        "over 40 to 60": ["+4.00", "0"],
        "over 60": ["0", "−2.00"],
        "missing": ["0", "0"],
    }


def test_dates_are_written_as_dates_and_months_keep_their_order():
    seen = Number("seen", is_date=True)
    trend = Curve(seen, (0, 365 * 86_400), for_yes([0, 5]), for_yes(0))
    months = Categories(DateCycle(seen, "month"), ("Jan", "Feb"), for_yes([1, 2]))
    plot, bars = figures_of(scorecard(trend, months)).columns
    assert plot.x_ticks == [(0, "1970-01-01"), (100, "1971-01-01")]
    assert (bars.name, [month for month, _, _ in bars.bars]) == ("seen (month)", ["Jan", "Feb"])


def test_of_many_categories_and_classes_those_with_the_most_points_are_shown():
    names = tuple(map(str, range(40)))
    towns = Categories(Text("town"), names, np.outer(range(40), range(12)).astype(float))
    [grid] = figures_of(scorecard(towns, labels=names[:12])).columns
    assert ([heading for heading, _ in grid.rows], grid.columns) == ([*names[16:]], [*names[2:12]])
    assert "left out" in grid.note


def test_a_column_with_one_knot_or_no_category_is_drawn_level():
    constant = Curve(Number("constant"), (3,), for_yes([0]), for_yes(0))
    plot, bars = figures_of(scorecard(constant, Categories(Text("id"), (), np.zeros((0, 2))))).columns
    assert (plot.corners, bars.bars) == ([(0, 50), (100, 50)], [])
