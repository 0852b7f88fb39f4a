"""What stored data depends on, and a rename or a new column could change unnoticed."""

import json

import polars as pl

from hearank.settings import Settings
from hearank.store import lists, models
from hearank.store.integrity import find_damage
from hearank.tasks.ranking import rank
from hearank.tasks.training import train
from tests.support.fleets import day, failure, fill, interval


def test_rows_keep_the_ids_that_format_1_gave_them(store):
    fill(store, [interval("a", 0, 9, rack="r1")], [failure("a", 1, 2)])
    with store.reading() as connection:
        ids = connection.execute("SELECT hex(id) FROM events UNION ALL SELECT hex(id) FROM spells").fetchall()
        (digest,) = connection.execute("SELECT digest FROM imports").fetchone()
    assert ids == [("805B4D76BDDD543DDB7E9FFBC434DC4C",), ("98110A19D2D03009BA5351919DB9340B",)]
    assert digest == "9b9d8e655169c4a9bddd1bd5e6fab8f6e31b598772e8a3199e955a98a6d06aee"


def test_keys_from_a_later_release_are_no_damage(store):
    fill(store, [interval("a"), interval("b")], [failure("a", 1, 2)])
    info, risks = train(store, Settings(), day(5), "count"), rank(store, Settings(), day(5))
    manifest, path = store.path / "models" / info.id / models.MANIFEST, lists.list_path(store, day(5))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"later": 1}))
    pl.read_parquet(path).write_parquet(path, metadata={"hearank": json.dumps(risks.header() | {"later": 1})})
    assert find_damage(store) == []
    assert models.serving_model(store).id == info.id
    assert lists.latest_list(store).header() == risks.header()
