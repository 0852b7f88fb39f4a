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
