"""How long `top` and `--help` take to answer, beside importing polars and doing nothing."""

import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import HEARANK, Figure, time_command
from hearank.store import Store
from hearank.store.lists import save_list
from tests.support.lists import make_list

_ROUNDS = 7


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        commands = {"baseline": [sys.executable, "-c", "import polars"], "`--help`": [HEARANK, "--help"]}
        for hosts in (10_000, 100_000):
            top = [HEARANK, "--store", str(_store_with_list(Path(folder, str(hosts)), hosts).path), "top"]
            commands[f"`top`, {hosts:,} hosts (simulated)"] = top
            commands[f"`top --format hostlist`, {hosts:,} hosts (simulated)"] = [*top, "--format", "hostlist"]
        # In turns, so that whatever else the machine does slows them all alike.
        rounds = [{work: time_command(*command) for work, command in commands.items()} for _ in range(_ROUNDS)]
    seconds = {work: statistics.median(costs[work].seconds for costs in rounds) for work in commands}
    baseline = seconds.pop("baseline")
    for work, taken in seconds.items():
        yield Figure(
            work,
            f"{taken:.2f} s ({taken / baseline:.1f} times)",
            f'`python -c "import polars"`: {baseline:.2f} s',
            "2 times",
            taken <= 2 * baseline,
            max(costs[work].peak_mib for costs in rounds),
        )


def _store_with_list(path: Path, hosts: int) -> Store:
    chance, store = random.Random(0), Store.open(path, create=True)
    risks = {f"gpu-{number:06}": chance.random() ** 8 for number in range(hosts)}
    save_list(store, make_list(risks, metadata={"rack": {host: host[:-1] for host in risks}}))
    return store
