"""Wake-ups through Celery and Redis. One carries no job: losing or doubling it loses or doubles no work."""

import logging
from collections.abc import Callable
from typing import Any

from celery import Celery
from kombu import Connection
from kombu.exceptions import ChannelError

from steadyfit_store.tables import DEFAULT_QUEUE

log = logging.getLogger(__name__)

WAKE_TASK = "steadyfit.wake"
_TIMEOUT_SECONDS = 2


class Broker:
    def __init__(self, url: str) -> None:
        self.celery = Celery("steadyfit", broker=url, set_as_current=False)
        self.celery.conf.update(
            task_default_queue=DEFAULT_QUEUE,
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
        self._send(lambda _: 1)

    def top_up(self, wanted: int) -> None:
        """Send wake-ups until `wanted` of them are waiting."""
        self._send(lambda connection: wanted - _waiting(connection))

    def _send(self, how_many: Callable[[Connection], int]) -> None:
        """A broker that is down is no error: the workers top the queue up when it is back."""
        try:
            with self.celery.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
                for _ in range(how_many(connection)):
                    self.celery.send_task(WAKE_TASK, connection=connection)
        except Exception as error:  # kombu and redis-py each have their own, and all mean the same here
            log.warning("Could not reach the broker; queued jobs start when it is back: %s", error)


def _waiting(connection: Connection) -> int:
    channel: Any = connection.default_channel
    try:
        return int(channel.queue_declare(DEFAULT_QUEUE, passive=True).message_count)
    except ChannelError:  # to Redis, an empty queue is no queue
        return 0
