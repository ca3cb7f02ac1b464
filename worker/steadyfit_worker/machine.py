"""What this machine gives a worker: a working torch, and a GPU that no other worker has."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from steadyfit.base.errors import SteadyfitError
from steadyfit.base.gpus import VISIBLE_DEVICES, Gpu, Gpus, set_visible_devices, visible_cards
from steadyfit.base.messages import first_line
from steadyfit_store.settings import Settings
from steadyfit_store.tables import new_id
from steadyfit_store.workers import Worker
from steadyfit_worker.memory import machine_memory, raise_oom_score
from steadyfit_worker.processes import KILLED, ChildProcess

log = logging.getLogger(__name__)

T = TypeVar("T")
_REINSTALL = "Reinstall steadyfit, with a torch that suits this machine"


class WorkerError(SteadyfitError):
    """This machine cannot run jobs, or not on the device that was asked for."""


class Stopped(Exception):
    """The worker was told to stop before it had started."""


def wants_gpu(settings: Settings) -> bool:
    """Tell whether the settings ask for a GPU, or CUDA_VISIBLE_DEVICES names one."""
    return settings.require_gpu or bool(visible_cards())


@contextmanager
def starting_worker(settings: Settings, stopping: threading.Event) -> Iterator[Worker]:
    """Take a free GPU, if there is one, for the length of the block, and describe the worker that results.

    Its jobs see that card alone. Raises `WorkerError`, or `Stopped` if `stopping` is set meanwhile.
    """
    with ExitStack() as held:
        gpus = find_gpus(settings, stopping)
        if gpus.is_fault:
            log.warning("This worker runs on the CPU, since torch cannot use the GPU: %s", gpus.reason)
        if gpus.cards:
            gpu = _take_a_card(gpus.cards, settings, held)
            # It is put back, or a retry would take the worker's own choice for the user's.
            held.callback(set_visible_devices, os.environ.get(VISIBLE_DEVICES))
            set_visible_devices(gpu.card if gpu else "")
        machine = try_torch(stopping)
        name, memory = f"{socket.gethostname()}:{os.getpid()}", settings.job_memory or machine_memory()
        yield Worker(id=new_id(), name=name, any_threads=not settings.broker_url, memory=memory, **machine)


def find_gpus(settings: Settings, stopping: threading.Event) -> Gpus:
    """Return the cards that torch can use. Raises `WorkerError` if one was asked for and there is none."""
    gpus = _with_torch(_find_gpus, stopping)
    if wants_gpu(settings) and not gpus.cards:
        asking = "STEADYFIT_REQUIRE_GPU" if settings.require_gpu else VISIBLE_DEVICES
        raise WorkerError(
            f"{asking} asks for a GPU, and torch can use none: {gpus.reason}. Check that `nvidia-smi` shows one here, "
            f"with a driver that is new enough for this torch; or unset {asking} to run on the CPU."
        )
    return gpus


def try_torch(stopping: threading.Event) -> dict[str, Any]:
    """Compute on the device that a job would get, and describe it. Raises `WorkerError` if that fails."""
    return _with_torch(_try_torch, stopping)


def _take_a_card(cards: list[Gpu], settings: Settings, held: ExitStack) -> Gpu | None:
    """Lock the first card that no worker with this home holds. The system frees a dead worker's lock."""
    for gpu in cards:
        with suppress(Timeout):
            held.enter_context(FileLock(settings.under_home("gpus") / f"{gpu.uuid}.lock", 0, thread_local=False))
            log.info("This worker takes %s", gpu)
            return gpu
    if len(visible_cards()) == 1:
        log.warning("This worker shares %s with another, since %s names it alone", cards[0], VISIBLE_DEVICES)
        return cards[0]
    taken = f"Every GPU here has its worker already: {', '.join(map(str, cards))}."
    if wants_gpu(settings):
        raise WorkerError(f"{taken} Start no more GPU workers than there are cards.")
    log.warning("%s This one runs on the CPU.", taken)
    return None


def _with_torch(function: Callable[[], T], stopping: threading.Event) -> T:
    """Return what `function` gives in a child process, since a supervisor never loads torch. That takes seconds."""
    with closing(ChildProcess(_answer, function)) as child:
        while not child.connection.poll(0.1):
            if stopping.is_set():
                raise Stopped
        try:
            answer: T | WorkerError = child.connection.recv()
        except EOFError:
            outcome = child.wait(5)
            remedy = _REINSTALL
            if outcome == KILLED:
                remedy = "Loading torch takes about 1 GB: free that much memory, or raise the container's limit"
            raise WorkerError(f"A trial of torch failed, so no job can run: {outcome}. {remedy}.") from None
    if isinstance(answer, WorkerError):
        raise answer
    return answer


def _answer(connection: Connection, function: Callable[[], object]) -> None:
    raise_oom_score()
    try:
        answer = function()
    except Exception as error:
        remedy = _REINSTALL
        if isinstance(error, MemoryError) or "out of memory" in str(error):
            remedy = "Free some memory, of the machine or of its GPU"
        answer = WorkerError(f"torch does not work here, so no job can run. {remedy}. It said: {first_line(error)}.")
    with suppress(OSError):  # nobody is waiting any more
        connection.send(answer)


def _find_gpus() -> Gpus:
    from steadyfit.base.devices import list_gpus

    return list_gpus()


def _try_torch() -> dict[str, Any]:
    import torch

    from steadyfit.base.devices import choose_device, describe_environment, device_name

    torch.ones(2, device=choose_device()).sum().item()  # a build that lacks this GPU's kernels fails only now
    return describe_environment().model_dump() | {"device_name": device_name()}
