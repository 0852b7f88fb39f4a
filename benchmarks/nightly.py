"""The nightly run from the command line, on simulated fleets with two years of history."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import HEARANK, Cost, Figure, time_command
from hearank.model.learning import correction
from hearank.rankers import mlp

TODAY = "2026-01-01"
GIB = 1024


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        small, large = _fleet(Path(name), 10_000), _fleet(Path(name), 100_000)
        costs = {}
        for ranker, layers in (("default", correction.HIDDEN), ("mlp", mlp.HIDDEN)):
            ours = costs[ranker] = _first_night(small, ranker)
            script = Path(__file__).with_name("_pandas_baseline.py")
            theirs = time_command(sys.executable, "-P", script, small, TODAY, *map(str, layers))
            yield Figure(
                f"`run` with retraining of `{ranker}`, 10,000 hosts",
                f"{ours.seconds:.1f} s",
                f"pandas and scikit-learn, layers {layers}: {theirs.seconds:.1f} s, {theirs.peak_mib:,.0f} MiB",
                "120 s, 2 GiB, no slower",
                ours.seconds <= min(120, theirs.seconds) and ours.peak_mib <= 2 * GIB,
                ours.peak_mib,
            )
        ours, smaller = _first_night(large, "default"), costs["default"]
        yield Figure(
            "`run` with retraining of `default`, 100,000 hosts",
            f"{ours.seconds:.1f} s ({ours.seconds / smaller.seconds:.1f}x)",
            f"10,000 hosts: {smaller.seconds:.1f} s",
            "10x, 6 GiB",
            ours.seconds <= 10 * smaller.seconds and ours.peak_mib <= 6 * GIB,
            ours.peak_mib,
        )
        ours, smaller = (_hearank(folder / "default", "rank", "--as-of", TODAY) for folder in (large, small))
        yield Figure(
            "`rank`, 100,000 hosts",
            f"{ours.seconds:.1f} s",
            f"10,000 hosts: {smaller.seconds:.1f} s",
            "10 s",
            ours.seconds <= 10,
            ours.peak_mib,
        )


def _fleet(parent: Path, hosts: int) -> Path:
    folder = parent / str(hosts)
    _hearank(folder / "imported", "simulate", "--hosts", str(hosts), "--days", "730", "--end", TODAY, "--out", folder)
    for table in ("hosts", "failures"):
        _hearank(folder / "imported", "import", table, folder / f"{table}.csv")
    return folder


def _first_night(folder: Path, ranker: str) -> Cost:
    config = folder / "hearank.toml"
    config.write_text(f"[training]\nranker = '{ranker}'\n")
    return _hearank(shutil.copytree(folder / "imported", folder / ranker), "run", "--as-of", TODAY, "--config", config)


def _hearank(store: Path, *arguments: str | Path) -> Cost:
    return time_command(HEARANK, "--quiet", "--store", store, *arguments)
