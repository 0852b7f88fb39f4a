import bz2
import contextlib
import gzip
import io
import lzma
import subprocess
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hearank.core.errors import InputError
from hearank.sources import inputs
from hearank.sources.logs import LogOptions, read_logs, reading
from tests.support.needs import program

JOURNALS = sorted(Path(__file__).with_name("journals").glob("*.txt"))
TIME = datetime(2026, 3, 4, 3, 2, 6, tzinfo=UTC)
KNOWN = {"year": 2026, "timezone": "Europe/Berlin", "boot_time": TIME - timedelta(seconds=8124)}
XID = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."
THREE_LINES = [
    "NVRM: The NVIDIA GPU 0000:5e:00.0",
    "NVRM: (PCI ID: 10de:2330) installed in this system has",
    "NVRM: fallen off the bus and is not responding to commands.",
]
FOUND = [("xid", 48, "0000:3b:00", None), ("off_the_bus", None, "0000:5e:00", None), ("sxid", 20034, None, True)]


@pytest.fixture
def read(tmp_path):
    def read(*contents, **options):
        paths = [tmp_path / f"{number}.log" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_logs(paths, LogOptions(**options)).events.sort("start")

    return read


def what(events):
    return events.select("signal", "xid", "gpu", "fatal").rows()


def when(events):
    return events["start"].dt.truncate("1s").to_list()


def syslog(*days, message=XID):
    return "".join(f"{day} 00:00:00 a kernel: {message}\n" for day in days)


@pytest.mark.parametrize("journal", JOURNALS, ids=lambda path: path.stem)
def test_every_mode_of_journalctl(read, journal):
    events = read(journal.read_bytes(), **KNOWN)
    assert what(events) == FOUND
    assert when(events) == [TIME + timedelta(seconds=seconds) for seconds in (0, 7199, 7200)]
    assert set(events["host"]) == {"node-07"}


@pytest.mark.parametrize("journal", JOURNALS[::3], ids=lambda path: path.stem)
def test_a_block_may_end_anywhere(read, monkeypatch, journal):
    whole = read(journal.read_bytes(), **KNOWN)
    for size in (131, 197, 256):
        monkeypatch.setattr(inputs, "_BLOCK", size)
        assert read(journal.read_bytes(), **KNOWN).equals(whole)


@pytest.mark.parametrize(
    "mode", ["", "-T", "-x", "-r", "-d", "-e", "-J", "-J -x", "-T -d -x", "--time-format iso", "-HP --color=always"]
)
def test_every_mode_of_dmesg(read, tmp_path, mode):
    (tmp_path / "buffer").write_text(
        "<6>[ 8123.000000] eth0: link up\n<4>[ 8124.000000] NVRM: Xid (PCI:0000:3b:00): 48, pid=1\n"
        + "<4>[15324.000000] "
        + "\n".join(THREE_LINES)
        + "\n<4>[15444.000000] nvidia-nvswitch2: SXid (PCI:0000:c4:00.0): 20034, Fatal, Link 11\n"
    )
    command = [program("dmesg"), "--file", tmp_path / "buffer", *mode.split()]
    printed = subprocess.run(command, capture_output=True, check=True, env={"TZ": "UTC"}).stdout
    events = read(printed, host="a", year=2026, boot_time=TIME, unfiltered=mode.startswith(("-e", "-H")))
    assert what(events) == FOUND
    # dmesg -e shows only minutes, and the first message may fall on either side of one.
    assert events["start"].diff().dt.total_minutes().to_list() in ([None, 120, 2], [None, 121, 2])


@pytest.mark.parametrize(
    "prefix",
    [
        "Mar  4 04:02:06 node-07 kernel: [ 8124.456789] ",
        "Mar  4 04:02:06 node-07 kernel: message repeated 5 times: [ ",
        "<4>Mar  4 04:02:06 node-07 kern.warn kernel: ",
        "2026-03-04T04:02:06.123456+01:00 node-07 kernel: [ 8124.456789] ",
        "2026-03-03T23:32:06-03:30 node-07 kernel: ",
        '<4>1 2026-03-04T03:02:06.123456Z node-07 kernel - - [timeQuality tzKnown="1"] ',
        "node-07: [Wed Mar  4 04:02:06 2026] ",
        "node-07: 2026-03-04T04:02:06,123456+01:00 ",
        "node-07: [ 8124.000001] [  T123] ",
        "node-07: 4,9,8124000000,-;",
        "node-07: kern:    info: [2026-03-04T03:02:06.123456789Z]: ",
        "2026-03-04 04:02:06 node-07 ",
        '2026-03-04T04:02:06+01:00 {job="a}b", nodename="node-07"}     ',
        '2026-03-04T03:02:06Z {instance="node-07:9080"} kernel: [ 8124.000001] ',
        '2026-03-04T03:02:06Z {host="relay"} Mar  4 11:02:06 node-07 kernel: ',
        "\ufeff\x00\x00Mar 04 04:02:06 node-07 kernel: ",
    ],
)
def test_prefixes_of_rsyslog_and_others(read, prefix):
    events = read(prefix + XID, **KNOWN)
    assert (events["host"].to_list(), when(events)) == (["node-07"], [TIME])


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("NVRM: Xid (0000:3B:00): 31, Ch 00000004", ("xid", 31, "0000:3b:00", None)),
        ("NVRM: Xid (PCI:0000:3b:00 GPU-I:02 GPU-CI:00): 94, pid=1, name=Fatal", ("xid", 94, "0000:3b:00", None)),
        ("NVRM: Xid (PCI:0000:3b:00): 45, Ch 02 caused by previous Xid 149", ("xid", 45, "0000:3b:00", None)),
        ("NVRM: Xid (PCI:0009:01:00): 145, RLW_RXPIPE Nonfatal XC0 i0", ("xid", 145, "0009:01:00", False)),
        ("NVRM: Xid (PCI:0009:01:00): 149, NETIR Fatal XC0 i0", ("xid", 149, "0009:01:00", True)),
        ("NVRM: GPU 00000000:3b:00.0: GPU has fallen off the bus.", ("off_the_bus", None, "0000:3b:00", None)),
        ("#012".join(THREE_LINES), FOUND[1]),
        ("nvidia-nvswitch0: SXid (PCI:0000:c4:00.0): 12028, Non-fatal, Link 3", ("sxid", 12028, None, False)),
        ("nvidia-nvswitch0: SXid (PCI:0000:c4:00.0): 20034, Severity 1 Engine instance 11", None),
        ("NVRM: GPU at PCI:0000:3b:00: GPU-0a1b2c3d", None),
    ],
)
def test_messages(read, message, expected):
    assert what(read(syslog("Mar  4", message=message), year=2026)) == ([expected] if expected else [])


