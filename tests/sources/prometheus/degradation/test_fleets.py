"""The rule on whole fleets, real and simulated, through a real Prometheus. With `-s`, each test prints its figures."""

import subprocess
import sys

import polars as pl
import pytest

from hearank.core import DAY, HOUR, parse_time
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.degradation import read_readings
from hearank.tasks.ingest import ingest
from tests.support.loads import Fleet, lines, sound_fleet, write
from tests.support.needs import shared_file
from tests.support.prometheus import START, at, prometheus

pytestmark = pytest.mark.long

CARD = "host", "slot"
SLOW = 1.045  # times as long as the median card


def backfill(folder, tool, table, *options):
    series = folder / "series.om"
    subprocess.run([sys.executable, "-B", shared_file(f"tools/{tool}"), table, series, *options], check=True)
    return prometheus(folder, series)


def findings(folder, url, start, end):
    store = Store.open(folder / "store", create=True)
    (pull,) = ingest(store, Settings(prometheus={"url": url, "telemetry": False}), start=start, end=end)
    assert pull.hosts
    return read_readings(store).drop_nulls("cause")


def findings_in(folder, name, *options):
    table = shared_file(f"data/{name}/telemetry.parquet")
    times = pl.read_parquet(table)["time"].dt.replace_time_zone("UTC")
    with backfill(folder, "gpu_series.py", table, *options) as url:
        return findings(folder, url, times.min() - HOUR, times.max() + HOUR)


def test_the_card_that_overheated_at_gwdg_is_found_a_day_before_it_was_lost(tmp_path):
    table, lost = shared_file("data/gwdg/telemetry.parquet"), parse_time("2026-01-07T22:10")
    with backfill(tmp_path, "to_openmetrics.py", table, "--rename", "node=Hostname", "uuid=UUID") as url:
        ever = findings(tmp_path / "all", url, parse_time("2025-01-01"), parse_time("2026-03-01"))
        by_then = findings(tmp_path / "early", url, lost - 7 * DAY, lost - DAY)
    cards = ever.group_by(*CARD, "cause").agg(pl.min("time"), pl.len(), pl.median("speed"), pl.max("temperature"))
    print(cards.sort("time"), f"{(lost - by_then.filter(slot='3')['time'].min()) / HOUR:.0f} hours ahead")
    assert set(ever["host"]) == {"node_b1b91a387252"}
    assert by_then.filter(slot="3")["cause"].first() == "thermal"
    assert by_then.equals(ever.filter(pl.col("time") < lost - DAY))


def test_the_cards_that_were_measured_to_be_slow_at_longhorn_are_found(tmp_path):
    found = findings_in(tmp_path, "longhorn", "--hold", "4", "--busy")
    slot, kernel = pl.col("gpu").cast(pl.String), pl.col("kernel_ms")
    runs = pl.read_csv(shared_file("data/longhorn/speed.csv"), try_parse_dates=True).with_columns(slot=slot)
    truth = runs.group_by(CARD).agg(kernel.median()).with_columns(truth=kernel.median() / kernel)
    heat = pl.read_parquet(shared_file("data/longhorn/telemetry.parquet")).with_columns(slot=slot)
    cards = truth.join(heat.group_by(CARD).agg(pl.median("temp_c"), hottest=pl.max("temp_c")), on=CARD)
    cards = cards.join(found.group_by(CARD).agg(pl.mean("speed")), on=CARD, how="left")
    slow, ours, error = pl.col("truth") < 1 / SLOW, pl.col("speed").is_not_null(), pl.col("speed") - pl.col("truth")

    def finds(chosen):
        return cards.select(slow=(chosen & slow).sum(), others=(chosen & ~slow).sum()).row(0)

    with pl.Config(tbl_rows=30):
        print(cards.filter(slow | ours).sort("truth"), "slow cards and others found:", finds(ours))
    print(cards.select(mean_error=error.abs().mean(), worst=error.abs().max(), bias=error.mean()))
    for limit in (74, 77, 80, 83):
        print(
            f"{limit} C or more in any run: {finds(pl.col('hottest') >= limit)}, in most:",
            finds(pl.col("temp_c") >= limit),
        )
    assert finds(pl.lit(True)) == (6, 382)
    assert finds(ours)[0] >= 4
    assert finds(ours)[1] <= 3


@pytest.mark.parametrize("name", ["lambda", "milabench"])
def test_nothing_is_found_on_real_machines_that_are_sound(name, tmp_path):
    assert findings_in(tmp_path, name).is_empty()


@pytest.mark.parametrize(("every", "hours"), [(1, 4), (10, 40)])
def test_nothing_is_found_in_a_simulated_fleet_that_is_sound(every, hours, tmp_path):
    cards = sound_fleet(Fleet(60 * hours, every, seed=every), 20).readings()
    with prometheus(tmp_path, write(tmp_path / "series.om", lines(cards))) as url:
        assert findings(tmp_path, url, START, at(60 * hours)).rows() == []
    print(f"{cards['uuid'].n_unique():,} cards for {hours} hours")
