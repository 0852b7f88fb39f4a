import polars as pl

from hearank.core import parse_time
from hearank.domain.degradation import STEP, Cause, as_readings
from hearank.domain.monitoring import Batch
from hearank.store import Store, log, monitoring
from hearank.store.degradation import read_degraded, read_readings

START = parse_time("2025-03-01")


def readings(host, *causes):
    times = [START + at * STEP for at in range(len(causes))]
    return as_readings(pl.DataFrame({"time": times, "since": times, "host": host, "gpu": "0", "cause": list(causes)}))


def test_a_reading_is_kept_once_whoever_makes_it(tmp_path):
    store, found = Store.open(tmp_path, create=True), readings("a", Cause.THERMAL, Cause.THERMAL, None)
    before = log.position(store)
    assert monitoring.add_batch(store, "server", Batch((START, START), degradation=found[:2])) == 2
    assert monitoring.read_polled(store, before, ()).degradation.equals(found[:2])
    assert monitoring.add_batch(store, "server", Batch((START, START + 3 * STEP), degradation=found)) == 1
    assert read_readings(store).equals(found)
    assert read_readings(store, (START + STEP, START + 2 * STEP), ["a"]).equals(found[1])
    assert read_readings(store, hosts=["b"]).is_empty()


def test_a_card_is_degraded_until_it_is_seen_sound(tmp_path):
    store = Store.open(tmp_path, create=True)
    found = pl.concat([readings("a", Cause.THERMAL, None), readings("b", Cause.CLOCK)])
    monitoring.add_batch(store, "server", Batch((START, START), degradation=found))
    assert [read_degraded(store, START + at * STEP)["host"].to_list() for at in range(3)] == [[], ["a", "b"], ["b"]]
