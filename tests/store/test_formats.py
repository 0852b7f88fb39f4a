"""A store of each released format must open whole, for ever. If this fails, write a migration: keep the fixture."""

import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from hearank.store import FORMAT_VERSION, Store
from hearank.store.integrity import find_damage
from tests.fixtures.make_store import HERE, holdings
from tests.support.diagnostics import codes
from tests.support.small_fleet import TODAY


def unpack(version, folder):
    with tarfile.open(HERE / f"store-{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def schema(store):
    with closing(sqlite3.connect(store.path / "hearank.db")) as database:
        names = database.execute("SELECT name FROM sqlite_master ORDER BY name").fetchall()
        return {name: database.execute("SELECT * FROM pragma_table_info(?)", [name]).fetchall() for (name,) in names}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_store_of_each_format_opens_whole(version, tmp_path, hearank):
    unpack(version, tmp_path)
    store, expected = Store.open(tmp_path / "store"), json.loads((HERE / f"store-{version}.json").read_text())
    assert schema(store) == schema(Store.open(tmp_path / "new", create=True))
    assert find_damage(store) == []
    assert holdings(store) == expected
    assert all(expected["rows"].values())

    for model in expected["models"]:
        hearank("models", "pin", model)
        assert json.loads(hearank("rank", "--as-of", TODAY, "--format", "json").stdout)["model"] == model
    hearank("explain", "gpu-0003", "--as-of", TODAY)


def contents(path):
    with closing(sqlite3.connect(path / "hearank.db")) as database:
        tables = database.execute("PRAGMA user_version").fetchone(), list(database.iterdump())
    files = [file for file in path.glob("*/**/*") if file.is_file() and file.parent.name != "state"]  # only a cache
    return tables, {file.relative_to(path): file.read_bytes() for file in files}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_a_backup_migrates_neither_store_and_the_command_that_does_says_so(version, tmp_path, hearank):
    unpack(version, tmp_path)
    before = contents(tmp_path / "store")
    assert codes(hearank("backup", tmp_path / "copy")) == []
    assert contents(tmp_path / "store") == contents(tmp_path / "copy") == before

    top = "top", "--as-of", TODAY, "--quiet"
    assert [codes(hearank(*top)).count("store.migrated") for _ in range(2)] == [1, 0]


def test_a_new_store_is_not_said_to_be_migrated(tmp_path, caplog):
    Store.open(tmp_path / "new", create=True)
    assert "store.migrated" not in codes(caplog)
