"""What a folder and a bucket both promise, and how each fails."""

import asyncio
import errno
import gc
import os
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic import ValidationError

from steadyfit_store import artifacts as artifacts_module
from steadyfit_store import bucket
from steadyfit_store.artifacts import MissingArtifactError, StorageRefusedError, StorageUnavailableError
from steadyfit_store.settings import Settings
from steadyfit_store.store import open_artifacts
from tests.support.s3 import KEY, SECRET, aim_at
from tests.support.servers import free_port

on_s3 = [pytest.mark.servers, pytest.mark.xdist_group("s3")]


@pytest.fixture(params=["folder", pytest.param("bucket", marks=on_s3)])
def settings(request, tmp_path):
    url = request.getfixturevalue("s3").new_url() if request.param == "bucket" else str(tmp_path / "a [folder]")
    (tmp_path / "home").mkdir()
    return Settings(home=tmp_path / "home", artifacts_url=url)


def test_what_one_process_writes_or_discards_another_sees_at_once(settings, monkeypatch):
    monkeypatch.setattr(artifacts_module, "_CHUNK_BYTES", 400)
    monkeypatch.setattr(bucket, "_PART_BYTES", 5 * 2**20)
    writer, reader, content = open_artifacts(settings), open_artifacts(settings), os.urandom(1000)
    writer.require_access()
    assert reader.keys("a") == []
    writer.put("a/one", content)
    assert reader.keys("a") == ["a/one"]
    for key in ("a/deep/two", "a/one-more", "ab/three"):
        writer.put(key, b"")
    assert sorted(reader.keys("a")) == ["a/deep/two", "a/one", "a/one-more"]
    assert (reader.read("a/one"), reader.size("a/one"), reader.read("a/one-more")) == (content, 1000, b"")
    assert list(reader.chunks("a/one", range(100, 950))) == [content[100:500], content[500:900], content[900:950]]
    with reader.local("a/one") as path:
        assert path.read_bytes() == content
        assert list(settings.home.iterdir()) == []

    writer.discard("a/one")
    assert sorted(reader.keys("a")) == ["a/deep/two", "a/one-more"]
    for use in (reader.read, reader.size, lambda key: reader.local(key).__enter__()):
        with pytest.raises(MissingArtifactError, match="a/one"):
            use("a/one")
    for _ in range(2):
        writer.discard("a")
    assert (reader.keys("a"), reader.keys("ab")) == ([], ["ab/three"])

    in_parts = os.urandom(11 * 2**20)
    writer.put("large", in_parts)
    assert reader.read("large") == in_parts
    for sent in (b"", content, in_parts):  # as a request holds them: in memory, or in a file with no name
        with tempfile.SpooledTemporaryFile(2**20) as file:
            file.write(sent)
            writer.put("copied", file)
        assert reader.read("copied") == sent


def test_the_setting_names_a_folder_or_a_bucket_and_nothing_else(tmp_path):
    for url, folder in [(None, tmp_path / "artifacts"), ((tmp_path / "a b").as_uri(), tmp_path / "a b")]:
        open_artifacts(Settings(home=tmp_path, artifacts_url=url)).put("a/b", b"c")
        assert (folder / "a" / "b").read_bytes() == b"c"
        assert folder.stat().st_mode & 0o077 == 0
    for url in ["gs://bucket", "s3://", "s3:/bucket", "s3://me:secret@bucket/a", "file://host/a", "zip::s3://bucket"]:
        with pytest.raises(ValidationError, match="s3://BUCKET/PREFIX") as refusal:
            Settings(artifacts_url=url)
        assert "secret" not in str(refusal.value)
    with pytest.raises(StorageRefusedError, match="Make that a folder"):
        open_artifacts(Settings(artifacts_url=str(folder / "a" / "b"))).require_access()


@pytest.mark.servers
@pytest.mark.xdist_group("s3")
def test_a_bucket_that_is_set_up_wrongly_stops_the_start_and_gives_no_secret_away(s3, monkeypatch):
    for url, variables, words in [
        ("s3://absent/prefix", {}, "no such bucket"),
        (s3.new_url(), {"AWS_SECRET_ACCESS_KEY": f"not-{SECRET}"}, "refused the credentials"),
        (s3.new_url(), {"AWS_ENDPOINT_URL": f"me:{SECRET}@127.0.0.1"}, "has the form"),
    ]:
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            with pytest.raises(StorageRefusedError, match=words) as refusal:
                open_artifacts(Settings(artifacts_url=url)).require_access()
        assert KEY not in str(refusal.value)
        assert SECRET not in str(refusal.value)


