"""What a daily import costs on day 10 and on day 100: `python -m benchmarks.imports [CHECKOUT]`.

The tables are made up. With the checkout of another release, its figures stand beside this one's.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from random import Random

import polars as pl

from benchmarks.measure import Cost, time_command

_GPUS, _DAYS = 8_000, (10, 100)
_CASES = {
    "8,000 GPUs, unchanged": ("gpus", False),
    "8,000 GPUs, unchanged, with `--at`": ("gpus", True),
    "8,000 hosts, one column changing": ("hosts", False),
}
# The days between the measured ones are imported in one process.
_IMPORT_ALL = """
import sys
from hearank.cli import main
for line in sys.stdin:
    main(line.split(), standalone_mode=False)
"""


def _table(kind: str, day: int) -> pl.DataFrame:
    fixed, daily, numbers = Random(0), Random(day), range(_GPUS)
    names = [fixed.randbytes(16).hex() for _ in numbers]
    if kind == "gpus":
        hosts, slots = zip(*((f"gpu-{number // 8:04}", number % 8) for number in numbers), strict=True)
        return pl.DataFrame({"gpu": [f"GPU-{name}" for name in names], "host": hosts, "slot": slots})
    hosts = {"host": [f"gpu-{number:04}" for number in numbers], "rack": [f"r{number // 32}" for number in numbers]}
    return pl.DataFrame(hosts | {"asset": names, "uptime_hours": [daily.randrange(2_000) for _ in numbers]})


def _days(checkout: Path, kind: str, dated: bool) -> Iterator[tuple[Cost, float]]:
    """The cost of each measured day's import, and the size of the store after it, in MiB."""
    python = ["env", f"PYTHONPATH={checkout}", sys.executable, "-P"]
    with tempfile.TemporaryDirectory() as folder:

        def line(day: int) -> list[str]:
            _table(kind, day).write_csv(path := Path(folder, f"{day}.csv"))
            at = ["--at", str(date(2025, 1, 1) + timedelta(day))] if dated else []
            return ["--quiet", "--store", f"{folder}/store", "import", kind, str(path), *at]

        for done, day in zip((0, *_DAYS), _DAYS, strict=False):
            lines = "\n".join(" ".join(line(earlier)) for earlier in range(done + 1, day))
            subprocess.run([*python, "-c", _IMPORT_ALL], input=lines, text=True, check=True, capture_output=True)
            cost = time_command(*python, "-m", "hearank", *line(day))
            yield cost, Path(folder, "store", "hearank.db").stat().st_size / 2**20


def main(others: list[str]) -> None:
    print(f"{os.cpu_count()} cores\n\n| Daily import | Release | Day 10 | Day 100 |\n|---|---|---|---|")
    for case, (kind, dated) in _CASES.items():
        for release, checkout in {"this": Path(__file__).parents[1], **{name: Path(name) for name in others}}.items():
            cells = (
                f"{cost.seconds:.1f} s, {cost.peak_mib:,.0f} MiB, {size:.1f} MiB on disk"
                for cost, size in _days(checkout, kind, dated)
            )
            print(f"| {case} | {release} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
