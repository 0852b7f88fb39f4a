"""Pulling a folder of logs through every kind of rotation."""

import gzip
import lzma
import os
import shutil
import socket
import subprocess
from datetime import timedelta

import pytest

from hearank.core import HOUR, SourceError, now, parse_time
from hearank.history.loading import load_events, load_history
from hearank.queries.doctor import diagnose
from hearank.queries.sources import sources_at
from hearank.settings import Settings
from hearank.sources.syslog import tailing
from hearank.store.log_events import read_log_events
from hearank.store.monitoring import read_heard, read_spans
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.clock import set_clock
from tests.support.daemons import daemon, wait_for
from tests.support.diagnostics import codes
from tests.support.fleets import day, failure, fill, interval
from tests.support.needs import free_port, program

WRITTEN, TODAY = day(20), day(30)


def xid(code):
    return f"NVRM: Xid (PCI:0000:07:00): {code}, pid=1, name=job"


def line(time, text="eth0: link up", host="a"):
    return f"{time:%b %e %T} {host} kernel: [  12.345678] {text}\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def pull(store, folder):
    return lambda end=TODAY, **more: ingest(store, Settings(syslog={"folder": folder} | more), end=end)[0]


def append(path, text, written=WRITTEN):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(text)
    os.utime(path, (written.timestamp(), written.timestamp()))


def errors(store, *columns):
    return read_log_events(store).sort("start", "host").select(columns or "xid").rows()


def rename(path):
    path.rename(f"{path}.1")


def pack(module, suffix):
    def rotate(path):
        packed = path.with_name(f"{path.name}-2025.{suffix}")
        packed.write_bytes(module.compress(path.read_bytes()))
        shutil.copystat(path, packed)
        path.unlink()

    return rotate


def copy_and_truncate(path):
    shutil.copy2(path, f"{path}.1")
    path.write_text("")


def copy_and_leave_a_hole(path):
    shutil.copy2(path, f"{path}.1")
    path.write_bytes(b"\0" * path.stat().st_size)


@pytest.mark.parametrize(
    "rotate", [rename, pack(gzip, "gz"), pack(lzma, "xz"), copy_and_truncate, copy_and_leave_a_hole]
)
def test_each_line_is_read_once_across_a_rotation(store, folder, pull, rotate, monkeypatch):
    monkeypatch.setattr(tailing, "_BLOCK", 300)
    log = folder / "kern.log"
    append(log, line(day(1), xid(48)) + line(day(1)) * 12)
    assert pull().read == 13
    append(log, line(day(2), xid(74)))
    rotate(log)
    append(log, line(day(3), xid(79)))
    assert (pull().read, pull().read) == (2, 0)
    assert errors(store) == [(48,), (74,), (79,)]


def test_an_unchanged_file_is_not_even_opened(folder, pull, monkeypatch):
    append(folder / "messages", line(day(1)))
    pull()
    rename(folder / "messages")
    monkeypatch.delattr("hearank.sources.syslog.source.xopen")
    assert pull(day(31)).end == day(31)


def test_a_half_written_line_waits_for_its_end(store, folder, pull):
    first, rest = line(day(2), xid(79)).split("9, pid")
    append(folder / "syslog", line(day(1)) + first)
    assert (pull().read, errors(store)) == (1, [])
    append(folder / "syslog", "9, pid" + rest)
    assert (pull().read, errors(store)) == (1, [(79,)])


def test_a_file_that_begins_alike_but_goes_on_otherwise_is_read_whole(store, folder, pull):
    append(folder / "syslog", line(day(1)) + line(day(2), xid(48)))
    pull()
    (folder / "syslog").write_text("")
    append(folder / "syslog", line(day(1)) + line(day(3), xid(79)) + line(day(4)))
    pull()
    assert errors(store) == [(48,), (79,)]


def test_a_folder_names_the_host_of_lines_that_do_not(store, folder, pull):
    for name in ("gpu1", "gpu2"):
        append(folder / name / "kern.log", line(day(1), xid(79), "localhost"))
    append(folder / "10.0.0.3" / "kern.log", line(day(1), xid(79), "gpu3"))
    append(folder / "gpu1" / "auth.log", line(day(1), xid(48)))
    append(folder / "lost+found" / "kern.log", line(day(1), xid(48)))
    pull()
    assert errors(store, "host", "xid") == [("gpu1", 79), ("gpu2", 79), ("gpu3", 79)]


