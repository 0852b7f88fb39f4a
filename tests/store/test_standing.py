"""What stands is what the imports add up to, however it was come by, and a daily import costs only what changed."""

import sqlite3
from contextlib import closing
from random import Random

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hearank.core import EARLIEST, LATEST
from hearank.domain.evidence import CARD, EVENT, KINDS, SERVICE_INTERVAL
from hearank.domain.evidence.resolver import standing_records
from hearank.store import Store, standing
from hearank.store.directory import DATABASE
from hearank.store.evidence import add_import, read_events, read_service_intervals, undo_import
from hearank.store.integrity import find_damage
from hearank.store.log import position
from tests.support.events import at, event, events

HOST, TIME = st.sampled_from("ab"), st.integers(0, 3).map(at)


def tables(name, *key, **columns):
    rows = st.lists(
        st.fixed_dictionaries(columns), min_size=1, max_size=3, unique_by=lambda row: tuple(map(row.get, key))
    )
    return rows.map(lambda rows: {name: pl.DataFrame(rows)})


FILES = {
    EVENT: tables(
        "events", "host", "start", host=HOST, start=TIME, open=st.booleans(), ticket=st.sampled_from([None, "x", "y"])
    ),
    SERVICE_INTERVAL: tables(
        "service_intervals", "host", host=HOST, in_service_from=st.none() | TIME, gpus=st.sampled_from([None, 4, 8])
    ),
    CARD: st.builds(
        lambda table, taken: table | {"taken": taken},
        tables(
            "inventory_records",
            "host",
            serial=st.sampled_from("ST"),
            host=HOST,
            index=st.just("0"),
            since=st.none() | TIME,
        ),
        TIME,
    ),
}
TERMS = st.fixed_dictionaries(
    {
        "source": st.sampled_from(["one", "two"]),
        "replaces": st.sampled_from([None, None, (EARLIEST, LATEST)]),
        "on_conflict": st.sampled_from(["correct", "add"]),
    }
)


@pytest.mark.parametrize("kind", FILES, ids=lambda kind: kind.name)
@settings(max_examples=6)
@given(data=st.data())
def test_what_stands_is_what_the_remaining_imports_give(tmp_path_factory, kind, data):
    store, other = (Store.open(tmp_path_factory.mktemp("store"), create=True) for _ in range(2))
    kept = {}
    for file, terms in data.draw(st.lists(st.tuples(FILES[kind], TERMS), min_size=3, max_size=4)):
        tried, receipt = (add_import(store, "t", **file, **terms, dry_run=dry_run) for dry_run in (True, False))
        assert (tried.added, tried.changed, tried.removed) == (receipt.added, receipt.changed, receipt.removed)
        kept.setdefault(receipt.import_id, file | terms)
    with store.reading() as connection:
        assert standing.standing(connection, kind).equals(standing_records(kind, standing.replay(connection, kind)))
    undo_import(store, undone := data.draw(st.sampled_from(sorted(kept))))
    for number in sorted(set(kept) - {undone}):
        add_import(other, f"t {number}", **kept[number])
    one, two = (standing.read_standing(each, kind).sort(pl.all()) for each in (store, other))
    assert one.equals(two)


def sizes(store):
    with store.reading() as connection:
        return [size for (size,) in connection.execute("SELECT length(parquet) FROM given ORDER BY import")]


def names(seed, count=4000):
    chance = Random(seed)
    return [chance.randbytes(16).hex() for _ in range(count)]


def test_an_unchanged_table_of_gpus_costs_next_to_nothing(store):
    table = pl.DataFrame({"uuid": names(0), "host": names(1), "index": "0"})
    add_import(store, "gpus", inventory_records=table)
    before = position(store), (store.path / DATABASE).read_bytes()
    assert add_import(store, "gpus", inventory_records=table, simulated=False).repeated
    assert (position(store), (store.path / DATABASE).read_bytes()) == before
    for day in range(4):
        add_import(store, "gpus", inventory_records=table, taken=at(-24 * 60 * day))
    whole, *daily = sizes(store)
    assert len(daily) == 4
    assert max(daily) < whole / 20
    with store.reading() as connection:
        assert standing.resolved(connection, CARD).height == table.height


def test_of_a_hosts_table_only_the_changing_column_is_kept_again(store):
    fixed = {"host": names(0), "meta.serial": names(1), "meta.mac": names(2)}
    stood = []
    for day in range(4):
        table = pl.DataFrame(fixed | {"meta.uptime": [str(day + host % 50) for host in range(4000)]})
        add_import(store, "hosts", service_intervals=table.head(3990 + day))
        stood.append(read_service_intervals(store))
    whole, *daily = sizes(store)
    assert max(daily) < whole / 10
    undo_import(store, 1)  # which the others were patches against
    assert read_service_intervals(store).equals(stood[3])
    assert max(sizes(store)[1:]) < whole / 10
    for number in (4, 3):
        undo_import(store, number)
        assert read_service_intervals(store).equals(stood[number - 2])


def test_a_damaged_cache_loses_nothing_and_a_repeat_mends_it(store):
    rows = events(event(0), event(1))
    add_import(store, "t", events=rows)
    with closing(sqlite3.connect(store.path / DATABASE)) as database, database:
        for table in ("standing", "resolved"):
            database.execute(f"UPDATE {table} SET parquet = zeroblob(50)")
    assert len(find_damage(store)) == 1
    assert read_events(store).equals(rows)
    assert add_import(store, "t", events=rows).repeated
    assert find_damage(store) == []


def test_undoing_the_only_import_leaves_none_of_its_rows(store):
    undo_import(store, add_import(store, "t", events=events(event())).import_id)
    assert all(standing.read_standing(store, kind).is_empty() for kind in KINDS)
    with store.reading() as connection:
        assert not [
            row for table in ("given", "resolved", "standing") for row in connection.execute(f"SELECT * FROM {table}")
        ]