def test_three_lines_among_those_of_another_host(read):
    lines = [f"Mar  4 00:00:00 {host} kernel: {line}\n" for line in THREE_LINES for host in "ab"]
    assert sorted(read("".join(lines), year=2026)["host"]) == ["a", "b"]


@pytest.mark.parametrize(
    "prefix",
    [
        "a: user: warning: [2026-03-04T03:02:06Z]: ",
        "[ 12.5] a gpud[7]: ",
        "<30>1 2026-03-04T03:02:06Z a gpud 7 - - ",
        '2026-03-04T03:02:06Z {host="a"} level=warn found ',
        '2026-03-04T03:02:06Z {host="a"} Mar  4 03:02:06 a gpud: ',
    ],
)
def test_other_programs_are_known_in_every_form(read, caplog, prefix):
    assert read(prefix + XID, **KNOWN).is_empty()
    assert "left out 1 line that the kernel did not write" in caplog.text


def test_a_program_that_quotes_the_kernel_is_not_believed(read, caplog):
    assert read(f"Mar  4 00:00:00 a sudo[7]: COMMAND=grep kernel: {XID}", year=2026).is_empty()
    assert "left out 1 line" in caplog.text


@pytest.mark.parametrize(
    ("logs", "years"),
    [
        ([syslog("Dec 31", "Jan  1", "Dec 30", "Jan  2")], [2025, 2025, 2026, 2026]),
        ([syslog("Mar 31", "Apr  1", "Mar 30", "Dec  1")], [2025] * 4),
        ([syslog("Jan  5", "Dec 10")], [2025, 2025]),
        ([syslog("Dec 31", message="quiet") + syslog("Jan  1")], [2026]),
        ([syslog("Mar  1", "Sep  1", "Jan  1", message="quiet") + syslog("Mar  2")], [2026]),
        ([syslog("Jan  1", "Jul  1", "Jan  1", "Jul  1", message="quiet") + syslog("Aug  1")], [2026]),
        ([syslog("Dec 20", "Jan  9"), syslog("Dec 21"), syslog("Jan 10")], [2025, 2025, 2026, 2026]),
        ([syslog("Jan  3"), syslog("Dec 27")], [2024, 2025]),
        ([syslog("Feb  3"), syslog("Sep 27")], [2025, 2025]),
    ],
)
def test_new_year(read, logs, years):
    assert read(*logs, year=2025)["start"].dt.year().to_list() == years


