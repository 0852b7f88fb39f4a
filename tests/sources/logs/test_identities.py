"""The lines in which the driver names a card, by every way that a log comes in."""

import json
import os

import pytest

from hearank.domain.cards import INVENTORY_RECORDS, logged_inventory_records
from hearank.history.loading import load_events
from hearank.settings import Settings
from hearank.sources.logs import reading
from hearank.tasks.ingest import ingest
from tests.support.fleets import day
from tests.support.logs import read_log
from tests.support.loki import mock_loki


def uuid(card):
    return f"GPU-0a1b2c3d-0000-4000-8000-00000000000{card}"


def named(card):
    return f"NVRM: GPU at PCI:0000:{card}B:00: {uuid(card)}"


def serial(card):
    return f"NVRM: GPU Board Serial Number: 032000000000{card}"


XID = "NVRM: Xid (PCI:0000:1b:00): 79, pid=1"
# Two hosts at once. Card 2 has no serial, and cards 3 and 4 share a board.
BURST = [
    *[("a", named(1)), ("b", named(5)), ("a", serial(1)), ("a", XID), ("b", serial(5)), ("a", named(2))],
    *[("a", named(3)), ("a", serial(3)), ("a", named(4)), ("a", serial(3))],
    *[("b", named(6)), ("b", "NVRM: GPU Board Serial Number: 0")],
]
EXPECTED = [("a", 1, 1), ("a", 2, None), ("a", 3, 3), ("a", 4, 3), ("b", 5, 5), ("b", 6, None)]


def log(lines, time="04:00:00"):
    return "".join(f"{day(1):%F}T{time}Z {host} kernel: {text}\n" for host, text in lines)


def cards(events):
    inventory_records = logged_inventory_records(events)
    assert inventory_records.schema == INVENTORY_RECORDS
    rows = inventory_records.sort("host", "uuid", "since").select("host", "uuid", "serial", "address").rows()
    assert all((name, address) == (uuid(name[-1]), f"0000:{name[-1]}b:00") for _, name, _, address in rows)
    return [(host, int(name[-1]), board and int(board.removeprefix("032000000000"))) for host, name, board, _ in rows]


def test_an_import_pairs_the_lines_and_stays_quiet_about_them(hearank, store):
    hearank("import", "log", "-", stdin=log(BURST))
    events = load_events(store, Settings())
    assert cards(events) == EXPECTED
    assert set(events.filter(signal="gpu_identity")["verdict"]) == {"ignored"}
    assert logged_inventory_records(events)["since"].max() <= events.filter(xid=79)["start"].item()
    assert json.loads(hearank("incidents", "--uncounted", "--format", "json").stdout) == []
    assert "NVRM" not in hearank("doctor").output


def test_such_lines_alone_are_no_error_even_without_a_host(hearank):
    assert "1 event" in hearank("import", "log", "-", stdin=log([("a", named(1))])).stdout
    assert (
        "nothing to import" in hearank("import", "log", "-", stdin=f"[ 12.5] {named(1)}\n[ 12.5] {serial(1)}\n").stdout
    )


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([named(1), named(2), serial(1), serial(2)], [("a", 1, None), ("a", 2, None)]),
        ([serial(2), named(2), serial(1), named(1)], [("a", 1, None), ("a", 2, None)]),
        ([named(1), named(1), serial(1), serial(1)], [("a", 1, 1)]),
        ([named(1), serial(1)] * 500, [("a", 1, 1)]),
    ],
)
def test_a_serial_in_doubt_is_left_out_and_repeats_are_one(texts, expected):
    assert cards(read_log(log(("a", text) for text in texts))) == expected


def test_a_log_may_be_newest_first_and_a_card_may_return():
    boots = [("04:00:00", 1), ("05:00:00", 2), ("06:00:00", 1)]
    lines = [log([("a", text(card))], time) for time, card in boots for text in (named, serial)]
    for ordered in (lines, lines[::-1]):
        assert cards(read_log("".join(ordered))) == [("a", 1, 1), ("a", 1, 1), ("a", 2, 2)]


def test_a_much_later_serial_is_not_the_cards():
    assert cards(read_log(log([("a", named(1))]) + log([("a", serial(2))], "05:00:00"))) == [("a", 1, None)]


def test_a_bug_report_names_its_cards():
    head = "Start of NVIDIA bug report log file.\n\nDate: Tue Feb 10 09:00:00 UTC 2026\nuname: Linux a 6.8.0 #1\n"
    lines = "".join(f"Feb 09 12:00:00 {host} kernel: {text}\n" for host, text in BURST)
    assert cards(read_log(f"{head}\n  /var/log/kern.log:\n{lines}\n  journalctl -b -0:\n{lines}")) == EXPECTED


def test_a_folder_that_is_pulled_between_the_lines_keeps_the_uuid(store, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    settings = Settings(syslog={"folder": folder})
    for text in (log(BURST) + log([("c", named(7))]), log([("c", serial(7))])):
        with (folder / "kern.log").open("a") as file:
            file.write(text)
        os.utime(folder / "kern.log", (day(2).timestamp(),) * 2)
        ingest(store, settings, end=day(3))
    assert cards(load_events(store, settings)) == [*EXPECTED, ("c", 7, None)]
    ingest(store, settings, end=day(3), again=True)
    assert cards(load_events(store, settings)) == [*EXPECTED, ("c", 7, 7)]


def test_loki_gives_both_lines_however_they_are_batched(store, monkeypatch):
    monkeypatch.setattr(reading, "_BATCH", 3)
    with mock_loki() as loki:
        for host, text in BURST:
            loki.push(day(1), text, job="syslog", host=host)
        settings = Settings(loki={"url": loki.url, "first_pull": "3d"})
        ingest(store, settings, end=day(2))
    assert cards(load_events(store, settings)) == EXPECTED
