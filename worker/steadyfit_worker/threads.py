"""Make the idle threads of the numerical libraries sleep instead of spin.

By default they spin while they wait for the next operation. When another process wants a core too, the spinning threads
take the time that the working one needs, and training slows down many times over. The results are the same either way.
"""

import os

_SETTINGS = {
    "OMP_WAIT_POLICY": "PASSIVE",  # torch, with its MKL and oneDNN, and scikit-learn
    "OPENBLAS_THREAD_TIMEOUT": "4",  # NumPy and SciPy spin for 2^n cycles, and 4 is the least
}


def let_idle_threads_sleep() -> None:
    """Set the environment for this process and its children, except where the user has.

    A library reads it once, when it is loaded, so call this before torch or NumPy is imported.
    """
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
