"""Downloads as CSV, the fabric manager's log and a BMC's events, from the file to the verdict."""

import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from hearank.core import InputError
from hearank.core.diagnostics import collecting
from hearank.history.events.messages import load_line_filter
from hearank.history.events.policy import judge_events
from hearank.history.incidents.merging import mark_incidents, merge_incidents
from hearank.settings.history import IncidentSettings
from hearank.sources.logs import DATED_LINES, LineFilter, read_dated
from hearank.store.evidence import read_events
from tests.support.logs import read_log

DEFAULTS = IncidentSettings()
TIME = datetime(2026, 3, 4, 15, 2, 6, tzinfo=UTC)
SECONDS = int(TIME.timestamp())
XID = '"NVRM: Xid (PCI:0000:3b:00): 79, name=""a,b"", GPU has fallen off the bus."'


def judged(text, **options):
    events = judge_events(read_log(text, load_line_filter(DEFAULTS), **options), DEFAULTS)
    return events.with_columns(outcome=pl.coalesce("category", "verdict")).sort("start", "host")


def seen(text, **options):
    return judged(text, **options).select("host", "start", "outcome").rows()


@pytest.mark.parametrize(
    "text",
    [
        f'\ufeff"Date","Time","Line","tsNs","node"\r\n2026-03-04T15:02:06.000Z,2026-03-04 07:02:06,{XID},1.77E+18,n1',
        f'sep=;\n"labels";"Time";"Line";"tsNs"\n"{{""host"":""n1""}}";2026-03-04 07:02:06;{XID};{SECONDS}000000000\n',
        f'"labels"\t"timestamp"\t"body"\t"id"\n"job=kernel, hostname=n1"\t{SECONDS}000\t{XID}\tab12\n',
        f"```\nTime, Line, host\n{SECONDS}000, {XID}, n1\n  \n```\n",
        f'"ts","line","id","instance"\n2026-03-04 15:02:06,{XID},ab12,n1:9080\n\n2026-03-04 15:02:07,"a\nb",c,n2\n',
    ],
)
def test_grafanas_csv(text):
    assert seen(text) == [("n1", TIME, "gpu_lost")]


@pytest.mark.parametrize(
    "text",
    [
        f'"@timestamp","host.name",message\n"Mar 4, 2026 @ 15:02:06.000",n1,{XID}\n',
        f"@timestamp,host.name,kubernetes.node.name,message\n2026-03-04T15:02:06.000Z,-,n1,{XID}\n",
        f'"_raw","_time",host,source\n{XID},{SECONDS},n1,/var/log/kern.log\n',
        f'_time,host,_raw\n"2026-03-04 15:02:06.000 GMT",n1,{XID}\n',
        f'_time,host,_raw\n2026-03-04T16:02:06.000+0100,relay,"Mar  4 16:02:06 n1 kernel: {XID[1:]}\n',
    ],
)
def test_kibanas_and_splunks_csv(text):
    assert seen(text) == seen(text, host="n9") == [("n1", TIME, "gpu_lost")]


def test_no_message_is_lost_where_splunk_merged_several():
    merged = (
        "[ 7.1] eth0 up\n[ 7.2] NVRM: Xid (PCI:0000:5e:00): 48, pid=1\n[ 7.3] NVRM: Xid (PCI:0000:3b:00): 79, pid=1"
    )
    assert sorted(seen(f'_time,host,_raw\n{SECONDS},n1,"{merged}"\n')) == [
        ("n1", TIME, "dbe"),
        ("n1", TIME, "gpu_lost"),
    ]


def merged(*lines):
    """One entry of several lines between two others, in each way that it can come."""
    texts = ["eth0 up", "\n".join(lines), "NVRM: Xid (PCI:0000:3b:00): 63, pid=1"]
    reply = {"stream": {"host": "n1"}, "values": [[f"{SECONDS}000000000", text] for text in texts]}
    dated = pl.DataFrame({"time": TIME, "host": "n1", "text": texts}, DATED_LINES)
    table = dated.select("host", _time=SECONDS, _raw="text").write_csv()
    ways = read_log(json.dumps(reply)), read_log(table), read_dated(dated, "loki", LineFilter()).events
    (events,) = {frozenset(events.select("host", "xid").rows()) for events in ways}
    return events - {("n1", 63)}


def said(code, prefix=""):
    return f"{prefix}NVRM: Xid (PCI:0000:3b:00): {code}, pid=1"


