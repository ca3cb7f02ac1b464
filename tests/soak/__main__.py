"""Kill a lab's processes at random while users work, then check that nothing was lost or doubled.

    python -m tests.soak --kills 200 --seed 0

It needs Postgres's server programs and redis-server. The exit status is 1 on any fault, and the log is then kept.
"""

import argparse
import logging
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.soak.checks import faults
from tests.soak.soak import report, soaked


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("STEADYFIT_")]:
        del os.environ[name]  # they may name a real lab's bucket or folders
    logging.getLogger("steadyfit").setLevel(logging.ERROR)  # the client warns of each outage
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is stopped too

    def show(number, kill):
        print(f"{time.monotonic() - start:5.0f} s  {number:>3}  {kill.victim}: {', '.join(kill.jobs)}", flush=True)

    folder, start = Path(tempfile.mkdtemp(prefix="steadyfit-soak-")), time.monotonic()
    print(f"The lab's log is {folder / 'log'}", flush=True)
    with soaked(folder, arguments.kills, arguments.seed, show) as soak:
        print("", *report(*soak), sep="\n", flush=True)
        found = faults(soak.lab, soak.users)
    print(*found, f"{len(found)} faults after {len(soak.kills)} kills, in {time.monotonic() - start:.0f} s", sep="\n")
    if found:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
