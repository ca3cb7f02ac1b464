"""The client behind a relay that loses, cuts and changes answers."""

import hashlib

import pytest

import steadyfit
from steadyfit.client import connection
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
    monkeypatch.setattr(connection, "_PATIENCE_SECONDS", 0)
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
