import json
import socket
import socketserver
import threading
from contextlib import contextmanager

from rich.cells import cell_len
from typer.testing import CliRunner

from steadyfit_cli.main import app
from tests.support.data import digits

SWEEP = {
    "name": "shared sweep",
    "base": digits(data={"dataset": "digits", "validation_size": 200, "pool_size": 400}),
    "grid": {"training.weight_decay": [0.0, 0.5]},
}
DIVERGING = digits(training={"learning_rate": 100, "weight_decay": 10})


def command(url, *arguments, status=0):
    """Whatever it prints for people must fit 80 columns."""
    environment = {"STEADYFIT_URL": url, "COLUMNS": "80"}
    done = CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)
    assert done.exit_code == status, done.output
    if "--json" in arguments:
        done.json = json.loads(done.stdout or "null")
    elif arguments[0] not in ("export", "init"):
        assert max(map(cell_len, done.stdout.splitlines()), default=0) <= 80, done.stdout
    done.words = " ".join(done.stdout.split())
    return done


def parked(client, spec=None):
    """It stays queued: no worker of the tests has a GPU."""
    return client.submit(spec or digits(), queue="gpu")


@contextmanager
def gateway(port, alter):
    """The address of a relay to our own server. `alter(request, response)` gives the bytes that it hands back."""

    class Relay(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(self.rfile.readline, b"\r\n")).replace(b"keep-alive", b"close")
            length = int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0] or 0)
            with socket.create_connection(("127.0.0.1", port)) as server, server.makefile("rb") as response:
                server.sendall(head + b"\r\n" + self.rfile.read(length))
                self.wfile.write(alter(head, response.read()))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}"
        finally:
            relay.shutdown()


def answer(status, body=b""):
    return b"HTTP/1.1 %d X\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)
