from datetime import UTC, datetime, timedelta

import polars as pl

from hearank.domain import liveness


def at(minute):
    return datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=minute)


def seen(*facts, server="a"):
    rows = [{"signal": signal, "host": "n1", "time": at(minute), **dict(*more)} for signal, minute, *more in facts]
    return liveness.as_changes(pl.DataFrame(rows), server)


def test_a_silence_runs_from_the_last_sample_to_the_next_for_each_server():
    one = seen(("heard", 0), ("silent", 13, {"since": at(10), "value": 0.9}), ("heard", 30), ("heard", 31))
    other = seen(("silent", 14, {"since": at(11)}), ("silent", 20, {"since": at(17)}), server="b")
    found = liveness.spells(pl.concat([other, one]))
    assert found.schema == liveness.SPELLS
    assert found.select("server", "start", "known", "end", "busy").rows() == [
        ("a", at(10), at(13), at(30), 0.9),
        ("b", at(11), at(14), None, None),
    ]


def test_a_silence_that_was_taken_back_never_was():
    found = liveness.spells(seen(("silent", 13), ("heard", 13), ("silent", 14)))
    assert found.select("known", "end").rows() == [(at(14), None)]


def test_marks_of_one_moment_end_apart():
    first, second = {"detail": "first"}, {"detail": "second"}
    found = liveness.spells(seen(("taint", 1, first), ("taint", 1, second), ("taint_ended", 5, second)))
    assert found.select("detail", "end").rows() == [("first", None), ("second", at(5))]


def test_replicas_and_jitter_make_one_boot():
    booted = at(5).timestamp()
    one = seen(("boot", 7, {"value": booted, "since": at(1)}), ("boot", 61, {"value": booted + 3000}))
    found = liveness.boots(pl.concat([one, seen(("boot", 8, {"value": booted + 1}), server="b")]))
    assert found.schema == liveness.BOOTS
    assert found.rows() == [("n1", at(5), at(7), at(1)), ("n1", at(55), at(61), None)]
