import os
from datetime import timedelta

import polars as pl

from hearank.domain.monitoring import STORED_TELEMETRY
from hearank.store.site_scores import add_site_scores, damaged_site_scores, read_site_scores
from hearank.store.telemetry import add_telemetry, damaged_telemetry, scan_telemetry, tidy_telemetry
from tests.support.prometheus import DAY, HOUR, at

YEAR = timedelta(days=365)


def add(store, *hours, mean=50, coverage=1):
    rows = [{"host": "a", "time": at(h * HOUR), "metric": "power", "mean": mean, "coverage": coverage} for h in hours]
    add_telemetry(store, pl.DataFrame(rows, schema=STORED_TELEMETRY))


def means(store):
    return scan_telemetry(store).sort("time").collect()["mean"].to_list()


def files(store):
    return sorted(path.stem for path in (store.path / "telemetry").iterdir())


def test_the_better_covered_of_two_rows_stays(store):
    for mean, coverage in ((1, 0.5), (2, 1), (3, 0.5)):
        add(store, 1, mean=mean, coverage=coverage)
    assert means(store) == [2]


def test_compaction_neither_doubles_an_hour_nor_pulls_files_from_under_a_reader(store):
    add(store, 1, 24, 49)
    reader = scan_telemetry(store)
    tidy_telemetry(store, YEAR)
    assert len(means(store)) == reader.collect().height == 3

    os.utime(store.path / "telemetry/2025-03-03.parquet", (0, 0))
    tidy_telemetry(store, YEAR)
    add(store, 2)
    assert files(store) == ["2025-03-03", "2025-03-05T00"]
    assert len(means(store)) == 4


def test_telemetry_expires_by_the_newest_day_and_not_by_the_clock(store):
    add(store, 1, 25, 73)
    tidy_telemetry(store, timedelta(days=2))
    assert scan_telemetry(store).collect()["time"].to_list() == [at(25 * HOUR), at(73 * HOUR)]


def test_a_file_that_is_cut_short_is_named_and_left_out(store, caplog):
    add(store, 1, 2)
    path = store.path / "telemetry/2025-03-03T00.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    assert means(store) == [50]
    assert str(path) in caplog.text
    assert [str(path) in message for message in damaged_telemetry(store)] == [True]


def test_health_scores_are_replaced_and_never_doubled(store):
    scores = pl.DataFrame({"host": ["a", "a"], "time": [at(0), at(40 * DAY)], "score": [1.0, 2.0]})
    assert [add_site_scores(store, rows) for rows in (scores, scores, scores[:1].with_columns(score=5))] == [2, 0, 1]
    assert read_site_scores(store)["score"].to_list() == [5, 2]
    (store.path / "health/2025-03.parquet").write_bytes(b"")
    assert len(damaged_site_scores(store)) == 1
    assert read_site_scores(store)["score"].to_list() == [2]
