"""A file that could mean two things is refused, and each answer that the error offers does what it says."""

import pytest

from hearank.core import EARLIEST, LATEST
from hearank.store.attempts import read_attempts
from hearank.store.cards import read_inventory_records
from hearank.store.evidence import read_events, read_service_intervals
from hearank.store.site_scores import read_site_scores
from tests.support.diagnostics import codes
from tests.support.importing import DATED, FROM, SPAN, SWAP, UNDATED, service_intervals_of_a

CORRECT, ADD, TOKYO = ("--on-conflict", "correct"), ("--on-conflict", "add"), ("--timezone", "Asia/Tokyo")


@pytest.mark.parametrize(
    ("ids", "hosts"),
    [(("1", "2"), "cd"), (("1", "2"), "ab"), (("2", "3"), "cd"), (("F-001", "F-002"), "cd")],
)
@pytest.mark.parametrize("answer", [ADD, ("--source", "november")])
def test_two_months_whose_ids_both_count_rows_are_both_kept(send, failures, stored, ids, hosts, answer):
    send("failures", f"ID,host,start {ids[0]},a,2025-10-01 {ids[1]},b,2025-10-02")
    november, before = f"ID,host,start {ids[0]},{hosts[0]},2025-11-01 {ids[1]},{hosts[1]},2025-11-02", stored()
    assert answer[0] in send("failures", november, status=1).stderr
    assert stored() == before
    send("failures", november, *answer)
    assert "Nothing changed" in send("failures", november, *answer).stdout
    assert set(failures().split()) == {"a,10-01,", "b,10-02,", f"{hosts[0]},11-01,", f"{hosts[1]},11-02,"}


def test_the_whole_truth_of_one_month_takes_no_other_months_rows_by_their_ids(send, failures):
    send("failures", "id,host,start 1,a,2025-10-01")
    november = "id,host,start 1,b,2025-11-01"
    send("failures", november, "--replace", "--covers-from", "2025-10-15", status=1)
    send("failures", november, "--replace")
    assert failures() == "b,11-01,"


def test_the_whole_truth_takes_no_row_of_another_source_by_its_id(send, failures):
    for source in ("lab", "ops"):
        send("failures", "id,host,start 1,a,2025-10-01", "--source", source)
    november = "id,host,start 1,b,2025-11-01", "--source", "ops", "--replace"
    send("failures", *november, status=1)
    send("failures", *november, *ADD)
    assert failures() == "a,10-01, b,11-01,"


def test_ids_that_have_proved_to_be_stable_correct_their_rows(send, failures):
    send("failures", "id,host,start 1,a,2025-10-01 2,b,2025-10-02 3,c,2025-10-03")
    send("failures", "id,host,start 1,a,2025-10-01 2,b,2025-10-02 3,d,2025-10-04")
    send("failures", "id,host,start 1,e,2025-10-05", *CORRECT)
    assert failures() == "b,10-02, d,10-04, e,10-05,"


OCTOBER = "ID,host,start {0}1,a,2025-10-03T04:00 {0}2,b,2025-10-10T04:00 {0}3,c,2025-10-20T04:00"
NOVEMBER = "ID,host,start {0}1,d,2025-11-03T04:00 {0}2,e,2025-11-10T04:00"


@pytest.mark.parametrize("prefix", ["", "row-"])
def test_a_file_whose_ids_were_ignored_never_takes_the_rows_that_have_them(store, send, failures, prefix):
    october, november = OCTOBER.format(prefix), NOVEMBER.format(prefix)
    send("failures", october)
    send("failures", november, *ADD)
    assert "Nothing changed" in send("failures", november).stdout
    berlin = "--timezone", "Europe/Berlin"
    assert "row numbers" not in send("failures", november, *berlin, status=1).stderr
    assert "Replaced 2 earlier events." in send("failures", november, *berlin, *CORRECT).stdout
    send("failures", f"{november} {prefix}3,c,2025-11-20T04:00", *berlin)
    assert "Nothing changed" in send("failures", october).stdout
    assert failures() == "a,10-03, b,10-10, c,10-20, c,11-20, d,11-03, e,11-10,"
    assert read_events(store)["start"].dt.hour().to_list() == [4, 4, 4, 3, 3, 3]


def test_a_file_that_another_source_gave_takes_no_rows_by_their_ids(send, failures):
    send("failures", OCTOBER.format(""))
    send("failures", NOVEMBER.format(""), "--source", "november")
    send("failures", NOVEMBER.format(""), *CORRECT)
    assert failures() == "a,10-03, b,10-10, c,10-20, d,11-03, e,11-10,"


