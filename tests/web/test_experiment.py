import pytest
from playwright.sync_api import expect

from steadyfit_worker.curves import CurveWriter
from tests.support.browser import excuse
from tests.support.data import digits
from tests.web.reading import MARKUP, curve, downloaded, id_of, plotted

pytestmark = pytest.mark.servers


def test_the_page_draws_and_says_what_the_api_answers(page, api, work):
    path = api.submit(digits(privacy=[{"budget": 1 / 1024}, {"budget": 1 / 16}]))
    work()
    results = api.results(path)
    first = results["privatizations"][0]
    audit = api.post(f"/v1/privatizations/{first['id']}/audits", {"targets": 4})["id"]
    baseline = api.post(f"{path}/dp-baselines", {"runs": 1, "epochs": 2})["id"]
    work()
    page.goto(f"/ui/experiments/{id_of(path)}")

    for measure in ("deviation", "percent_deviation", "accuracy"):
        assert plotted(page, measure)["lines"] == [curve(api, path, measure)]
    assert plotted(page, "spectrum", "y")["lines"] == [[*enumerate(results["eigenvalues"], 1)]]
    points = [(each["budget"], 100 * each["accuracy"]) for each in results["privatizations"]]
    points += [(1 / 128, 100 * each["accuracy"]) for each in api.get(f"/v1/dp-baselines/{baseline}")["comparisons"]]
    assert plotted(page, "budget", "x")["dots"] == points

    for figure in (f"{results['summary']['accuracy']:.2%}", f"{first['accuracy']:.2%}", "52.21%"):
        expect(page.locator("#summary")).to_contain_text(figure)
    said = page.locator(".promise, .left-out li").all_inner_texts()
    assert " ".join(said) == first["guarantee"].replace("`", "")
    assert "This is not differential privacy." in said
    expect(page.locator(".verdict")).to_have_text(api.get(f"/v1/audits/{audit}")["verdict"].replace("`", ""))
    found = api.get(f"/v1/audits/{audit}")
    expect(page.locator("#audits")).to_contain_text(f"On 40 canaries {found['canary']['accuracy']['value']:.2%}")
    expect(page.locator("#chart-attack svg")).to_contain_text("the most that the guarantee allows")
    drawn = api.get("/v1/charts/attack", experiment=id_of(path), format="json")
    assert [drawn["encoding"][axis]["scale"]["type"] for axis in "xy"] == ["log", "log"]
    without = [(row["fpr"], row["tpr"]) for row in drawn["data"]["values"] if row["name"] == "without noise"]
    assert without == [(each["fpr"], each["tpr"]) for each in found["without_noise"]["roc"] if each["tpr"]]

    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.querySelector('#chart-budget svg').getAttribute('width') < 360")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_curves_grow_while_it_trains_and_what_is_being_typed_stays(page, api, work, monkeypatch):
    path = api.submit(digits())
    page.goto(f"/ui/experiments/{id_of(path)}")
    expect(page.locator("#progress")).to_contain_text("Waiting for")
    expect(page.locator("#charts")).to_contain_text("Nothing has been measured yet.")
    page.get_by_text("Edit name, tags and notes").press("Enter")
    page.get_by_label("Notes").fill("half a thou")
    add, midway = CurveWriter.add, []

    def look_at_epoch_2(writer, point, eigenvalues):
        add(writer, point, eigenvalues)
        if point.epoch == 2:
            writer.flush()
            expect(page.locator("#progress")).to_contain_text("2 of 4 epochs")
            expect(page.locator("#chart-deviation .role-mark path[opacity='0']")).to_have_count(3)
            midway.append((plotted(page, "deviation")["lines"], [curve(api, path, "deviation")]))

    monkeypatch.setattr(CurveWriter, "add", look_at_epoch_2)
    work()
    expect(page.locator("#chart-budget svg")).to_be_visible()
    [(drawn, measured)] = midway
    assert (len(drawn[0]), drawn) == (3, measured)
    assert plotted(page, "deviation")["lines"] == [curve(api, path, "deviation")]
    expect(page.locator("#head .status")).to_have_text("succeeded")
    expect(page.get_by_label("Notes")).to_be_focused()
    expect(page.get_by_label("Notes")).to_have_value("half a thou")


def test_a_failure_shows_its_cause_and_the_curve_up_to_it(page, api, work):
    path = api.submit(digits(training={"epochs": 9, "learning_rate": 1e8, "weight_decay": 1}))
    work()
    page.goto(f"/ui/experiments/{id_of(path)}")
    expect(page.locator("#error")).to_contain_text(api.get(path)["error"]["detail"])
    assert plotted(page, "percent_deviation")["lines"] == [curve(api, path, "percent_deviation")]
    expect(page.locator("#guarantee")).to_contain_text("nothing is guaranteed")

    api.http.delete(path)
    expect(page.locator("#refusal")).to_contain_text("There is no experiment")
    excuse(page, 404)


def test_an_edit_sends_only_what_was_typed_and_stays_text(page, api):
    path = api.submit(digits(name="before"))
    page.goto(f"/ui/experiments/{id_of(path)}")
    page.get_by_text("Edit name, tags and notes").click()
    page.get_by_label("Notes").fill(f"\n{MARKUP}")
    page.get_by_label("Tags").fill("x" * 101)
    page.get_by_label("Tags").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("100")
    excuse(page, 422)
    api.http.patch(path, json={"name": MARKUP})
    page.get_by_label("Tags").fill(f"null, {MARKUP}, ")
    page.get_by_label("Tags").press("Enter")

    expect(page.locator("#edit")).to_be_hidden()
    assert [api.get(path)[field] for field in ("name", "tags", "notes")] == [MARKUP, ["null", MARKUP], f"\n{MARKUP}"]
    expect(page.locator("h1, #tags .tag, #notes")).to_have_text([MARKUP, "null", MARKUP, MARKUP])
    expect(page).to_have_title(f"{MARKUP} · steadyfit")
    expect(page.locator("textarea")).to_have_value(f"\n{MARKUP}")
    api.submit(digits())
    for tag in ("null", MARKUP):
        page.get_by_role("link", name=tag, exact=True).last.click()
        expect(page.locator("#asked")).to_contain_text(tag[:10])
        expect(page.locator("tbody .name a:first-child")).to_have_text([MARKUP])


def test_the_report_opens_as_a_file_with_every_picture(page, api, work, tmp_path):
    path = api.submit(digits(name=MARKUP))
    work()
    page.goto(f"/ui/experiments/{id_of(path)}")
    page.get_by_role("navigation", name="Metric").get_by_role("link", name="log loss").click()
    expect(page.locator("#chart-budget svg")).to_contain_text("Test log loss (less is better)")
    file = tmp_path / "report.html"
    file.write_bytes(downloaded(page, page.get_by_role("link", name="Report")))
    page.context.unroute_all()
    page.goto("about:blank")
    before = len(page.asked)
    page.goto(file.as_uri())
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#chart-budget h3")).to_have_text("Log loss against budget")
    assert page.locator("img").evaluate_all("all => all.map(picture => picture.naturalWidth > 400)") == [True] * 7
    assert page.asked.pop(before) == file.as_uri()
    assert [asked for asked in page.asked[before:] if not asked.startswith("data:")] == []
