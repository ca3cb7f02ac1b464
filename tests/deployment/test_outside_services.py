"""A lab on a site's own servers: Postgres behind PgBouncer, Redis over TLS, and another program's Celery."""

from contextlib import ExitStack, closing

import pytest

import steadyfit
from tests.support.data import digits
from tests.support.deployment import Deployment, assert_same_results
from tests.support.servers import PgBouncer, Redis, make_certificate

pytestmark = pytest.mark.servers


def test_a_lab_runs_through_transaction_pooling_and_tls_whatever_celerys_variables_say(tmp_path, postgres, redis):
    authority = make_certificate(tmp_path, "lab")
    with ExitStack() as stack:
        pooler = stack.enter_context(closing(PgBouncer(postgres, pool_mode="transaction", default_pool_size=4)))
        secure = stack.enter_context(closing(Redis(make_certificate(tmp_path, "localhost", authority))))
        urls = {"database_url": pooler.new_database(), "broker_url": f"{secure.url}?ssl_ca_certs={authority}"}
        lab = stack.enter_context(closing(Deployment(tmp_path, **urls)))
        addresses = ["BROKER_URL", "RESULT_BACKEND", "CELERY_BROKER_URL", "CELERY_BROKER_READ_URL"]
        modules = ["APP", "LOADER", "CONFIG_MODULE", "CELERY_LOADER", "DJANGO_SETTINGS_MODULE"]
        lab.environment |= dict.fromkeys(addresses, redis.url) | dict.fromkeys(modules, "another_program")

        assert lab.start("migrate").wait(120) == 0
        worker = lab.start("worker")
        lab.serve()
        path = lab.api.submit(digits())
        assert_same_results(lab.api.results(path), steadyfit.run(digits()))
        [privatization] = lab.api.get(f"{path}/privatizations")["items"]
        release = lab.api.post(f"/v1/privatizations/{privatization['id']}/releases")
        assert lab.api.finished(f"/v1/releases/{release['id']}")["status"] == "succeeded"
        worker.terminate()
        assert worker.wait(120) == 0
        with redis.client() as client:
            assert client.keys() == []