@pytest.mark.parametrize("prefix", ["", "HW-"])
def test_tickets_that_all_move_by_some_hours_are_corrected_unasked(store, send, failures, prefix):
    october = OCTOBER.format(prefix)
    send("failures", f"{october} {prefix}4,x,2025-10-21T04:00 {prefix}5,y,2025-10-22T04:00")
    send("failures", f"{october.replace('T04', 'T12')} {prefix}4,y,2025-10-21T12:00 {prefix}5,x,2025-10-22T12:00")
    assert failures() == "a,10-03, b,10-10, c,10-20, x,10-22, y,10-21,"
    assert set(read_events(store)["start"].dt.hour()) == {12}


@pytest.mark.parametrize("others", ["", " row-2,b,2025-10-10T04:00 row-3,c,2025-10-20T04:00"])
def test_an_id_on_another_host_and_day_is_asked_about_however_few(send, failures, others):
    send("failures", OCTOBER.format("row-"))
    later = f"ID,host,start row-1,d,2025-11-03T04:00{others}"
    send("failures", later, status=1)
    send("failures", later, *ADD)
    assert "Nothing changed" in send("failures", later).stdout
    assert failures("ticket") == "a,10-03,,row-1 b,10-10,,row-2 c,10-20,,row-3 d,11-03,,"


@pytest.mark.parametrize(
    ("row", "flags", "said", "is_warned_of"),
    [
        ("T1,a,2025-01-02,Fixed", (), "Replaced 1 earlier event. To", True),
        ("T1,a,2025-01-02,Fixed", CORRECT, "Replaced 1 earlier event. To", False),
        ("T1,a,2025-01-02,Fixed", ("--replace",), "Replaced 1 earlier event. To", False),
        ("T1,a,2025-01-01,Duplicate", (), "new). Removed 1 earlier row. To", False),
    ],
)
def test_undoing_is_advised_only_for_what_the_user_did_not_ask_for(send, row, flags, said, is_warned_of):
    table, where = "id,host,start,resolution T2,b,2025-01-01,Fixed", ("--where", "resolution!=Duplicate")
    send("failures", f"{table} T1,a,2025-01-01,Fixed", *where)
    done = send("failures", f"{table} {row}", *where, *flags)
    assert said in done.stdout
    assert ("import.replaced" in codes(done)) == is_warned_of


