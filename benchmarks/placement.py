"""Placing 4,096 of 100,000 hosts on a made-up network, beside listing them all."""

import random
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import HEARANK, Figure, time_command
from hearank.store import Store
from hearank.store.lists import save_list
from tests.support.lists import make_list

HOSTS, JOB_GPUS, _ROUNDS = 100_000, 4096 * 8, 5
# The hosts under a leaf switch, the leaves under a spine, and the share of hosts that are down or busy.
_NETWORKS = {"spines of 1,024 hosts, 2% down": (32, 32, 0.02), "spines of 8,192 hosts, 30% down": (16, 512, 0.3)}


def run() -> Iterator[Figure]:
    for name, network in _NETWORKS.items():
        with tempfile.TemporaryDirectory() as folder:
            hearank = [HEARANK, "--store", _store_with_network(Path(folder), *network)]
            commands = [*hearank, "place", "--gpus", str(JOB_GPUS)], [*hearank, "top", "--percent", "100"]
            for output in ("table", "json"):
                # In turns, so that whatever else the machine does slows both alike.
                rounds = [[time_command(*one, "--format", output) for one in commands] for _ in range(_ROUNDS)]
                placing, listing = (statistics.median(costs[at].seconds for costs in rounds) for at in (0, 1))
                yield Figure(
                    f"`place --format {output}`, 4,096 of {HOSTS:,} hosts, {name} (simulated)",
                    f"{placing:.2f} s ({placing / listing:.1f} times)",
                    f"`top --percent 100`: {listing:.2f} s",
                    "2 times",
                    placing <= 2 * listing,
                    max(costs[0].peak_mib for costs in rounds),
                )


def _store_with_network(folder: Path, a_leaf: int, a_spine: int, down: float) -> Path:
    chance, store = random.Random(0), Store.open(folder / "store", create=True)
    hosts = [f"gpu-{number:06}" for number in range(HOSTS)]
    risks = {host: 0.002 + chance.random() ** 8 / 4 for host in hosts if chance.random() > down}
    save_list(store, make_list(risks, down=[host for host in hosts if host not in risks]))

    def switches(kind: str, key: str, members: list[str], each: int) -> dict[str, str]:
        parts = (members[first : first + each] for first in range(0, len(members), each))
        return {f"{kind}{at}": f"SwitchName={kind}{at} {key}={','.join(part)}" for at, part in enumerate(parts)}

    leaves = switches("leaf", "Nodes", hosts, a_leaf)
    spines = switches("spine", "Switches", list(leaves), a_spine)
    lines = leaves | spines | switches("core", "Switches", list(spines), len(spines))
    (folder / "hosts.csv").write_text("\n".join(["host", *hosts]))
    (folder / "topology.conf").write_text("\n".join(lines.values()))
    for kind, file in (("hosts", "hosts.csv"), ("topology", "topology.conf")):
        time_command(HEARANK, "--store", store.path, "import", kind, folder / file)
    return store.path
