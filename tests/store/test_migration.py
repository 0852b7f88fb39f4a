"""From format 1 to format 2."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest

from hearank.core.errors import StoreError
from hearank.core.times import to_micros
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import FORMAT_VERSION, Store, directory, journal, monitoring
from tests.support.fleets import day


@pytest.fixture
def format_1(tmp_path, monkeypatch):
    """Makes a store from each server's last day read, and each host's last day seen."""

    def make(read, seen):
        with monkeypatch.context() as patched:
            patched.setattr(directory, "FORMAT_VERSION", 1)
            store = Store.open(tmp_path / "old", create=True)
        with store.writing() as connection:
            for server, last in read.items():
                connection.execute(
                    "INSERT INTO read_spans VALUES (?, ?, ?)", [server, *map(to_micros, map(day, (0, last)))]
                )
            for number, (host, last) in enumerate(seen.items()):
                connection.execute("INSERT INTO lineups VALUES (?, ?, '', '0=GPU-1', '{}')", [number, host])
                connection.execute(
                    "INSERT INTO sightings VALUES (?, ?, ?)", [to_micros(day(last)), number, to_micros(day(1))]
                )
        return store.path

    return make


def version(path):
    with closing(sqlite3.connect(path / "hearank.db")) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def sources(store):
    return dict(monitoring.read_sightings(store).select("host", "source").rows())


def test_with_one_server_every_sighting_is_its_own(format_1):
    assert sources(Store.open(format_1({"east": 30}, {"a": 30, "left": 5}))) == {"a": "east", "left": "east"}


def test_hosts_that_were_lost_with_their_server_come_back_into_service(format_1):
    store = Store.open(format_1({"east": 30.01, "west": 10}, {"e": 30, "w": 10, "left": 5}))
    assert sources(store) == {"e": "east", "w": "west", "left": "monitoring"}
    assert load_history(store, Settings(), day(30)).serving["host"].to_list() == ["e", "w"]


def test_a_migration_that_stops_halfway_changes_nothing(format_1, monkeypatch):
    path, upgrade = format_1({"east": 30}, {"a": 30}), Store._upgrade

    def dying(store, connection):
        upgrade(store, connection)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(Store, "_upgrade", dying)
        with pytest.raises(KeyboardInterrupt):
            Store.open(path)
    assert version(path) == 1
    assert (sources(Store.open(path)), version(path)) == ({"a": "east"}, FORMAT_VERSION)


def test_an_old_store_that_cannot_be_written_is_read_as_it_is(format_1, monkeypatch):
    path, connect = format_1({"east": 30}, {"a": 30}), partial(sqlite3.connect, uri=True)
    # File permissions would not stop root.
    monkeypatch.setattr(
        sqlite3,
        "connect",
        lambda name, *more, **options: connect(
            name if name == ":memory:" else f"file:{name}?mode=ro", *more, **options
        ),
    )
    store = Store.open(path)
    assert load_history(store, Settings(), day(30)).observed.select("source", "host").rows() == [("east", "a")]
    assert version(path) == 1
    with pytest.raises(StoreError, match="readonly"):
        journal.write_fact(store, "any", 1)