XID = "{} {} kernel: NVRM: Xid (PCI:0000:3b:00): 79, x"
# A header, a row, how to read the stored times, and the command's own flags.
FILES = {
    "failures": ("host,start", "{1},{0}", lambda store: read_events(store)["start"]),
    "numbered failures": ("id,host,start", "{2},{1},{0}", lambda store: read_events(store)["start"]),
    "log": ("", XID, lambda store: read_events(store)["start"]),
    "slurm": (
        "NodeName|TimeStart|TimeEnd|State|Reason",
        "{1}|{0}|Unknown|DOWN|xid79",
        lambda store: read_events(store)["start"],
    ),
    "jobs": (
        "job,hosts,start,end,state",
        "{2},{1},{0},2025-08-01,NODE_FAIL",
        lambda store: read_attempts(store, EARLIEST, LATEST)["start"],
    ),
    "gpus": ("gpu,host,in_service_from", "S{2},{1},{0}", lambda store: read_inventory_records(store)["since"]),
    "health": ("host,time,score", "{1},{0},1", lambda store: read_site_scores(store)["time"]),
    "hosts": (FROM, "{1},{0}", lambda store: read_service_intervals(store)["in_service_from"]),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_has_grown_and_is_read_in_another_zone_is_not_counted_twice(hearank, store, stored, tmp_path, name):
    header, row, read = FILES[name]
    times = ["2025-01-01T10:00:00", "2025-07-01T11:00:00", "2025-07-02T12:00:00"]

    def send(rows, *flags, status=0):
        path = tmp_path / f"export-of-{rows}"
        path.write_text("\n".join([header, *map(row.format, times[:rows], "abc", "123")]).strip())
        own = ["--higher-is", "riskier"] if name == "health" else []
        return hearank("import", name.split()[-1], path, *own, *flags, status=status)

    send(2, "--timezone", "Europe/Berlin")
    before = stored()
    assert "--timezone" in send(3, status=1).stderr
    assert stored() == before
    send(3, *CORRECT)
    assert read(store).sort().dt.hour().to_list() == [10, 11, 12]
    hearank("import", "undo", 2)
    assert read(store).sort().dt.hour().to_list() == [9, 9]


def test_another_zone_corrects_only_the_rows_that_the_file_has(store, send):
    send("failures", "host,start a,2025-01-01T10:00 a,2025-01-01T11:00 a,2025-01-01T12:00")
    send("failures", "host,start a,2025-01-01T11:00", *TOKYO, *CORRECT)
    assert read_events(store)["start"].dt.hour().to_list() == [2, 10, 12]


def test_tickets_follow_their_ids_into_another_zone(store, send):
    for flags in ((), TOKYO):
        send("failures", "Key,host,start HW-1,a,2025-01-01T10:00 HW-2,b,2025-01-01T11:00", *flags)
    assert read_events(store)["start"].dt.hour().to_list() == [1, 2]


def test_another_date_order_or_year_is_noticed_as_another_zone_is(hearank, send, failures):
    send("failures", "host,start a,03/04/2025", "--date-order", "month-first")
    send("failures", "host,start a,03/04/2025", "--date-order", "day-first", status=1)
    for year, status in [(2024, 0), (2025, 1)]:
        hearank("import", "log", "-", "--year", year, stdin=XID.format("Feb  1 10:00:00", "b"), status=status)
    assert failures() == "a,03-04, b,02-01,"


def test_another_boot_time_is_noticed_and_moves_only_the_lines_that_it_dates(hearank, failures):
    def send(boot, *flags, status=0):
        log = f"[  100.123456] NVRM: Xid (PCI:0000:3b:00): 48, x\n{XID.format('2025-03-01T10:00:00', 'a')}"
        hearank("import", "log", "-", "--host", "a", "--boot-time", boot, *flags, stdin=log, status=status)

    send("2025-01-01")
    send("2025-01-05", status=1)
    send("2025-01-05", *CORRECT)
    send("2025-01-05", *TOKYO, status=1)
    assert failures() == "a,01-05, a,03-01,"


def test_rows_that_only_look_shifted_are_no_conflict(send, failures):
    send("failures", "host,start,category a,2025-01-01,fan")
    send("failures", "host,start,category a,2025-01-02,fan a,2025-01-01T01:00,fan")
    send("failures", "host,start,category a,2025-01-02,psu", *TOKYO, "--source", "other")
    assert len(failures().split()) == 4
    send("failures", "host,start b,2025-01-01T00:00Z")
    assert "Nothing changed" in send("failures", "host,start b,2025-01-01T00:00Z", *TOKYO).stdout


@pytest.mark.parametrize(
    ("tables", "corrected", "swapped"),
    [
        pytest.param([UNDATED, DATED], "a,06-01,,1", "a,,06-01,1 a,06-01,,1", id="no dates, then dates"),
        pytest.param([DATED, f"{FROM},rack a,2024-07-01,1"], "a,07-01,,1", "a,06-01,07-01,1 a,07-01,,1", id="one row"),
        pytest.param(
            [DATED, DATED.replace("a,2024-06-01,1", "a,2024-09-01,2")],
            "a,09-01,,2",
            "a,06-01,09-01,1 a,09-01,,2",
            id="the inventory again",
        ),
        pytest.param(
            [UNDATED, SWAP, DATED],
            "a,06-01,09-01,1 a,09-01,,1",
            "a,,06-01,1 a,06-01,09-01,1 a,09-01,,1",
            id="dates after a swap",
        ),
        pytest.param(
            [f"{SPAN},rack a,2024-06-01,2024-{month}-01,1 a,2024-{month}-01,,2" for month in ("10", "09")],
            "a,06-01,09-01,1 a,09-01,,2",
            "a,06-01,09-01,1 a,09-01,10-01,2 a,10-01,,2",
            id="a swap's date",
        ),
    ],
)
def test_a_start_that_may_be_a_swap_or_a_correction_is_asked_about(
    hearank, send, service_intervals, tables, corrected, swapped
):
    *earlier, last = tables
    for table in earlier:
        send("hosts", table)
    assert "--on-conflict" in send("hosts", last, status=1).stderr
    send("hosts", last, *CORRECT)
    assert service_intervals_of_a(service_intervals()) == corrected
    hearank("import", "undo", len(tables))
    send("hosts", last, *ADD)
    assert service_intervals_of_a(service_intervals()) == swapped


@pytest.mark.parametrize(("flags", "expected"), [((), "a,07-01,,1"), (ADD, "a,06-01,07-01,1 a,07-01,,1")])
def test_the_whole_truth_corrects_a_start_unless_it_is_told_of_a_swap(send, service_intervals, flags, expected):
    send("hosts", DATED)
    send("hosts", DATED.replace("a,2024-06", "a,2024-07"), "--replace", *flags)
    assert service_intervals_of_a(service_intervals()) == expected
