"""A refresh of 10,000 simulated hosts whose 80,000 cards are known, beside the same hosts with none known."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks._monitored_store import END, RELEASE, unpack_release, write_store
from benchmarks.measure import Figure
from benchmarks.refresh import KEPT, MINUTE, TODAY, cold_costs, run_hearank, warm_costs
from hearank.core import format_time
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import Store

HOSTS = 10_000
_MOST, _TURNS = 1.5, 3


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        stores = [_trained(Path(name, str(with_cards)), with_cards=with_cards) for with_cards in (True, False)]
        # They take turns, and the best of each counts, since a machine's speed varies more than they differ.
        turns = [[_costs(shutil.copytree(store, f"{store}-{turn}")) for store in stores] for turn in range(_TURNS)]
    known, unknown = (pl.DataFrame(costs).min().row(0, named=True) for costs in zip(*turns, strict=True))
    for work, seconds in known.items():
        ratio = seconds / unknown[work]
        measured, baseline = f"{seconds:.2f} s, {ratio:.2f} times", f"with no card known: {unknown[work]:.2f} s"
        yield Figure(f"{work}, 80,000 cards", measured, baseline, f"at most {_MOST} times", ratio <= _MOST)


def _trained(store: Path, *, with_cards: bool) -> Path:
    write_store(store, HOSTS, unpack_release(KEPT / RELEASE), with_uuids=with_cards)
    if with_cards:
        _import_serials(store)
    run_hearank(TODAY, store, "train", "--as-of", format_time(END))
    return store


def _costs(store: Path) -> dict[str, float]:
    cold = cold_costs(TODAY, store, "refresh", END).seconds
    warm = warm_costs(Store.open(store), END + 10 * MINUTE)
    return {"A cold `refresh`": cold, **{f"A refresh in `schedule`, {work}": seconds for work, seconds in warm}}


def _import_serials(store: Path) -> None:
    """Monitoring gave the UUIDs. A table adds each card's serial and PCI address, so two sources must be reconciled."""
    installations = load_history(Store.open(store), Settings()).cards
    assert installations["until"].null_count() == 8 * HOSTS
    installations.select(
        "gpu",
        "host",
        "index",
        pci_bus_id=pl.format("0000:{}b:00.0", "index"),
        serial=pl.format("165{}", pl.col("gpu").rank("dense").cast(pl.String).str.zfill(10)),
        in_service_from="since",
        in_service_until="until",
    ).write_csv(table := store.with_suffix(".csv"))
    run_hearank(TODAY, store, "import", "gpus", str(table))
