"""Clocks and tables that the benchmarks share."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    total_gb: float
    largest_process_gb: float


def best_time(function: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of several calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def time_command(*arguments: object, env: Mapping[str, str] | None = None) -> Cost:
    """Wall time and peak resident memory of one whole `gsr` command, its workers included."""
    total = largest = 0
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        command = [sys.executable, "-m", "gsr_app", *map(str, arguments)]
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=env)
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                sizes = [each.memory_info().rss for each in (process, *process.children(recursive=True))]
                total, largest = max(total, sum(sizes)), max(largest, *sizes)
                process.wait(0.2)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise RuntimeError(log.read())
    return Cost(seconds, total / 1e9, largest / 1e9)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table row by row, with three significant digits."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
