"""Wake-ups through Celery and Redis. A wake-up names no job, so losing or doubling one loses or doubles no work."""

import logging
from typing import Any

from celery import Celery
from kombu import Connection
from kombu.exceptions import ChannelError

log = logging.getLogger(__name__)

SHARED_QUEUE = "steadyfit"
WAKE_TASK = "steadyfit.wake"
_TIMEOUT_SECONDS = 2


class Broker:
    """The Celery application through which the API and the workers send wake-ups."""

    def __init__(self, url: str) -> None:
        self.celery = Celery("steadyfit", broker=url, set_as_current=False)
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


def _queue_length(connection: Connection, queue: str) -> int:
    channel: Any = connection.default_channel
    try:
        return int(channel.queue_declare(queue, passive=True).message_count)
    except ChannelError:  # to Redis, an empty queue is no queue
        return 0
