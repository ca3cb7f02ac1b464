import json
import socket
from pathlib import Path

import pytest
from typer.testing import CliRunner

import steadyfit
from steadyfit_cli.main import app
from steadyfit_cli.services import _listen
from tests.support.data import digits
from tests.support.deployment import assert_same_results
from tests.support.servers import free_port

EXAMPLES = Path(__file__).parents[2] / "examples"


def command(*arguments, **settings):
    environment = {f"STEADYFIT_{name.upper()}": value for name, value in settings.items()}
    return CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)


@pytest.fixture
def spec_file(tmp_path):
    def write(spec):
        (tmp_path / "spec.json").write_text(json.dumps(spec))
        return tmp_path / "spec.json"

    return write


def test_run_prints_only_json_when_asked():
    done = command("run", EXAMPLES / "digits.yaml", "--json")
    printed = json.loads(done.output)
    assert list(printed) == ["summary", "curves", "eigenvalues", "privatizations"]
    assert_same_results(printed, steadyfit.run(EXAMPLES / "digits.yaml"))


def test_run_prints_tables_with_the_guarantee_and_the_name_as_text(spec_file):
    spec = digits(name="[/bold] :smile:", data={"dataset": "digits", "validation_size": 50})
    printed, result = " ".join(command("run", spec_file(spec)).stdout.split()), steadyfit.run(spec)
    [private] = result.privatizations
    figures = [result.summary.accuracy, result.summary.validation_accuracy, private.accuracy]
    for text in [spec["name"], private.guarantee, *(f"{figure:.2%}" for figure in figures)]:
        assert text in printed


def test_run_prints_each_rounds_deviation_and_their_sum(spec_file):
    spec = digits(training={"epochs": 4, "restarts": {"every": 2}})
    first, second = steadyfit.run(spec).round_deviations
    assert f"{first:.4g}, {second:.4g}; their sum is {first + second:.4g}" in command("run", spec_file(spec)).stdout


def test_results_survive_a_terminal_that_lacks_the_names_characters(spec_file):
    arguments = ["run", str(spec_file(digits(name="λ")))]
    assert "Privatized accuracy" in CliRunner(charset="ascii").invoke(app, arguments, catch_exceptions=False).stdout


def test_warnings_go_to_standard_error(spec_file):
    done = command("run", spec_file(digits(training={"learning_rate": 100, "epochs": 4})), "--json")
    assert json.loads(done.stdout)["summary"]["epoch"] == 4
    assert done.stderr.startswith("Warning: Training was unstable")


def test_a_bad_spec_ends_with_status_2_and_its_remedy(spec_file):
    done = command("run", spec_file(digits(training={"epoch": 1})), "--json")
    assert (done.exit_code, done.stdout) == (2, "")
    assert "training.epoch: Unknown field. Did you mean 'epochs'?" in done.stderr


def test_a_diverged_run_ends_with_status_1_after_its_curve(spec_file):
    done = command("run", spec_file(digits(training={"learning_rate": 100, "weight_decay": 10})))
    assert done.exit_code == 1
    assert "deviation" in done.stdout
    assert "Lower training.learning_rate" in done.stderr


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_with_no_token_serve_listens_on_loopback_only(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    done = command("serve", "--host", host)
    assert done.exit_code == 1
    assert "loopback only" in done.stderr


def test_tokens_are_created_listed_and_revoked(tmp_path):
    def token(*arguments):
        return command("token", *arguments, home=str(tmp_path))

    secrets = [token("create", "[bold]lab[/]").stdout, token("create", "--scope", "release").stdout]
    assert len({*secrets}) == len("".join(secrets).split()) == 2
    assert token("revoke", 1).exit_code == 0
    first, second = (line.split() for line in token("list").stdout.splitlines() if line.strip()[:1].isdigit())
    assert (first[:3], first[-1] != "-") == (["1", "lab", "[bold]lab[/]"], True)
    assert (second[:2], second[-1]) == (["2", "release"], "-")
    for arguments, words in [(["revoke", 3], "no token 3"), (["create", "a\nb"], "on one line")]:
        assert (token(*arguments).exit_code, words in token(*arguments).stderr) == (1, True)


def test_serve_says_when_its_port_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in command("serve", "--port", taken.getsockname()[1]).stderr


def test_bad_settings_are_named_without_their_passwords(tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    (tmp_path / "damaged.db").write_text("no database " * 100)
    for arguments, settings, words in [
        (["migrate"], {"database_url": f"sqlite:///{tmp_path}/damaged.db"}, "not a database"),
        (["worker"], {"broker_url": "redis://:secret@127.0.0.1:port/0"}, "STEADYFIT_BROKER_URL: "),
        (["worker"], {}, "needs STEADYFIT_BROKER_URL"),
        (["worker"], {"broker_url": "amqp://me:secret@" + nowhere}, "STEADYFIT_BROKER_URL: "),
        (["worker"], {"broker_url": "redis://" + nowhere, "home": str(tmp_path)}, "Run `steadyfit migrate`"),
        (["migrate"], {"database_url": f"mysql://me:secret@{nowhere}/db"}, "STEADYFIT_DATABASE_URL: "),
        (["migrate"], {"database_url": f"postgresql://me:secret@{nowhere}/db"}, "Cannot use the database"),
    ]:
        done = command(*arguments, **settings)
        assert done.exit_code == 1
        assert words in done.stderr
        assert "secret" not in done.stderr


def test_the_services_connections_send_small_answers_at_once():
    with (
        _listen("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
