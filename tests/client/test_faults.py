"""The client behind a relay that loses, cuts and changes answers."""

import hashlib
import json

import pytest

import steadyfit
from steadyfit.client import retries
from tests.client.support import answer, gateway, parked
from tests.support.data import blobs, digits, npz

pytestmark = pytest.mark.servers


def spoiling(words, *replacements):
    """The first requests that have these words are carried out, but get other answers."""
    remaining = iter(replacements)
    return lambda request, response: next(remaining, response) if words in request else response


def test_a_request_whose_answer_is_lost_is_carried_out_once(service, client):
    with gateway(service.port, spoiling(b"POST", b"", answer(502))) as url, steadyfit.Client(url) as flaky:
        experiment = parked(flaky, digits(name="sent three times"))
    assert [each.id for each in client.experiments("name=sent three times")] == [experiment.id]
    with gateway(service.port, spoiling(b"DELETE", b"")) as url, steadyfit.Client(url) as flaky:
        flaky.delete(experiment)
        with pytest.raises(steadyfit.RefusedError):
            flaky.delete(experiment)


def test_an_upload_is_not_sent_again_and_says_that_it_may_have_arrived(service, client, tmp_path):
    (tmp_path / "lost.npz").write_bytes(npz(blobs(seed=5)))
    with (
        gateway(service.port, spoiling(b"POST", b"")) as url,
        steadyfit.Client(url) as flaky,
        pytest.raises(steadyfit.UnreachableError, match="may have carried out"),
    ):
        flaky.upload(tmp_path / "lost.npz")
    assert client.dataset("lost").train_rows == 120


def test_waiting_outlasts_an_outage(service, sweep, caplog):
    with gateway(service.port, spoiling(b"GET", b"", answer(503))) as url, steadyfit.Client(url) as flaky:
        assert flaky.wait(sweep) == sweep
    assert caplog.text.count("not answering") == 1


def test_a_full_queue_is_refused_at_once_though_it_names_a_time_to_retry(service):
    problem = answer(429, json.dumps({"code": "queue_full", "detail": "The queue is full."}).encode())
    full = problem.replace(b"Connection:", b"Retry-After: 60\r\nConnection:")
    with (
        gateway(service.port, spoiling(b"GET", full)) as url,
        steadyfit.Client(url) as refused,
        pytest.raises(steadyfit.RefusedError, match="queue is full"),
    ):
        refused.experiments()


def test_a_service_that_does_not_come_back_gives_the_error_that_says_what_may_have_happened(service, monkeypatch):
    monkeypatch.setattr(retries, "_RETRY_SECONDS", 0)
    with (
        gateway(service.port, spoiling(b"POST", b"", answer(503))) as url,
        steadyfit.Client(url) as flaky,
        pytest.raises(steadyfit.UnreachableError, match=r"stopped answering.*may have carried out"),
    ):
        flaky.dry_run({"base": digits(), "grid": {"seed": [1, 2]}})


def test_waiting_through_an_outage_ends_at_the_timeout_or_the_longest_outage(sweep, nowhere, monkeypatch):
    with steadyfit.Client(nowhere) as lost:
        with pytest.raises(steadyfit.WaitTimeoutError, match="could not be read"):
            lost.wait(sweep, timeout=0.2)
        monkeypatch.setattr(retries, "_LONGEST_OUTAGE_SECONDS", 0)
        with pytest.raises(steadyfit.UnreachableError, match="No steadyfit service answers"):
            lost.wait(sweep, timeout=600)


def test_events_go_on_after_an_outage_and_a_cut_and_none_comes_twice(service, client, sweep, caplog):
    experiment = client.get(sweep.experiments[0].id)
    event = b"data: %s\r\n\r\n" % json.dumps(experiment | {"status": "running"}).encode()
    whole = answer(200, b": ping\n\n" + 2 * event).replace(b"Conn", b"Content-Type: text/event-stream\r\nConn", 1)
    with (
        gateway(service.port, spoiling(b"/events", answer(503), b"", whole[:-40], whole)) as url,
        steadyfit.Client(url) as flaky,
    ):
        assert [state.status for state in flaky.events(experiment)] == ["running", "succeeded"]
    assert caplog.text.count("not answering") == 1


def test_a_download_goes_on_where_it_was_cut(service, release, tmp_path):
    asked = []

    def chunked(request, response):
        if b"/model" not in request:
            return response
        asked.append(request.partition(b"Range: bytes=")[2].partition(b"-")[0])
        head, gap, body = response.partition(b"\r\n\r\n")
        return head + gap + (body[:1000] if len(asked) < 3 else body)

    with gateway(service.port, chunked) as url, steadyfit.Client(url) as flaky:
        path = flaky.download_release(release, tmp_path / "model")
    assert (asked, hashlib.sha256(path.read_bytes()).hexdigest()) == ([b"", b"1000", b"2000"], release.model_sha256)


@pytest.mark.parametrize(
    ("spoil", "error"),
    [(lambda whole: whole[:-4] + b"XXXX", steadyfit.DownloadError), (lambda _: b"", steadyfit.UnreachableError)],
)
def test_a_failed_download_leaves_the_old_file_and_nothing_else(service, release, tmp_path, monkeypatch, spoil, error):
    monkeypatch.setattr(retries, "_RETRY_SECONDS", 0)
    (tmp_path / "model").write_text("old")
    with (
        gateway(service.port, lambda request, whole: spoil(whole) if b"/model" in request else whole) as url,
        steadyfit.Client(url) as flaky,
        pytest.raises(error),
    ):
        flaky.download_release(release, tmp_path / "model", overwrite=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model", "old")]


@pytest.mark.parametrize("foreign", [answer(200, b"<html>"), answer(200, b"{}"), answer(404, b'{"detail": "no"}')])
def test_another_programs_answer_is_named_as_such(service, foreign):
    with (
        gateway(service.port, lambda *_: foreign) as url,
        steadyfit.Client(url) as misled,
        pytest.raises(steadyfit.UnreachableError, match="is not steadyfit's"),
    ):
        misled.experiments()


def test_the_environments_proxy_is_not_used(service, nowhere, monkeypatch):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, nowhere)
    monkeypatch.setenv("no_proxy", "")
    with steadyfit.Client(service.url) as direct:
        assert direct.health().status == "ok"


@pytest.mark.parametrize("url", ["127.0.0.1:1", "ftp://127.0.0.1", "http://me:secret@127.0.0.1", "http://[", "http://"])
def test_a_bad_address_is_refused_without_being_repeated(url):
    with pytest.raises(steadyfit.InputError, match="STEADYFIT_URL") as refusal:
        steadyfit.Client(url)
    assert "secret" not in str(refusal.value)
