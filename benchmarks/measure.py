"""Timing, peak memory, and the rows that benchmarks report."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HEARANK = str(Path(sys.executable).with_name("hearank"))

# A child's peak memory starts from its parent's, so a bare interpreter starts the command and reports on it.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - started} {usage.ru_maxrss / 1024}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Figure:
    work: str
    measured: str
    baseline: str
    target: str
    met: bool
    peak_mib: float | None = None


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float


def time_command(*command: str | os.PathLike[str], repeats: int = 1) -> Cost:
    """The median wall time and the peak resident memory of a command, which must succeed."""
    costs = []
    with tempfile.NamedTemporaryFile("r") as report:
        for _ in range(repeats):
            launch = [sys.executable, "-S", "-c", _LAUNCHER, report.name, *command]
            subprocess.run(launch, stdout=subprocess.DEVNULL, check=True)
            costs.append(Cost(*map(float, Path(report.name).read_text().split())))
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_mib for cost in costs))


def time_call(function: Callable[[], object], repeats: int = 3) -> float:
    """The median wall time of a call, in seconds."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)