def test_the_year_comes_from_when_the_file_was_written(store, folder, pull):
    eve, morning = parse_time("2024-12-31T23:30"), parse_time("2025-01-01T08:00")
    append(folder / "kern.log", line(eve, xid(48)) + line(morning, xid(79)), written=morning)
    pull(morning + HOUR, timezone="Europe/Berlin")
    assert errors(store, "start") == [(eve - HOUR,), (morning - HOUR,)]
    assert load_history(store, Settings()).observed["since"].to_list() == [eve - 1.5 * HOUR]


def test_only_the_time_in_which_lines_were_written_is_observed(store, folder, pull):
    append(folder / "kern.log", "".join(line(day(half / 2)) for half in (*range(7), *range(20, 25))))
    assert "source.silent" in codes(pull().diagnostics)
    append(folder / "kern.log", "2019-05-01T00:00:00Z a kernel: booting with a flat battery\n")
    pull()
    observed = load_history(store, Settings()).observed.select("since", "until").rows()
    assert observed == [(day(0), day(4)), (day(10), day(13))]


def test_a_damaged_file_stops_no_other_and_leaves_the_time_unread(store, folder, pull):
    append(folder / "kern.log", line(day(1), xid(79)))
    (folder / "kern.log.2.gz").write_bytes(gzip.compress(line(day(0)).encode())[:-9])
    append(folder / "kern.log.2.gz", "", now())
    assert pull(day(1.5)).end == day(1.5)  # it may still be being packed
    append(folder / "kern.log.2.gz", "")
    append(folder / "kern.log", line(day(2), xid(48)))
    with pytest.raises(SourceError, match=r"kern\.log\.2\.gz is damaged"):
        pull(day(3))
    assert (errors(store), list(read_spans(store).values())) == ([(79,), (48,)], [[(day(1), day(1.5))]])
    pull(day(3), skip=["*.2.gz"])
    assert list(read_spans(store).values()) == [[(day(1), day(3))]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("other.log", line(day(1)), "no file named like"),
        ("kern.log", "no log at all\n", "No new line of .* was understood, such as .no log at all"),
        ("", "", "Cannot read"),
    ],
)
def test_a_wrong_folder_marks_nothing_as_read(store, folder, pull, name, text, message):
    append(folder / name, text) if name else folder.rmdir()
    with pytest.raises(SourceError, match=message):
        pull()
    assert not read_spans(store)
    assert any(one.severity == "error" for one in diagnose(None, Settings(syslog={"folder": folder}), TODAY))


def test_a_bad_line_or_file_is_told_of_and_stops_nothing(store, folder, pull):
    wrong_clock = f"1970-01-01T00:00:09Z b kernel: {xid(48)}\n{line(parse_time('2025-01-01'), host='b')}"
    append(folder / "kern.log", line(day(1), xid(74)) + wrong_clock + f"{xid(48)}\n" + line(day(2), xid(79)))
    append(folder / "syslog.conf", "kern.* /var/log/kern.log\n")
    pulled = pull(day(2.5))
    assert errors(store, "start") == [(day(1),), (day(2),)]
    assert (pulled.read, pulled.used, pulled.skipped) == (6, 2, 2)
    assert "syslog.conf was understood" in pulled.notes[0]


def test_a_log_that_is_pulled_in_pieces_and_imported_gives_each_message_once(store, folder, pull, hearank):
    texts = ["NVRM: an unheard-of message", "pcieport 0000:00:01.0: AER: Corrected error received: 0000:01:00.0"]
    for minute in (5, 25):
        append(folder / "kern.log", "".join(line(day(1) + timedelta(minutes=minute), text) for text in texts))
        pull()
    assert errors(store, "start") == [(day(1) + timedelta(minutes=5),)] * 2
    hearank("import", "log", folder / "kern.log", "--year", day(1).year)
    assert load_events(store, Settings()).height == 2


def test_a_source_with_a_wrong_zone_can_be_forgotten(store, folder, pull, hearank):
    append(folder / "kern.log", line(day(1), xid(79)))
    pull()
    assert f"These have: syslog {folder}" in hearank("ingest", "--forget", "syslog", status=1).stderr
    hearank("ingest", "--forget", f"syslog {folder}")
    pull(timezone="+02:00")
    assert errors(store, "start") == [(day(1) - 2 * HOUR,)]


