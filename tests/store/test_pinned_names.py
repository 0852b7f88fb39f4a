"""What stored data depends on, and a rename or a new column could change unnoticed."""

import json

import polars as pl

from hearank.settings import Settings
from hearank.sources.tables import TableOptions
from hearank.sources.tables.fleet import read_failures
from hearank.store import lists, models
from hearank.store.integrity import find_damage
from hearank.store.manifest import MANIFEST
from hearank.tasks.ranking import rank
from hearank.tasks.training import train
from tests.support.fleets import day, failure, fill, interval


def test_a_row_keeps_the_mark_by_which_a_later_export_takes_it_back(tmp_path):
    (path := tmp_path / "tickets.csv").write_text("id,host,start,kind\nT1,a,2025-01-01,x\n,b,2025-01-02,x\n")
    events = read_failures(path, TableOptions(where=["kind=x"])).events
    assert events["mark"].to_list() == [485232466708732934, -6131180371587833198]


def test_keys_from_a_later_release_are_no_damage(store):
    fill(store, [interval("a"), interval("b")], [failure("a", 1, 2)])
    info, risks = train(store, Settings(), day(5), "count"), rank(store, Settings(), day(5))
    manifest, path = store.path / "models" / info.id / models.MANIFEST, lists.list_path(store, day(5))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"later": 1}))
    pl.read_parquet(path).write_parquet(path, metadata={"hearank": json.dumps(risks.stored()[0] | {"later": 1})})
    (store.path / MANIFEST).unlink()  # which has the checksum of the file as it was
    assert find_damage(store) == []
    assert models.serving_model(store).id == info.id
    assert lists.latest_list(store).header() == risks.header()
