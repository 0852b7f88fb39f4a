"""A store of each released format must open whole, for ever. If this fails, write a migration: keep the fixture."""

import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from hearank.store import FORMAT_VERSION, Store
from hearank.store.integrity import find_damage
from tests.fixtures.make_store import HERE, holdings
from tests.support.small_fleet import TODAY


def schema(store):
    with closing(sqlite3.connect(store.path / "hearank.db")) as database:
        names = database.execute("SELECT name FROM sqlite_master ORDER BY name").fetchall()
        return {name: database.execute("SELECT * FROM pragma_table_info(?)", [name]).fetchall() for (name,) in names}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_store_of_each_format_opens_whole(version, tmp_path, hearank):
    with tarfile.open(HERE / f"store-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store, expected = Store.open(tmp_path / "store"), json.loads((HERE / f"store-{version}.json").read_text())
    assert schema(store) == schema(Store.open(tmp_path / "new", create=True))
    assert find_damage(store) == []
    assert holdings(store) == expected
    assert all(expected["rows"].values())

    for model in expected["models"]:
        hearank("models", "pin", model)
        assert json.loads(hearank("rank", "--as-of", TODAY, "--format", "json").stdout)["model"] == model
    hearank("explain", "gpu-0003", "--as-of", TODAY)
