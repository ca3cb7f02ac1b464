"""A real S3-compatible server, SeaweedFS, on free loopback ports."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import botocore.session
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.servers import eventually

KEY, SECRET = "steadyfit-key", "steadyfit-secret"
BUCKET = "steadyfit"
_PARTS = ("master", "volume", "filer", "s3")
_PORTS = [f"{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]


def aim_at(endpoint, monkeypatch):
    """Leave botocore no other address, and no other credentials, than these."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "RCLONE_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)


class S3:
    def __init__(self):
        if not shutil.which("weed"):
            pytest.skip("needs SeaweedFS (weed)")
        self._folder = Path(tempfile.mkdtemp(prefix="steadyfit-s3-"))
        identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        with ExitStack() as held:  # all at once, so that they differ
            ports = {
                name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in _PORTS
            }
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        # It has no flag for the place of these.
        self._sockets = [Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock") for part in _PARTS]
        flags = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self._folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.minFreeSpace": 0,
            "filer.localSocket": self._folder / "filer.sock",
            "s3.localSocket": self._folder / "s3.sock",
            "s3.config": self._folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
        environment = {"PATH": os.environ["PATH"], "HOME": str(self._folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, env=environment, stdout=log, stderr=log)
        try:
            with pytest.MonkeyPatch.context() as patch:
                aim_at(self.endpoint, patch)
                once = Config(retries={"total_max_attempts": 1})
                self._client = botocore.session.Session().create_client("s3", config=once)
            self._wait_for(lambda: self._client.create_bucket(Bucket=BUCKET))
            for _ in range(2):  # it takes one write at once, and holds the next until it is 15 s old
                self._wait_for(lambda: self._client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready"))
        except BaseException:
            self.close()
            raise

    def _wait_for(self, request):
        def succeeds():
            assert self._process.poll() is None, (self._folder / "log").read_text()
            return request()

        eventually(succeeds, ignoring=(BotoCoreError, ClientError))

    def new_url(self):
        return f"s3://{BUCKET}/{uuid.uuid4().hex}/artifacts"

    def keys(self, url):
        """As the server itself lists them."""
        prefix = url.removeprefix(f"s3://{BUCKET}/") + "/"
        listed = self._client.list_objects_v2(Bucket=BUCKET, Prefix=prefix).get("Contents", [])
        return [item["Key"].removeprefix(prefix) for item in listed]

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
        for path in self._sockets:
            path.unlink(missing_ok=True)