def test_each_message_of_a_merged_entry_counts():
    lost = "NVRM: The NVIDIA GPU 0000:5e:00.0\nNVRM: (PCI ID: 10de:2330) has\nNVRM: fallen off the bus"
    assert merged("eth0 down", said(48), said(79)) == {("n1", 48), ("n1", 79)}
    assert merged(said(48, "[ 1.5] "), f"[ 2.5] {lost}", said(79, "[ 3.5] ")) == {("n1", 48), ("n1", None), ("n1", 79)}
    tags = "Mar  4 15:02:06 n2 kernel: ", "Mar  4 15:02:06 n3 kernel: "
    assert merged(said(48, tags[0]), said(74), said(79, tags[1])) == {("n2", 48), ("n2", 74), ("n3", 79)}


def test_what_a_program_quotes_on_further_lines_does_not():
    lines = "Mar  4 15:02:06 n1 agent[8]: I saw", said(48, "[ 1.5] "), said(79, "Mar  4 15:02:06 n1 kernel: ")
    assert merged(*lines) == {("n1", 79)}
    assert merged("Mar  4 15:02:06 n1 kernel: eth0 up", *lines) == {("n1", 79)}


def test_a_further_line_goes_on_with_the_message_above_it():
    assert merged("[ 1.5] systemd[1]: Started", said(79, "[ 2.5] ")) == {("n1", 79)}
    assert merged("Mar  4 15:02:06 n2 kernel: up", "Mar  4 15:02:06 n3 kernel: up", said(79)) == {("n3", 79)}


@pytest.mark.parametrize("name", ["sel.{}", "{}_sel", "{}.txt"])
def test_the_files_that_grep_searched_for_a_bmcs_events_are_no_hosts(name):
    row = "   1 | 03/04/2026 | 15:02:06 | Processor | IERR | Asserted"
    with pytest.raises(InputError, match="names no host"):
        seen("".join(f"{name.format(host)}:{row}\n" for host in ("n1", "n2")))


def test_a_csv_that_is_cut_short_is_refused():
    with pytest.raises(InputError, match="line 2: this is not sound CSV"):
        seen(f'"Time","Line","host"\n{SECONDS}000,{XID[:40]}')


def switch_error(kind, code):
    return (
        f"detected NVSwitch {kind} error {code} on fid 0 on NVSwitch pci bus id 00000000:c4:00.0 physical id 1 port 8"
    )


def test_the_fabric_managers_lines_wherever_they_are():
    forms = [
        "n0: [Mar 04 2026 15:02:06] [ERROR] [tid 77] {}",
        "2026-03-04T15:02:06Z n1 nv-fabricmanager[77]: {}",
        "<27>1 2026-03-04T15:02:06Z n2 nv-fabricmanager 77 - - {}",
        '2026-03-04T15:02:06Z {{host="n3"}} [Mar 04 2026 07:02:06] [ERROR] [tid 77] {}',
        '2026-03-04T15:02:06Z {{host="n4"}} {{"SYSLOG_IDENTIFIER": "nv-fabricmanager", "MESSAGE": "{}"}}',
        "2026-03-04T15:02:06Z n5 some-agent[8]: {}",
    ]
    for kind, outcome in {"fatal": "nvlink", "non-fatal": "warning"}.items():
        text = "\n".join(form.format(switch_error(kind, 24007)) for form in forms)
        assert seen(text) == [(f"n{number}", TIME, outcome) for number in range(5)]


def test_one_fault_in_two_logs_is_one_incident():
    text = (
        "[Wed Mar  4 15:02:06 2026] nvidia-nvswitch1: SXid (PCI:0000:c4:00.0): 24007, Fatal, Link 08 timeout\n"
        f"[Mar 04 2026 15:03:01] [ERROR] [tid 77] {switch_error('fatal', 24007)}\n"
        "  1f | 03/04/2026 | 15:01:50 | Critical Interrupt #0x04 | Bus Fatal Error | Asserted\n"
    )
    failures = judged(text, host="n1").with_columns(back_because=None)
    incidents = merge_incidents(mark_incidents(failures, timedelta(hours=1)))
    assert incidents.select("category", "events").rows() == [("nvlink", 3)]


