"""Work that the fork server does once, by importing this, and that each job would otherwise repeat.

It must run no numerical code, since thread pools and CUDA do not survive a fork.
"""

# ruff: noqa: E402
import gc

# The libraries make a million objects that never die, and the collector would walk them many times while they load.
gc.disable()

import sklearn.datasets  # noqa: F401
import sqlalchemy.dialects.sqlite  # noqa: F401
import timm  # noqa: F401
from sqlalchemy.orm import configure_mappers

import steadyfit_worker.handlers
import steadyfit_worker.job_process  # noqa: F401
from steadyfit.base.devices import library_versions
from steadyfit_store.indexing import copy_format

configure_mappers()
library_versions()
copy_format()
gc.freeze()
gc.enable()
