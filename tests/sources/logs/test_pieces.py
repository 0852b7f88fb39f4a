import json
from datetime import UTC, datetime

import polars as pl

from hearank.sources.logs import DATED_LINES, LogOptions, Lookout, Tally, read_block, read_dated, read_logs

TIME = datetime(2026, 3, 4, 3, 2, 6, tzinfo=UTC)
XID = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."


def dated(*rows):
    return read_dated(pl.DataFrame(rows, DATED_LINES, orient="row"), "the server", Lookout())


def test_a_file_a_block_and_dated_lines_give_the_same_events(tmp_path):
    content = f"Mar  4 03:02:05 a kernel: quiet\nMar  4 03:02:06 a kernel: {XID}\n".encode()
    (tmp_path / "log").write_bytes(content)
    events = read_logs([tmp_path / "log"], LogOptions(year=2026))
    block = read_block(content, "log", LogOptions(written_by=TIME), Lookout())
    for reading in block, dated((TIME, "a", "quiet"), (TIME, "a", f"[ 12.5] {XID}")):
        assert reading.events.equals(events)
        assert reading.tally == Tally(read=2, used=1)


def test_a_block_with_no_years_ends_by_the_time_it_was_written():
    content = "".join(f"{day} 00:00:00 a kernel: {XID}\n" for day in ("Feb  1", "Dec 30", "Mar  4")).encode()
    events = read_block(content, "log", LogOptions(written_by=TIME), Lookout()).events
    assert sorted(events["start"].dt.year()) == [2025, 2025, 2026]


def test_dated_lines_may_have_prefixes_or_be_records_and_are_never_refused():
    events, tally = dated(
        (TIME, "relay", f"Jan  1 00:00:00 a kernel: [ 1.5] {XID}"),
        (TIME, None, json.dumps({"_HOSTNAME": "b", "SYSLOG_IDENTIFIER": "kernel", "MESSAGE": XID})),
        (TIME, 'c"', XID + "\n"),
        (TIME, "d", json.dumps({"SYSLOG_IDENTIFIER": "gpud", "MESSAGE": XID})),
        (TIME, None, XID),
        (None, "e", XID),
        (TIME, "f", None),
        (TIME, "g", "{not JSON"),
    )
    assert sorted(events.select("host", "start", "detail").rows()) == [(host, TIME, XID) for host in "abc"]
    assert tally == Tally(read=8, used=3, skipped=3)
    assert dated().events.is_empty()