def test_new_year_passes_unseen_in_a_long_log(read):
    months = ["Mar", "Jul", "Nov", "Feb", "Jun", "Oct", "Jan"]
    quiet = "".join(syslog(f"{month}  1", message="quiet") * 20_000 for month in months)
    assert read(quiet + syslog("Mar  2"), year=2024)["start"].dt.year().to_list() == [2026]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (syslog("Mar  4"), {}, "--year"),
        (syslog("Feb 29"), {"year": 2025}, "Check --year"),
        (f"[Wed Mar  4 04:02:06 2026] {XID}", {}, "--host"),
        (f"2026-03-04T04:02:06Z localhost kernel: {XID}", {}, "--host"),
        (f"[ 8124.1] {XID}", {"host": "a"}, "--boot-time"),
        (XID, {"host": "a"}, "no readable time"),
        (f"Wed 2026-03-04 04:02:06 CST a kernel: {XID}", {}, "--timezone"),
        (f"Mar 29 02:30:00 a kernel: {XID}", KNOWN, "skipped"),
        (f"1970-01-01T00:00:09Z a kernel: {XID}", {}, "clock was wrong"),
        (syslog("Mar  4"), {"year": 2026, "timezone": "Europe/Berlim"}, "Did you mean 'Europe/Berlin'"),
        (b"LPKSHHRH", {}, "binary journal"),
        (gzip.compress(b"line\n" * 1000, mtime=0)[:-9], {}, "cut short"),
    ],
)
def test_what_is_missing_is_asked_for(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_one_torn_line_does_not_spoil_a_log(read, caplog):
    assert read(f"4:02 a kernel: {XID}\n" + syslog("Mar  4"), year=2026).height == 1
    assert "1 GPU error with no readable time" in caplog.text


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        bz2.compress,
        lambda log: bz2.compress(log, 1),
        lzma.compress,
        lambda log: gzip.compress(log[:50]) + gzip.compress(log[50:]),
        lambda log: log.replace(b"\n", b"\r\n"),
        lambda log: log.replace(b" ", "\N{NO-BREAK SPACE}".encode()),
        lambda log: log.decode().encode("utf-16"),
        lambda log: log.decode().encode("utf-16-be"),
        lambda log: b"\xff\x81\n" + log,
        lambda log: bytes(5 * 2**20) + log,
    ],
)
def test_however_it_was_saved(read, save):
    log = syslog("Mar  4", "Mar  5").encode()
    assert read(save(log), year=2026).equals(read(log, year=2026))


