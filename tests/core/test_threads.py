"""Work that is shared among threads gives the same bits with any number of them."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch

import steadyfit
from steadyfit.base.threads import heed_interruption, map_in_order, map_to_list, single_threaded
from steadyfit.training import linear, tiles
from tests.core.test_engine import CLIPPINGS, SAMPLINGS, Case, kind
from tests.support.data import digits
from tests.support.runs import Run, tiny

PATIENCE = 60


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def test_results_are_collected_in_order_though_the_first_comes_last():
    def compute(number):
        if number == 9:
            last_is_begun.set()
        assert number or last_is_begun.wait(PATIENCE)
        return number, torch.get_num_threads()

    last_is_begun = threading.Event()
    with threads(3):
        assert single_threaded(map_to_list)(compute, range(10)) == [(number, 1) for number in range(10)]


@pytest.mark.parametrize("fails_here", [True, False], ids=["the asking thread", "a helper"])
def test_a_failure_on_any_thread_reaches_the_caller(fails_here):
    @single_threaded
    def work():
        def compute(_):
            both_have_begun.wait(PATIENCE)
            return 1 / ((threading.current_thread() is asking) != fails_here)

        asking = threading.current_thread()
        map_in_order(compute, range(2), bool)

    both_have_begun = threading.Barrier(2)
    with threads(2), pytest.raises(ZeroDivisionError):
        work()


def test_ctrl_c_stops_the_work_on_every_thread():
    def compute(number):
        both_have_begun.wait(PATIENCE)
        if number:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        with pytest.raises(CancelledError):  # noqa: PT012
            for _ in range(100 * PATIENCE):
                time.sleep(0.01)
                heed_interruption()
        stopped.append(number)

    both_have_begun, stopped = threading.Barrier(2), []
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with threads(2), pytest.raises(KeyboardInterrupt):
            single_threaded(map_to_list)(compute, range(2))
    finally:
        signal.signal(signal.SIGINT, before)
    assert sorted(stopped) == [0, 1]


PAUSED_JOB = """
import multiprocessing, threading, time, types, torch
from steadyfit.base.threads import map_to_list, single_threaded
from steadyfit_worker.job_process import _follow_commands

def supervise():
    while not done:
        time.sleep(0.01)
    ours.send("pause")
    count = 0
    while count < (count := len(done)):
        time.sleep(0.5)
    print(count < 2000)
    ours.send("run")

torch.set_num_threads(2)
(ours, theirs), done = multiprocessing.Pipe(), []
_follow_commands(theirs, types.SimpleNamespace(stage="training", in_transaction=threading.Lock()))
threading.Thread(target=supervise).start()
single_threaded(map_to_list)(lambda number: done.append(time.sleep(0.003)), range(2000))
threading.Thread(target=lambda: (threading.main_thread().join(), print(single_threaded(len)(done)))).start()
"""


@pytest.mark.slow
def test_a_paused_job_holds_its_threads_and_they_outlast_the_main_one():
    assert subprocess.check_output([sys.executable, "-c", PAUSED_JOB], text=True, timeout=PATIENCE) == "True\n2000\n"


def test_one_small_batch_of_many_replicas_is_cut_for_threads_to_share(monkeypatch):
    monkeypatch.setattr(tiles, "_LEAST_PRODUCTS", 500)
    case = Case(SAMPLINGS[0], count=10, batch_size=16)
    assert len(list(case.engine._tiles.of(range(32)))) == 10
    case.assert_matches_reference()


def test_more_callers_than_threads_may_each_map_within_a_map():
    def table(_):
        return map_to_list(lambda row: map_to_list(lambda column: row * column, range(5)), range(20))

    with threads(2), ThreadPoolExecutor(6) as callers:
        tables = list(callers.map(single_threaded(table), range(30), timeout=PATIENCE))
    assert tables == [[[row * column for column in range(5)] for row in range(20)]] * 30


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_process_starts_threads_of_its_own():
    with threads(2):
        single_threaded(int)()
        if not (child := os.fork()):
            threading.Timer(PATIENCE, os._exit, [1]).start()
            os._exit(single_threaded(int)())
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("batch_size", [None, 150])
@pytest.mark.parametrize("clipping", [*CLIPPINGS, {"kind": "group", "max_norm": 0.4, "group_size": 130}], ids=kind)
@pytest.mark.parametrize("sampling", [SAMPLINGS[0], {"kind": "random", "size": 500}], ids=kind)
def test_the_engine_gives_the_same_bits_with_any_number_of_threads(sampling, clipping, batch_size, monkeypatch):
    def trained(count):
        with threads(count):
            case = Case(sampling, rows=700, clipping=clipping, batch_size=batch_size, epochs=2)
            state = case.state()
            return state.weights.numpy().tobytes(), case.engine.loss_sums(state).tolist()

    monkeypatch.setattr(linear, "TILE_ROWS", 16)
    assert trained(1) == trained(3)


@pytest.mark.slow
def test_a_linear_run_has_the_same_curve_on_any_number_of_threads_and_leaves_that_number_alone():
    def run(count):
        with threads(count), ThreadPoolExecutor(1) as new_thread:
            seen = set()
            spec = digits(replicas={"count": 128}, training={"epochs": 3})
            result = steadyfit.run(spec, on_progress=lambda _: seen.add(torch.get_num_threads()))
            assert seen | {torch.get_num_threads(), new_thread.submit(torch.get_num_threads).result()} == {count}
            return result.curves, result.eigenvalues

    assert run(1) == run(2) == run(5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data", "training"),
    [
        ({"kind": "resnet8"}, {"augment": ["crop", "flip"]}, {"batch_size": 8}),
        ({"kind": "resnet8", "norm": "batch"}, {"public_size": 20}, {"batch_size": 8}),
        ({"kind": "cnn"}, {}, {"clipping": {"kind": "sample", "max_norm": 1}}),
        ({"kind": "tree", "levels": 2}, {}, {}),
    ],
    ids=["augmented", "live BatchNorm", "per-sample clipping", "tree"],
)
def test_networks_on_a_thread_each_train_as_they_do_on_one(model, data, training):
    def run(count):
        with threads(count):
            trained = Run(tiny(model, data, training | {"epochs": 2}, replicas={"count": 4}))
            return trained.theta.tobytes(), [point.train_loss for point in trained.curve]

    assert run(1) == run(3)
