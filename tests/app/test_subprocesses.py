"""The API's one way of calling a function in another process."""

import os
import signal
import statistics
import time
from functools import partial

import pytest

from steadyfit_app.subprocesses import SubprocessError, call_in_subprocess

pytestmark = pytest.mark.slow


def test_the_result_comes_from_another_process_and_what_that_prints_is_no_part_of_it():
    assert call_in_subprocess(os.getppid) == os.getpid()
    assert call_in_subprocess(partial(os.write, 1, b"not a pickle")) == 12


def test_no_file_in_the_working_directory_shadows_a_library(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    for name in ("statistics", "pickle"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    assert call_in_subprocess(partial(statistics.mean, [1, 3])) == 2


@pytest.mark.parametrize(
    ("function", "seconds", "words", "number"),
    [
        (partial(int, "ten"), None, "ValueError: invalid literal", 0),
        (partial(signal.raise_signal, 9), None, "SIGKILL", 9),
        (partial(time.sleep, 600), 0.2, "timed out", 0),
    ],
)
def test_a_process_that_fails_is_killed_or_hangs_gives_an_error_with_the_cause(function, seconds, words, number):
    with pytest.raises(SubprocessError, match=words) as caught:
        call_in_subprocess(function, seconds)
    assert caught.value.signal == number