def test_every_log_of_a_zip_is_read(read):
    logs, packed = [syslog("Dec 31"), syslog("Jan  1")], io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("kern.log.1.gz", gzip.compress(logs[0].encode()))
        archive.writestr("kern.log", logs[1])
    assert read(packed.getvalue(), year=2025)["start"].dt.year().to_list() == [2025, 2026]


def test_a_stray_byte_spoils_no_other_line(read):
    assert read(b"\xe9\n" + syslog("Mar  4", message=XID + " é").encode(), year=2026)["detail"][0].endswith(" é")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"7z\xbc\xaf\x27\x1c" + bytes(range(256)), "unpack it"),
        ("host,start\na,2026-03-04\n", "'host,start'.*import failures"),
        (f"2026-03-04T03:02:06Z,a,{XID}\n", "form that is not known.*2026-03-04T03:02:06Z,a,NVRM"),
        ('{"@timestamp": "2026-03-04T03:02:06Z", "text": "eth0: link up"}\n', "@timestamp.*Of JSON"),
        ("<html>\n<title>Sign in</title>\n", "web page"),
        ("eth0: link up\n", "'eth0: link up'.*must begin with its time"),
    ],
    ids=["archive", "table", "dated table", "json", "page", "no times"],
)
def test_what_is_no_log_is_refused_with_a_line_and_a_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(syslog("Mar  4"), content, year=2026)


def test_a_healthy_log_is_no_error_and_says_what_was_read(read, caplog):
    caplog.set_level("INFO")
    quiet = [path.read_bytes().replace(b"Xid (", b"").replace(b"fallen", b"") for path in JOURNALS]
    quiet = [content.replace(b"88,105,100", b"32").replace(b"\t88,", b"") for content in quiet]
    empty = ["", "\n\n", "-- No entries --\n", '{\n   "dmesg": [\n   ]\n}\n']
    assert read(*empty, *quiet, "[ 1.5] eth0: link up\n", syslog("Mar  4", "Mar  5", message="quiet")).is_empty()
    assert {record.levelname for record in caplog.records} == {"INFO"}
    assert "Read 2 lines of" in caplog.messages[-1]
    assert "Used 0 and skipped 0" in caplog.messages[-1]


def test_a_flood_is_one_event_a_minute_in_any_order(read):
    lines = [f"Mar  4 00:{second // 60:02}:{second % 60:02} a kernel: {XID}\n" for second in range(30, 150)] * 20
    events = read("".join(lines), year=2026)
    assert events["start"].dt.to_string("%M:%S").to_list() == ["00:30", "01:00", "02:00"]
    assert read("".join(reversed(lines)), year=2026).equals(events)


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="line over the limit"):
        read(b"x" * 6 * 2**20)
    monkeypatch.setattr(reading, "MAX_EVENTS", 1)
    with pytest.raises(InputError, match="over 1 events"):
        read(syslog("Mar  4", "Mar  5"), year=2026)


EDITS = st.lists(st.tuples(st.integers(0, 2400), st.integers(0, 9), st.binary(max_size=4) | st.just(b"99")), max_size=8)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(JOURNALS), EDITS)
@example(JOURNALS[0], [])
def test_a_damaged_log_gives_events_or_a_clear_error(read, journal, edits):
    content = bytearray(journal.read_bytes())
    for position, length, replacement in edits:
        position %= len(content)
        content[position : position + length] = replacement
    with contextlib.suppress(InputError):
        events = read(bytes(content), host="a", **KNOWN)
        assert events.height <= 3 + len(edits)
        assert events.select("host", "start").null_count().row(0) == (0, 0)


def test_a_line_of_nothing_but_needles_is_looked_at_once(read):
    assert read(syslog("Mar  4", message="Xid (" * 800_000)).is_empty()