@pytest.mark.long
@pytest.mark.parametrize("template", ["RSYSLOG_TraditionalFileFormat", "RSYSLOG_FileFormat"])
@pytest.mark.parametrize("rules", ["compress", "compress\ndelaycompress", "copytruncate\ncompress"])
@pytest.mark.real_clock
def test_real_rsyslog_and_logrotate(store, folder, pull, tmp_path, template, rules):
    port, sent, read = free_port(), [], 0
    (tmp_path / "rsyslog.conf").write_text(f"""module(load="imtcp")
input(type="imtcp" address="127.0.0.1" port="{port}")
template(name="by_host" type="string" string="{folder}/%HOSTNAME%/kern.log")
kern.* action(type="omfile" dynaFile="by_host" template="{template}")
""")
    command = [program("rsyslogd"), "-n", "-f", tmp_path / "rsyslog.conf", "-i", tmp_path / "rsyslog.pid"]
    with daemon(tmp_path / "rsyslog.out", *command, env={"TZ": "UTC"}) as rsyslog:
        reopen = (
            "" if "copytruncate" in rules else f"sharedscripts\npostrotate\nkill -HUP {rsyslog.pid}; sleep 1\nendscript"
        )
        (tmp_path / "logrotate.conf").write_text(
            f"{folder}/*/kern.log {{\nrotate 9\nmissingok\n{rules}\n{reopen}\n}}\n"
        )

        def send():
            for host in ("gpu1", "gpu2"):
                sent.append((host, time := now() - timedelta(minutes=100 - 2 * len(sent))))
                link.sendall(f"<4>1 {time.isoformat()} {host} kernel: - - - {xid(79)}\n".encode())
                wait_for(lambda h=host, t=time: f"{t:%T}" in (folder / h / "kern.log").read_text(), ignoring=OSError)

        with wait_for(lambda: socket.create_connection(("127.0.0.1", port)), ignoring=OSError) as link:
            for turn in range(4):
                send()
                read += pull(now()).read if turn != 2 else 0
                send()
                subprocess.run(
                    [program("logrotate"), "-f", "-s", tmp_path / "state", tmp_path / "logrotate.conf"], check=True
                )
    assert read + pull(now()).read == len(sent)
    assert errors(store, "host", "start") == sent


def test_lines_from_the_future_and_files_that_are_passed_over_are_named(pull, folder):
    append(folder / "messages", line(now() + 8 * HOUR, xid(79)), now())
    with pytest.raises(SourceError, match="ahead of this machine's clock"):
        pull(now())
    append(folder / "syslog", line(now() - HOUR), now())
    append(folder / "gpu-02.log", line(now() - HOUR), now())
    ahead, passed_over = pull(now()).diagnostics
    assert ahead.code == "log-lines.ahead"
    assert "does not name them: gpu-02.log" in passed_over.message


def test_a_refresh_reads_on_from_the_bookmark_and_an_ingest_from_there(store, folder, pull):
    append(folder / "kern.log", line(day(1)))
    pull(end=day(25))
    append(folder / "kern.log", line(day(19), xid(79)))
    assert poll_sources(store, Settings(syslog={"folder": folder}), None, TODAY) == ([], [])
    assert read_log_events(store)["xid"].to_list() == [79]
    assert [spans[-1][1] for spans in read_spans(store).values()] == [day(25)]
    assert (pull().read, read_log_events(store).height) == (0, 1)


@pytest.mark.parametrize("has_file", [True, False])
def test_each_source_has_the_newest_data_that_it_gave_itself(store, folder, pull, monkeypatch, has_file):
    minute, settings = HOUR / 60, Settings(syslog={"folder": folder})
    fill(store, [interval("a"), interval("b")], [failure("b", 15)] * has_file)
    set_clock(monkeypatch, WRITTEN + 10 * minute)
    append(folder / "kern.log", line(day(19)) + line(WRITTEN + 2 * minute, xid(79)))
    pull(now())
    append(folder / "kern.log", line(WRITTEN + 12 * minute, xid(48), host="b"))
    set_clock(monkeypatch, WRITTEN + 15 * minute)
    poll_sources(store, settings, None, now())
    shutil.rmtree(folder)
    for minutes in (20, 40):
        set_clock(monkeypatch, WRITTEN + minutes * minute)
        poll_sources(store, settings, None, now())
        syslog, *files = sources_at(store, settings).sources
        assert (syslog.state, syslog.newest_data) == ("down", WRITTEN + 12 * minute)
        assert [feed.newest_data for feed in files] == [day(15)] * has_file


def test_a_line_from_a_clock_that_is_ahead_is_not_heard_in_the_future(store, folder, pull, monkeypatch):
    set_clock(monkeypatch, WRITTEN + HOUR / 6)
    append(folder / "kern.log", line(WRITTEN + HOUR / 2))
    pull(now())
    assert list(read_heard(store).values()) == [[(WRITTEN, now())]]
