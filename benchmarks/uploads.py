"""Upload large and wide data sets to a running service, and print its memory and CPU time beside their targets.

Set STEADYFIT_HOME to an empty folder, and for Postgres STEADYFIT_DATABASE_URL and STEADYFIT_BROKER_URL to an empty
database and an unused Redis. This starts the rest. Usage: uploads.py [memory] [wide]. With no argument it does both.

The API's peak is the kernel's own count. Its reader subprocess and the worker's job are sampled every 20 ms, so their
peaks may be a little low. CPU time is that of all of the service's processes, without Postgres and Redis.
"""

import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from processes import STEADYFIT, peak_megabytes, serving, started, until

from steadyfit.base.arrays import Array
from steadyfit_store.settings import Settings

MOST_MEGABYTES, MOST_SECONDS = 300, 5
UPLOAD, PREVIEW = "/v1/datasets", "/ui/parts/upload"
RANDOM = np.random.default_rng(0)
COLUMNS: dict[str, Callable[[int], Array]] = {
    "numbers with 4 decimals": lambda rows: RANDOM.normal(size=rows).round(4),
    "whole numbers": lambda rows: RANDOM.integers(100, size=rows),
    "4 categories": lambda rows: RANDOM.choice(["red", "green", "blue", "grey"], rows),
    "numbers with gaps": lambda rows: np.where(RANDOM.random(rows) < 0.05, np.nan, RANDOM.normal(size=rows).round(4)),
    "numbers with 17 digits": lambda rows: RANDOM.normal(size=rows),
    "1,000 categories": lambda rows: np.char.add("c", RANDOM.integers(1000, size=rows).astype(str)),
}
ROUNDED, WHOLE, FEW, GAPS, LONG, MANY = COLUMNS


@dataclass
class Cost:
    """What one request took. `peaks` has the megabytes of the `API`, its `reader` and the worker's `job`."""

    status: int = 0
    seconds: float = 0
    cpu_seconds: float = 0
    peaks: dict[str, float] = field(default_factory=lambda: dict.fromkeys(["API", "reader", "job"], 0.0))


def table(rows: int, width: int, *kinds: str) -> Callable[[Path], None]:
    """Return a function that writes a table with a label `y`, whose columns take turns at these kinds."""

    def write(path: Path) -> None:
        columns = {f"c{at}": pa.array(COLUMNS[kinds[at % len(kinds)]](rows), from_pandas=True) for at in range(width)}
        content = pa.table(columns | {"y": RANDOM.integers(2, size=rows)})
        if path.suffix == ".parquet":
            pyarrow.parquet.write_table(content, path)
            return
        with path.open("wb") as file:  # Arrow would put the names in quotes
            file.write(f"{','.join(content.column_names)}\n".encode())
            pyarrow.csv.write_csv(content, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))

    return write


def arrays(rows: int, dtype: type) -> Callable[[Path], None]:
    """Return a function that writes an .npz file of 1,000 features."""
    return lambda path: np.savez(
        path, x=RANDOM.integers(256, size=(rows, 1000), dtype=np.uint8).astype(dtype), y=RANDOM.integers(2, size=rows)
    )


def many_files(path: Path) -> None:
    """Write a zip of 300,000 files. It is accepted by its listing, and deleted before they prove to be no images."""
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(300_000):
            archive.writestr(f"{number % 2}/{number}.png", b"")


MEMORY_CASES = [
    ("a CSV with two columns of 1,000 categories", "csv", table(127_000, 2, MANY), UPLOAD),
    ("the preview of such a CSV", "csv", table(127_000, 2, MANY), PREVIEW),
    ("a CSV of 500,000 rows by 40 columns", "csv", table(500_000, 40, ROUNDED, WHOLE, FEW, GAPS), UPLOAD),
    ("a Parquet file of 200,000 rows by 40 columns", "parquet", table(200_000, 40, ROUNDED, WHOLE, FEW), UPLOAD),
    ("an .npz file of 125,000 rows by 1,000 features", "npz", arrays(125_000, np.float32), UPLOAD),
    ("a zip of 300,000 files", "zip", many_files, UPLOAD),
    ("nearly the largest CSV that the API reads itself", "csv", table(14_000, 40, ROUNDED), UPLOAD),
    ("nearly the largest .npz file that the API reads itself", "npz", arrays(8000, np.uint8), UPLOAD),
]
WIDE_CASES = {kind: [kind] for kind in (ROUNDED, WHOLE, FEW)} | {"a mix": [ROUNDED, WHOLE, FEW, GAPS], LONG: [LONG]}


