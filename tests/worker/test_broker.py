"""Which Redis the wake-ups go to, and when its certificate is believed."""

from contextlib import closing

import pytest

from steadyfit_cli.doctor.report import CheckFailure
from steadyfit_cli.doctor.servers import check_broker
from steadyfit_store.settings import Settings
from steadyfit_worker.broker import SHARED_QUEUE, Broker
from tests.support.servers import Redis, make_certificate

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def authorities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return {name: make_certificate(folder, name) for name in ("lab", "stranger")}


@pytest.fixture(scope="module")
def secure(authorities):
    with closing(Redis(make_certificate(authorities["lab"].parent, "localhost", authorities["lab"]))) as server:
        yield server


def is_woken(server, url):
    with server.client() as client:
        client.flushall()
        broker = Broker(url)
        with closing(broker.celery):
            broker.wake()
        return client.llen(SHARED_QUEUE) == 1


@pytest.mark.parametrize(
    ("host", "query", "cause"),
    [
        ("localhost", "", "ssl_ca_certs="),
        ("localhost", "?ssl_ca_certs={stranger}", "ssl_ca_certs="),
        ("localhost", "?ssl_cert_reqs=requierd", "requierd"),
        ("localhost", "?ssl_ca_certs=/dev/null", "TLS failed"),
        ("localhost", "?ssl_ca_certs={lab}.absent", "cannot be read"),
        ("127.0.0.1", "?ssl_ca_certs={lab}", "for another host"),
    ],
)
def test_a_certificate_that_proves_nothing_is_refused_and_doctor_says_why(secure, authorities, host, query, cause):
    url = secure.url.replace("localhost", host) + query.format(**authorities)
    assert not is_woken(secure, url)
    with pytest.raises(CheckFailure, match=cause):
        check_broker(Settings(broker_url=url))


def test_a_certificate_of_a_named_or_an_installed_authority_is_accepted(secure, authorities, monkeypatch):
    url = f"{secure.url}?ssl_ca_certs={authorities['lab']}"
    assert is_woken(secure, url)
    assert check_broker(Settings(broker_url=url)) == "Redis answers."
    monkeypatch.setenv("SSL_CERT_FILE", str(authorities["lab"]))
    assert is_woken(secure, secure.url)


@pytest.mark.parametrize("query", ["ssl_cert_reqs=none", "ssl_cert_reqs=CERT_NONE", "ssl_check_hostname=false"])
def test_the_url_can_turn_a_check_off(secure, authorities, query):
    trusted = authorities["lab" if "hostname" in query else "stranger"]
    assert is_woken(secure, f"{secure.url.replace('localhost', '127.0.0.1')}?{query}&ssl_ca_certs={trusted}")


def test_doctor_names_the_scheme_when_only_one_side_speaks_tls(secure, redis):
    for url in (secure.url.replace("rediss:", "redis:"), redis.url.replace("redis:", "rediss:")):
        with pytest.raises(CheckFailure, match="rediss://"):
            check_broker(Settings(broker_url=url))


@pytest.mark.parametrize("name", ["CELERY_BROKER_URL", "CELERY_BROKER_WRITE_URL", "CELERY_CONFIG_MODULE"])
def test_celerys_own_variables_have_no_effect(redis, monkeypatch, name):
    monkeypatch.setenv(name, redis.url.removesuffix("0") + "1")
    assert is_woken(redis, redis.url)