ECC = "Memory #0x53 | Uncorrectable ECC | Asserted"
ENTRY = {"@odata.type": "#LogEntry.v1_9_0.LogEntry", "Created": "2026-03-04T09:02:06-06:00", "Message": "CPU 2 IERR"}
LISTS = {
    "ipmitool": f"   a | 03/04/2026 | 15:02:06 | {ECC}\n   b | OEM record e0 | 0102\n",
    "with a zone": f"   a | 03/04/26 | 04:02:06 PM CET | {ECC}\n",
    "in German": f"   a | 04.03.2026 | 16:02:06 +01 | {ECC}\n",
    "with the day first": f"a | 04/03/26 | 15:02:06 GMT | {ECC}\nb | 25/03/26 | 09:00:00 GMT | Button | Pressed\n",
    "-c": "a,03/04/2026,15:02:06,Memory #0x53,Uncorrectable ECC,Asserted\n",
    "saved with semicolons": '"a";"03/04/2026";"15:02:06";"Memory #0x53";"Uncorrectable ECC";"Asserted"\r\n',
    "saved with tabs": "   a \t 03/04/2026 \t 15:02:06 \t Memory #0x53 \t Uncorrectable ECC \t Asserted\n",
    "-v": "SEL Record ID          : 000a\n Timestamp             : 03/04/2026 15:02:06\n"
    " Sensor Type           : Memory\n Event Direction       : Assertion Event\n"
    " Description           : Uncorrectable ECC\n\n",
    "FreeIPMI": "ID | Date        | Time     | Name | Type   | Event\n"
    "10 | Mar-04-2026 | 15:02:06 | DIMM | Memory | Uncorrectable memory error\n",
    "racadm": "Record:      10\nDate/Time:   03/04/2026 15:02:06\nSource:      system\nSeverity:    Critical\n"
    f"Description: Multi-bit memory errors detected at DIMM_B2.\n{'-' * 79}\n",
    "Redfish": json.dumps({"Members": [ENTRY]}, indent=1) + "\n",
}


@pytest.mark.parametrize("form", LISTS)
def test_a_bmcs_list_of_events(form):
    order = "month-first" if form == "with a zone" else None
    assert seen(LISTS[form], host="n1", date_order=order) == [("n1", TIME, "other")]


def test_each_form_through_a_parallel_shell():
    lines = [
        (at, f"n{host}: {line}") for host, text in enumerate(LISTS.values()) for at, line in enumerate(text.split("\n"))
    ]
    text = "\n".join(line for _, line in sorted(lines))
    assert seen(text, date_order="month-first") == sorted((f"n{host}", TIME, "other") for host in range(len(LISTS)))


MEANINGS = {
    "other": [
        "Processor CPU0_Status | Thermal Trip | Asserted",
        "Processor CPU_CATERR | State Asserted | Asserted",
        "Processor CPU Machine Chk | Transition to Non-recoverable | Asserted",
        "Critical Interrupt #0x05 | PCI SERR | Asserted",
        "Uncorrectable PCI Express Error Detected. Slot 4",
        "A bus fatal error was detected on a component at slot 2.",
    ],
    "warning": [
        "Memory Mem ECC Warning | Correctable ECC logging limit reached | Asserted",
        "Processor #0x09 | Correctable machine check error | Asserted",
        "Critical Interrupt #0x05 | Bus Uncorrectable error | Asserted",
        "Fan FAN3 | Lower Critical going low  | Asserted | Reading 0 < Threshold 500 RPM",
        "Power Supply PS2 Status | Failure detected | Asserted",
        "Watchdog2 #0x71 | Hard reset | Asserted",
    ],
    "unknown": ["Power Supply PS1 Status | Power Supply AC lost | Asserted"],
    None: [
        "Memory #0x53 | Uncorrectable ECC | Deasserted",
        "Processor CPU_CATERR | State Deasserted | Asserted",
        "Processor CPU1_IERR | Presence detected | Asserted",
        "Temperature Inlet | Upper Non-critical going high | Asserted",
        "System ACPI Power State #0xc1 | S5/G2: soft-off | Asserted",
        "Physical Security #0x73 | General Chassis intrusion | Asserted",
    ],
}


def test_what_each_entry_means():
    entries = [(words, outcome) for outcome, texts in MEANINGS.items() for words in texts]
    text = "".join(f"n{at}: 1 | 03/04/2026 | 15:02:06 | {words}\n" for at, (words, _) in enumerate(entries))
    outcomes = {host: outcome for host, _, outcome in seen(text)}
    assert [(words, outcomes.get(f"n{at}")) for at, (words, _) in enumerate(entries)] == entries


def test_entries_from_before_the_clock_was_set_are_counted_and_are_no_failures():
    with collecting() as said:
        assert not seen(f"   1 |  Pre-Init  |0000000031| {ECC}\n   2 | 01/01/2000 | 00:00:40 | {ECC}\n", host="n1")
    assert "left out 2 lines from before the BMC's clock was set" in said[0].message
    assert not seen("SEL has no entries\n", host="n1")


