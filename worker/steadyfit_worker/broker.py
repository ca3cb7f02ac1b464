"""Wake-ups through Celery and Redis. A wake-up names no job, so losing or doubling one loses or doubles no work."""

import logging
import os
from typing import Any
from urllib.parse import parse_qsl, urlencode

from celery import Celery
from kombu import Connection
from kombu.exceptions import ChannelError

log = logging.getLogger(__name__)

SHARED_QUEUE = "steadyfit"
WAKE_TASK = "steadyfit.wake"
_TIMEOUT_SECONDS = 2
# Celery's command line, which starts the worker, reads these too, though they lack its prefix.
_UNPREFIXED_VARIABLES = ("APP", "BROKER_URL", "CONFIG_MODULE", "LOADER", "RESULT_BACKEND")


class Broker:
    """The Celery application through which the API and the workers send wake-ups."""

    def __init__(self, url: str) -> None:
        _unset_celery_variables()
        # Celery's only fix-up sets up Django, if DJANGO_SETTINGS_MODULE is set.
        self.celery = Celery("steadyfit", broker=_checking_certificates(url), set_as_current=False, fixups=[])
        self.celery.conf.update(
            task_default_queue=SHARED_QUEUE,
            task_ignore_result=True,
            task_acks_late=False,
            task_publish_retry=False,
            worker_prefetch_multiplier=1,
            worker_disable_prefetch=True,
            worker_enable_remote_control=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_transport_options={
                "socket_timeout": _TIMEOUT_SECONDS,
                "socket_connect_timeout": _TIMEOUT_SECONDS,
            },
        )

    def wake(self) -> None:
        """Tell a worker that a job has been committed."""
        self.top_up(SHARED_QUEUE)

    def top_up(self, queue: str) -> None:
        """Send a wake-up unless one is waiting: a woken worker takes jobs until none is left.

        A broker that is down is no error, since idle workers keep topping their queues up while a job is ready.
        """
        try:
            with self.celery.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
                if not _queue_length(connection, queue):
                    self.celery.send_task(WAKE_TASK, queue=queue, connection=connection)
        except Exception as error:  # kombu and redis-py each have their own, and all mean the same here
            log.warning("Could not reach the broker; queued jobs start when it is back: %s", error)


def _unset_celery_variables() -> None:
    """Remove another program's settings for Celery from this process. They would win over any that code gives."""
    for name in list(os.environ):
        if name.startswith("CELERY_") or name in _UNPREFIXED_VARIABLES:
            del os.environ[name]


def _checking_certificates(url: str) -> str:
    """Return the URL with TLS told to check the server's certificate and name, unless the URL itself says not to.

    By default kombu checks neither. It ignores Celery's `broker_use_ssl` once the URL has any `ssl_` parameter.
    """
    if not url.startswith("rediss:"):
        return url
    address, _, query = url.partition("?")
    given = dict(parse_qsl(query))
    if given.get("ssl_cert_reqs") in ("none", "CERT_NONE"):
        return url
    return f"{address}?{urlencode({'ssl_cert_reqs': 'required', 'ssl_check_hostname': 'true'} | given)}"


def _queue_length(connection: Connection, queue: str) -> int:
    channel: Any = connection.default_channel
    try:
        return int(channel.queue_declare(queue, passive=True).message_count)
    except ChannelError:  # to Redis, an empty queue is no queue
        return 0
