"""Importing a made-up kernel log of 1 GB, beside `grep -c NVRM` on the same file."""

import random
import statistics
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.measure import HEARANK, Figure, time_command

SIZE = 10**9
_LINES_A_BURST = 10_000
_ORDINARY = [
    "IPv6: ADDRCONF(NETDEV_CHANGE): cali{:x}: link becomes ready",
    'audit: type=1400 audit({}.123:55): apparmor="STATUS" operation="profile_load" name="cri-containerd"',
    "mlx5_core 0000:5e:00.0: Port module event: module {}, Cable plugged",
    "XFS (nvme0n1): Mounting V5 Filesystem {:x}",
    "[UFW BLOCK] IN=eth0 OUT= MAC={:x} SRC=10.0.0.1 DST=10.0.0.2 LEN=40 PROTO=TCP",
]
_XIDS = [f"NVRM: Xid (PCI:0000:3b:00): {code}, pid=4410, name=train" for code in (13, 31, 45, 63, 79)]
_NOISE = [
    "pcieport 0000:00:01.1: AER: Corrected error received: 0000:00:01.1",
    "EDAC MC0: 1 CE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (page:0x{:x} offset:0x80 grain:32)",
    "NVRM: serverFreeResourceTree: hObject 0x{:x} not found",
]
# What is strewn in, on one line in how many, and by how many hosts. With 500, no Xid is a repeat.
_CASES = [("an Xid", _XIDS, 1000, 500), ("an Xid", _XIDS, 100, 500), ("a corrected error or unknown", _NOISE, 10, 5)]


def run() -> Iterator[Figure]:
    for what, messages, one_in, hosts in _CASES:
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "kern.log")
            _write_log(log, messages, one_in, hosts)
            # Into a pipe, since grep stops at the first match when its output goes to /dev/null.
            grep = ["sh", "-c", 'grep -c NVRM "$0" | cat', str(log)]
            read = [HEARANK, "import", "log", str(log), "--year", "2025", "--quiet", "--store"]
            pairs = [(time_command(*grep), time_command(*read, f"{folder}/{repeat}")) for repeat in range(3)]
        baseline, seconds = (statistics.median(cost.seconds for cost in costs) for costs in zip(*pairs, strict=True))
        peak = max(cost.peak_mib for _, cost in pairs)
        yield Figure(
            f"`import log`, 1 GB (simulated), one line in {one_in:,} {what}",
            f"{seconds:.1f} s ({seconds / baseline:.1f} times)",
            f"`grep -c NVRM`: {baseline:.2f} s",
            "5 times, 300 MB",
            seconds <= 5 * baseline and peak * 2**20 < 300e6,
            peak,
        )


def _write_log(path: Path, messages: list[str], one_in: int, hosts: int) -> None:
    """A central syslog of 500 hosts that crosses New Year."""
    chance = random.Random(0)
    lines = [(line % 500, chance.choice(_ORDINARY).format(chance.getrandbits(30))) for line in range(_LINES_A_BURST)]
    for host, line in enumerate(range(0, _LINES_A_BURST, one_in)):
        lines[line] = host % hosts, chance.choice(messages).format(chance.getrandbits(30))
    burst = "".join(f"@ node-{host:03} kernel: [ 8123.456789] {text}\n" for host, text in lines).encode()
    time = datetime(2025, 12, 1, tzinfo=UTC)
    with path.open("wb") as file:
        while file.tell() < SIZE:
            file.write(burst.replace(b"@", f"{time:%b} {time.day:2} {time:%H:%M:%S}".encode()))
            time += timedelta(hours=2)