@pytest.mark.servers
@pytest.mark.xdist_group("s3")
def test_a_frozen_server_is_an_outage_and_no_missing_file(s3, monkeypatch):
    settings = Settings(artifacts_url=s3.new_url())
    open_artifacts(settings).put("a", b"b")
    with monkeypatch.context() as patch, s3.frozen():
        patch.setattr(bucket, "_SILENT_SECONDS", 0.2)
        patch.setattr(bucket, "_SLOWEST_BYTES_A_SECOND", 2**30)
        artifacts = open_artifacts(settings)
        for use in (artifacts.size, artifacts.discard, lambda key: artifacts.put(f"{key}2", bytes(2**24))):
            with pytest.raises(StorageUnavailableError):
                use("a")
    assert open_artifacts(settings).read("a") == b"b"


@pytest.mark.servers
@pytest.mark.xdist_group("s3")
def test_a_bucket_that_is_collected_inside_the_apis_event_loop_closes_quietly(s3, caplog):
    held = [open_artifacts(Settings(artifacts_url=s3.new_url()))]
    held[0].probe()

    async def collect():
        held.clear()
        gc.collect()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(collect())
    assert caplog.text == ""


def test_a_server_that_is_away_does_not_stop_the_start(monkeypatch, caplog):
    aim_at(f"http://127.0.0.1:{free_port()}", monkeypatch)
    open_artifacts(Settings(artifacts_url="s3://bucket")).require_access()
    assert "s3://bucket is not answering" in caplog.text


@contextmanager
def answering(answer, monkeypatch):
    """A bucket on a stand-in for other makers' servers. `answer` takes a request, and gives a status and an S3 code."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def respond(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, code = answer(self)
            body = f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Connection", "close")
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_PUT = do_GET = do_HEAD = respond

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        aim_at(f"http://127.0.0.1:{server.server_port}", monkeypatch)
        try:
            yield open_artifacts(Settings(artifacts_url="s3://bucket"))
        finally:
            server.shutdown()


def test_other_servers_ways_of_saying_that_they_are_full_or_busy(monkeypatch):
    answers = [(507, "XMinioStorageFull"), (403, "QuotaExceeded"), (503, "ServiceUnavailable")]
    with answering(lambda _: answers.pop(0), monkeypatch) as artifacts:
        for _ in range(2):
            with pytest.raises(OSError, match="No room") as full:
                artifacts.put("a", b"b")
            assert full.value.errno == errno.ENOSPC
        with pytest.raises(StorageUnavailableError):
            artifacts.put("a", b"b")


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (501, "NotImplemented", "does not implement.*Upgrade"),
        (400, "ExpiredToken", "expired.*AWS_SESSION_TOKEN"),
        (403, "ExpiredToken", "expired.*AWS_SESSION_TOKEN"),
        (400, "InvalidToken", "AWS_SESSION_TOKEN"),
        (403, "RequestTimeTooSkewed", "clock"),
    ],
)
def test_an_answer_that_waiting_cannot_change_is_no_outage(monkeypatch, status, code, words):
    with answering(lambda _: (status, code), monkeypatch) as artifacts:
        for use in (artifacts.require_access, lambda: artifacts.put("a", b"b")):
            with pytest.raises(StorageRefusedError, match=words):
                use()
        # A read starts with HEAD, whose answer has no body and so no code.
        with pytest.raises(StorageRefusedError, match=words if status == 501 else "not expired"):
            artifacts.read("a")


def test_credentials_that_are_past_their_stated_end_are_named(monkeypatch):
    with answering(lambda _: (500, "InternalError"), monkeypatch) as artifacts:
        monkeypatch.setenv("AWS_SESSION_TOKEN", "old")
        monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", "2020-01-01T00:00:00Z")
        with pytest.raises(StorageRefusedError, match=r"expired.*AWS_SESSION_TOKEN"):
            artifacts.require_access()


@pytest.mark.servers
@pytest.mark.xdist_group("s3")
def test_no_request_has_the_checksum_headers_that_older_servers_refuse(s3, monkeypatch):
    monkeypatch.setattr(bucket, "_PART_BYTES", 5 * 2**20)
    artifacts, sent = open_artifacts(Settings(artifacts_url=s3.new_url())), {}

    def record(request, event_name, **_):
        sent.setdefault(event_name.rpartition(".")[2], set()).update(map(str.lower, request.headers))

    artifacts._files.connect().meta.events.register("before-send.s3", record)
    artifacts.probe()
    artifacts.put("large", bytes(11 * 2**20))
    assert sent.keys() >= {"PutObject", "GetObject", "UploadPart", "CompleteMultipartUpload", "DeleteObject"}
    assert [name for names in sent.values() for name in names if "checksum" in name or "trailer" in name] == []