@contextmanager
def service() -> Iterator[tuple[list[psutil.Process], httpx.Client]]:
    """Start the API and a worker, and provide their processes, the API's first, once the worker is live."""
    with ExitStack() as stack:
        api, http = stack.enter_context(serving())
        http.timeout = httpx.Timeout(600)
        workers = [stack.enter_context(started("worker"))] if Settings().broker_url else []
        until(lambda: http.get("/v1/workers").json()["items"])
        yield [api, *workers], http


def cpu_seconds(roots: list[psutil.Process]) -> float:
    """Return the CPU time of these processes and all their descendants, living or ended."""
    return sum(sum(each.cpu_times()[:4]) for root in roots for each in (root, *root.children(recursive=True)))


def send(roots: list[psutil.Process], http: httpx.Client, route: str, path: Path) -> Cost:
    """Send the file, return what that took, and delete any data set."""
    api, cost = roots[0], Cost()
    fields = {"name": "measured"} | ({"label": "y"} if path.suffix in (".csv", ".parquet") else {})
    family = {each for root in roots for each in root.children(recursive=True)}

    def newcomers() -> set[psutil.Process]:
        return {each for root in roots for each in root.children(recursive=True)} - family

    start, cpu_before = time.perf_counter(), cpu_seconds(roots)
    with path.open("rb") as file, ThreadPoolExecutor(1) as sender:
        sent = sender.submit(http.post, route, data=fields, files={"file": file})
        while not wait([sent], 0.02).done:
            for process in newcomers():
                with suppress(psutil.Error, OSError, ValueError):  # it has just ended
                    role = "reader" if process.ppid() == api.pid else "job"
                    cost.peaks[role] = max(cost.peaks[role], peak_megabytes(process))
    response, cost.seconds = sent.result(), time.perf_counter() - start
    if not response.is_success or 'id="error"' in response.text:
        sys.exit(response.text)
    if response.status_code == 201:
        until(lambda: not newcomers(), 0.05)  # a process's time passes to its parent when it has ended
        cost.cpu_seconds = cpu_seconds(roots) - cpu_before
    cost.status, cost.peaks["API"] = response.status_code, peak_megabytes(api)
    if route == UPLOAD:
        http.delete(f"{UPLOAD}/measured").raise_for_status()
    return cost


def verdict(figure: float, target: float) -> str:
    """Return whether the figure is under its target, in a word."""
    return "met" if figure < target else "MISSED"


def measure_memory(folder: Path) -> None:
    """Print the peaks of each upload. One service takes them all, so what an upload leaves behind counts too."""
    print(f"| upload | answer | seconds | API | its reader | both, under {MOST_MEGABYTES} MB | the worker's job |")
    print("|---|---|---|---|---|---|---|")
    with service() as (roots, http):
        print(f"| none | | | {peak_megabytes(roots[0]):.0f} MB | | | |")
        for name, suffix, write, route in MEMORY_CASES:
            write(path := folder / f"data.{suffix}")
            Path(f"/proc/{roots[0].pid}/clear_refs").write_text("5")  # its peak is counted anew
            cost = send(roots, http, route, path)
            both = cost.peaks["API"] + cost.peaks["reader"]
            api, reader, job = (f"{peak:.0f} MB" if peak else "none" for peak in cost.peaks.values())
            print(
                f"| {name}, {path.stat().st_size / 1e6:.1f} MB | {cost.status} | {cost.seconds:.1f} | {api} | {reader} "
                f"| {both:.0f} MB, {verdict(both, MOST_MEGABYTES)} | {job} |",
                flush=True,
            )


def measure_wide(folder: Path) -> None:
    """Print the CPU time of each wide table."""
    print(f"| 1,000 rows by 5,000 columns of | CPU, under {MOST_SECONDS} s | seconds | API |\n|---|---|---|---|")
    with service() as (roots, http):
        for name, kinds in WIDE_CASES.items():
            table(1000, 5000, *kinds)(path := folder / "wide.csv")
            cost = send(roots, http, UPLOAD, path)
            print(
                f"| {name}, {path.stat().st_size / 1e6:.0f} MB | {cost.cpu_seconds:.1f} s, "
                f"{verdict(cost.cpu_seconds, MOST_SECONDS)} | {cost.seconds:.1f} | {cost.peaks['API']:.0f} MB |",
                flush=True,
            )


def main(*chosen: str) -> None:
    measures = {"memory": measure_memory, "wide": measure_wide}
    if not set(chosen) <= set(measures):
        sys.exit(__doc__)
    subprocess.run([*STEADYFIT, "migrate"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen or measures:
            print()
            measures[name](Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