def test_dates_that_a_locale_may_have_turned_need_their_order():
    entry = f"   a | {{}} | 15:02:06 GMT | {ECC}\n".format
    with pytest.raises(InputError, match=r"'03/04/26' is ambiguous.* --date-order day-first"):
        seen(entry("03/04/26"), host="n1")
    for date, order in {"03/04/26": "month-first", "04/03/26": "day-first", "03/04/2026": "month-first"}.items():
        assert seen(entry(date), host="n1", date_order=order) == [("n1", TIME, "other")]
    assert not seen(entry("01/02/70"), host="n1")


def test_a_list_that_is_read_again_in_the_other_order_does_not_count_twice(hearank, store):
    def send(*args, status=0):
        hearank(
            "import", "log", "-", "--host", "n1", *args, stdin=f"a | 04/03/2026 | 15:02:06 | {ECC}\n", status=status
        )

    send()
    send("--date-order", "day-first", status=1)
    send("--date-order", "day-first", "--on-conflict", "correct")
    assert read_events(store)["start"].to_list() == [TIME]


@pytest.mark.parametrize(
    "time",
    [
        "03/04/2026 | 15:02:06",
        "03/04/2026 | 03:02:06 PM UTC",
        "04/03/2026 | 16:02:06 CET",
        "04-03-26 | 16:02:06 CET",
        "04-03-2026 | 16:02:06 CET",
    ],
)
def test_a_dates_form_tells_its_order(time):
    with collecting() as said:
        assert seen(f"   a | {time} | {ECC}\n", host="n1") == [("n1", TIME, "other")]
    assert not said


def test_one_hosts_dates_settle_the_others_of_that_form():
    text = f"n1: a | 04/03/26 | 15:02:06 GMT | {ECC}\nn2: b | 25/03/26 | 09:00:00 GMT | Button | Pressed\n"
    with collecting() as said:
        assert seen(f"{text}n3: a | 03/04/2026 | 15:02:06 | {ECC}\n") == [
            (host, TIME, "other") for host in ("n1", "n3")
        ]
    assert not said


def test_a_file_that_grep_names_is_no_host():
    rows = [f"sel-n{host}.txt:   a | 03/04/2026 | 15:02:06 | {ECC}\n" for host in (1, 2)]
    assert seen(rows[0], host="n1") == [("n1", TIME, "other")]
    with pytest.raises(InputError, match="several hosts"):
        seen("".join(rows), host="n1")


@pytest.mark.parametrize(
    "text",
    [f"   a | 2026年03月04日 | 15时02分06秒 CST | {ECC}\n", LISTS["-v"].replace("2026 15:02:06", "26 03/04/26")],
    ids=["a locale's own", "-v of 1.8.19, which repeats the date"],
)
def test_a_list_whose_times_cannot_be_read_says_how_to_export_it(text):
    with pytest.raises(InputError, match="LC_ALL=C ipmitool sel elist"):
        seen(text, host="n1")


@pytest.mark.parametrize("cell", ["{}", '"{}"'])
@pytest.mark.parametrize("mark", [",", ", ", ";", "\t"])
def test_freeipmis_commas_however_they_were_saved(cell, mark):
    rows = "7,Mar-04-2026,15:02:06,CPU 1,Processor,Critical,IERR\n8,PostInit,PostInit,CPU 1,Processor,Critical,IERR\n"
    for header in ("", "ID,Date,Time,Name,Type,State,Event\n"):
        saved = (mark.join(map(cell.format, row.split(","))) for row in (header + rows).splitlines())
        assert seen("\n".join(saved), host="n1") == [("n1", TIME, "other")]


def test_a_bmcs_entry_that_a_spreadsheet_broke_is_not_lost():
    with pytest.raises(InputError, match=r"line break in a cell, after .*CPU"):
        seen('7,Mar-04-2026,15:02:06,"CPU\n1",Processor,IERR\n', host="n1")


@pytest.mark.parametrize(("pages", "expected"), [(1, ["log-lines.left-out"]), (2, [])])
def test_pages_that_are_missing_from_redfishs_list_are_told_of(pages, expected):
    page = json.dumps({"Members": [ENTRY], "Members@odata.count": 2})
    with collecting() as found:
        assert seen(page * pages, host="n1")
    assert [one.code for one in found] == expected
