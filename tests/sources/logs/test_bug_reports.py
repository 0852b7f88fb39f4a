import pytest

from hearank.core import InputError
from tests.support.logs import read_log

RULE = "_" * 44
XID = "NVRM: Xid (PCI:0000:5e:00): 48, pid=1"


def read(date, sections, shown="%F", **options):
    head = f"{RULE}\n\nStart of NVIDIA bug report log file.\n\nDate: {date}\nuname: Linux a 6.8.0 #1 SMP\n\n{RULE}\n"
    text = head + "".join(f"\n{heading}:\n" + "".join(lines) for heading, lines in sections.items())
    events = read_log(text, **options)
    return sorted(events["start"].dt.to_string(shown))


def lines(*days):
    return [f"{day} 12:00:00 a kernel: {XID}\n" for day in days]


@pytest.mark.parametrize("date", ["Tue Feb 10 09:00:00 UTC 2026", "Tue 10 Feb 2026 09:00:00 AM UTC"])
def test_boots_run_back_from_the_reports_date(date):
    sections = {
        "  /var/log/kern.log": lines("Feb 09"),
        "  journalctl -b -0": lines("Feb 01", "Feb 09"),
        "  journalctl -b -1": lines("Jun 03", "Dec 24", "Jan 20"),
        "  journalctl -b -2": lines("Nov 11", "Jan 15"),
    }
    expected = ["2024-11-11", "2025-01-15", "2025-06-03", "2025-12-24", "2026-01-20", "2026-02-01", "2026-02-09"]
    assert read(date, sections) == expected


def test_a_date_that_cannot_be_read_takes_the_year():
    sections = {"  journalctl -b -0": lines("Oct 01"), "  journalctl -b -1": lines("Mar 01")}
    assert read("今日 です よ ね", sections, year=2025) == ["2025-03-01", "2025-10-01"]
    with pytest.raises(InputError, match="--year"):
        read("今日 です よ ね", sections)


@pytest.mark.parametrize(
    ("zone", "options", "time"),
    [("PST", {}, "20:00"), ("+0530", {}, "06:30"), ("CST", {"timezone": "Asia/Shanghai"}, "04:00"), ("", {}, "12:00")],
)
def test_lines_are_in_the_reports_own_zone_unless_one_is_given(zone, options, time):
    assert read(f"Tue Feb 10 09:00:00 {zone} 2026", {"  journalctl -b -0": lines("Feb 09")}, "%R", **options) == [time]


@pytest.mark.parametrize(
    ("date", "times"),
    [
        ("Tue Nov 10 09:00:00 PST 2026", ["19:00", "20:00"]),
        ("Tue Nov 10 09:00:00 CET 2026", ["10:00", "11:00"]),
        ("Sat Apr 10 09:00:00 EDT 2027", ["16:00", "17:00"]),
        ("Tue Nov 10 09:00:00 MST 2026", ["19:00", "19:00"]),
    ],
)
def test_lines_on_either_side_of_a_clock_change_each_have_their_own_offset(date, times):
    assert read(date, {"  journalctl -b -0": lines("Oct 20", "Nov 09")}, "%R") == times


def test_an_unclear_zone_is_not_taken_for_utc():
    with pytest.raises(InputError, match="--timezone"):
        read("Tue Feb 10 09:00:00 CST 2026", {"  journalctl -b -0": lines("Feb 09")})


def test_dmesg_needs_the_boot_time_only_where_the_journal_has_no_error(caplog):
    date, dmesg = "Tue Feb 10 09:00:00 PST 2026", {f"{RULE}\ndmesg": [f"[ 99.5] {XID}\n"]}
    assert read(date, {"  journalctl -b -0": lines("Feb 09")} | dmesg) == ["2026-02-09"]
    assert "left out 1 GPU error whose time is in seconds since boot" in caplog.text
    with pytest.raises(InputError, match="--boot-time"):
        read(date, dmesg)
