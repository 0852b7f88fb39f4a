"""Cards' labels and the counters behind the vendor's criteria, against a real Prometheus."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest

from hearank.history.loading import load_events
from hearank.settings import Settings
from hearank.sources.prometheus import changes
from hearank.store.cards import read_inventory_records
from hearank.store.monitoring import read_changes, read_sightings
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.prometheus import HOUR, TEMP, Series, at, module_server

END = 6 * HOUR
PENDING = "DCGM_FI_DEV_ROW_REMAP_PENDING"
UUID = "GPU-0a1b2c3d-0000-4000-8000-00000000beef"


def made_up():
    series = Series()
    upgraded = {"UUID": UUID.upper(), "pci_bus_id": "00000000:3B:00.0", "DCGM_FI_DEV_SERIAL": "0320000000001"}
    series.add(TEMP, "upgraded", 50, 0, 150, UUID=UUID)
    series.add(TEMP, "upgraded", 50, 150, END, **upgraded)
    series.add(TEMP, "new", 50, 0, END, DCGM_FI_DEV_BOARD_SERIAL="0320000000002")
    series.add(TEMP, "new", 50, 0, END, gpu=1, pci_bus_id="00000000:AF:00.0", DCGM_FI_DEV_SERIAL="<<<NULL>>>")
    series.add(TEMP, "own", 50, 0, END, UUID=None, serial="0320000000003")
    series.add(TEMP, "plain", 50, 0, END, serial="CZ1234", DCGM_FI_DEV_SERIAL="0")

    def steps(metric, host, levels):
        for (start, level), end in zip(levels.items(), [*list(levels)[1:], END], strict=True):
            if level is not None:
                series.add(metric, host, level, start, end)

    steps(PENDING, "plain", {0: 0, 70: 1, 100: 0, 120: 1})
    steps(PENDING, "new", {0: 1, 90: None, 250: 0})  # it was off for hours, and came back reset
    steps("DCGM_FI_DEV_THRESHOLD_SRM", "plain", {0: 0, 200: 1})
    steps("DCGM_FI_DEV_RETIRED_SBE", "plain", {0: 60, 130: 63})
    steps("DCGM_FI_DEV_PAGE_RETIRED_DBE_TOTAL", "new", {0: 0, 135: 2})
    return series


url = module_server(made_up)
WHOLE, HOURLY, BACKWARDS = [(0, 6)], [(hour, hour + 1) for hour in range(6)], [(5, 6), (3, 5), (0, 3)]


def pull(store, url, spans, **more):
    settings = Settings(prometheus={"url": url, "telemetry": False})
    for start, end in spans:
        ingest(store, settings, start=at(start * HOUR), end=at(end * HOUR), **more)
    return settings


@pytest.mark.parametrize(("spans", "many"), [(WHOLE, 100), (HOURLY, 100), (HOURLY, 0), (BACKWARDS, 100)])
def test_labels_and_counters_do_not_depend_on_how_time_was_cut(url, store, monkeypatch, spans, many):
    monkeypatch.setattr(changes, "_MANY_BACK", many)
    settings = pull(store, url, spans)
    assert read_inventory_records(store).select("host", "uuid", "index", "address", "serial", "since").rows() == [
        ("new", "GPU-new-0", "0", None, "0320000000002", at(60)),
        ("new", "GPU-new-1", "1", "0000:af:00", None, at(60)),
        ("own", None, "0", None, "0320000000003", at(60)),
        ("upgraded", UUID, "0", "0000:3b:00", "0320000000001", at(180)),
    ]
    sighted = read_sightings(store).filter(host="upgraded")
    assert sighted.select("gpus", "first", "last").rows() == [(f"0={UUID}", at(60), at(END))]

    events = load_events(store, settings).sort("host", "start")
    assert events.select("host", "signal", "start", "verdict").rows() == [
        ("new", "row_remap_pending", at(0), "undated"),
        ("new", "retired_dbe", at(135), "warning"),
        ("new", "row_remap_applied", at(250), "ignored"),
        ("plain", "retired_sbe", at(0), "undated"),
        ("plain", "row_remap_pending", at(70), "warning"),
        ("plain", "row_remap_applied", at(100), "ignored"),
        ("plain", "row_remap_pending", at(120), "warning"),
        ("plain", "retired_sbe", at(130), "warning"),
        ("plain", "sram_threshold", at(200), "warning"),
    ]
    assert set(read_changes(store).filter(pl.col("signal") == "retired_sbe")["value"]) == {60, 63}


def test_an_hour_with_the_same_cards_writes_none_of_them(url, store):
    pull(store, url, [(0, 4)])
    with closing(sqlite3.connect(store.path / "hearank.db")) as database:
        database.execute(
            "CREATE TRIGGER fixed BEFORE UPDATE ON labelled_cards BEGIN SELECT raise(FAIL, 'written'); END"
        )
    before = read_inventory_records(store)
    pull(store, url, [(3, 5)], again=True)
    assert read_inventory_records(store).equals(before)


def test_a_poll_finds_the_counters_that_actions_rest_on(url, store):
    settings = pull(store, url, [(0, 3)])
    assert read_changes(store).filter(time=at(200)).is_empty()
    assert poll_sources(store, settings, None, at(205)) == ([], [])
    assert read_changes(store).filter(time=at(200))["host"].to_list() == ["plain"]
