"""The imports of format 5, with all that its rules made of them: see fixtures/make_imports.py."""

import itertools
import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from hearank.store import FORMAT_VERSION, Store
from hearank.store.attempts import read_killed
from hearank.store.cards import read_inventory_records
from hearank.store.directory import DATABASE
from hearank.store.evidence import read_events, read_service_intervals, undo_import
from hearank.store.integrity import find_damage
from hearank.store.log import position
from tests.fixtures import make_imports
from tests.fixtures.make_store import HERE
from tests.support.faults import KILLED, finish, fresh_copy, killed_at_step, start
from tests.support.importing import lines


@pytest.fixture
def stood(tmp_path):
    with tarfile.open(HERE / "imports-5.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "stood.json").read_text())


@pytest.fixture
def send(hearank, stood):
    def send(command, table, status=0):
        kind, *flags = command.split()
        return hearank("import", kind, "-", *flags, stdin=lines(table), status=status).output

    return send


def standing(store):
    return make_imports.standing(store, read_service_intervals, read_inventory_records)


def version(path):
    with closing(sqlite3.connect(path / DATABASE)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_what_stood_stands_and_each_undo_gives_what_it_would_have(stood, tmp_path):
    store = Store.open(tmp_path / "store")
    assert (standing(store), find_damage(store)) == (stood["whole"], [])
    for number, expected in stood["undone"].items():
        copy = Store.open(fresh_copy(store.path, tmp_path / "copy"))
        undo_import(copy, int(number))
        assert {name: rows for name, rows in standing(copy).items() if name != "imports"} == expected, number


def test_it_is_read_and_tried_without_being_migrated(stood, send, tmp_path):
    store = Store(tmp_path / "store")
    assert standing(store) == stood["whole"]
    assert position(store) == position(store)
    assert "add 1, change 0 and remove 0" in send("hosts --dry-run", "host new")
    assert version(store.path) == 5


def test_a_migration_that_is_killed_leaves_the_old_store(stood, tmp_path):
    for step in itertools.count():
        path = fresh_copy(tmp_path / "store", tmp_path / "copy")
        status = finish(start(killed_at_step, step, path, ["import", "list"]))
        assert (status, version(path)) in [(KILLED, 5), (0, FORMAT_VERSION)]
        assert standing(Store.open(path)) == stood["whole"]
        if not status:
            break
    assert step


def test_later_imports_revise_the_old_ones_until_they_are_undone(stood, send, tmp_path):
    assert "Nothing changed: import 11" in send(
        "failures --source lab", "host,start z,2025-01-06T10:00 d,2025-01-08T11:00"
    )
    store = Store.open(tmp_path / "store")
    send("failures --source jira", "Key,host,start,end HW-1,c,2025-01-05,2025-01-06")
    send("hosts --source lab --replace", "host,in_service_until z,2025-02-01")
    send("gpus", "gpu,host,slot S1,a,0 S2,b,1")
    now, before = standing(store), stood["whole"]
    assert [row[:12] for row in now["events"] if row.endswith("HW-1")] == ["c,2025-01-05"]
    assert [row[:12] for row in sorted(set(now["hosts"]) - set(before["hosts"]))] == ["d,2024-06-01"]
    assert now["cards"] == before["cards"]
    for number in (28, 29, 30):
        undo_import(store, number)
    assert standing(store) == before


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("failures --source lab", "host,start z,2025-01-06T10:00 d,2025-01-08T11:00 a,2025-01-20T00:00"),
        ("jobs", "job,hosts,start,end,state 1,a,2025-01-01T01:00,2025-01-01T02:30,NODE_FAIL"),
    ],
)
def test_an_old_import_is_known_again_in_another_zone(send, command, file):
    assert "--on-conflict correct" in send(f"{command} --timezone Asia/Tokyo", file, status=1)
    assert "and remove 0" in (tried := send(f"{command} --timezone Asia/Tokyo --on-conflict correct --dry-run", file))
    assert ("add 0, change 1" if command == "jobs" else "add 1, change 2") in tried


def test_the_next_day_is_not_taken_for_another_zone(send, tmp_path):
    before = read_events(Store.open(tmp_path / "store")).height
    send("failures --source lab", "host,start z,2025-01-07T10:00 d,2025-01-09T11:00")
    assert read_events(Store.open(tmp_path / "store")).height == before + 2


def test_pulled_attempts_are_kept_and_still_yield_to_a_file(stood, tmp_path):
    with closing(sqlite3.connect(tmp_path / "store" / DATABASE)) as database, database:
        database.execute("UPDATE attempts SET server = 'sacct' WHERE job = '2' AND state = 'FAILED'")
        database.execute(
            "INSERT INTO attempts VALUES (x'00', NULL, '3', 'c', 4e13, 5e13, 'NODE_FAIL', NULL, 8, 'sacct')"
        )
    store = Store.open(tmp_path / "store")
    assert read_killed(store)["job"].to_list() == ["3", "1"]
    for number in (21, 20):
        undo_import(store, number)
    assert read_killed(store)["job"].to_list() == ["3", "2"]
