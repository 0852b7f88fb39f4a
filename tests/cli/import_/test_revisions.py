"""Correcting what was imported, through the command line."""

import json
import sqlite3
from contextlib import closing

import pytest

from hearank import Workspace
from hearank.core import HOUR, now
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.sources.tables.fleet import read_hosts
from hearank.store.attempts import read_killed
from hearank.store.evidence import add_import
from hearank.store.integrity import find_damage
from hearank.store.site_scores import add_site_scores, read_site_scores
from tests.support.diagnostics import codes
from tests.support.importing import DATED, FROM, SPAN, SWAP, UNDATED, UNTIL, lines, service_intervals_of_a


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        pytest.param("T1,a,2025-01-01,,fan", "T1,b,2025-01-02,2025-01-03,psu", "b,01-02,01-03,psu", id="all changed"),
        pytest.param("T1,a,2025-01-01,,x T1,b,2025-01-01,,x", "T1,b,2025-01-01,,x", "b,01-01,,x", id="a host less"),
        pytest.param("T1,a,2025-01-01,,x", "T2,a,2025-01-01,2025-01-02,x", "a,01-01,,x a,01-01,01-02,x", id="two ids"),
        pytest.param(
            ",a,2025-01-01,,fan", ",A.example.com,2025-01-01,2025-01-02,psu", "A.example.com,01-01,01-02,psu", id="name"
        ),
        pytest.param(",a,2025-01-01,2025-01-02,fan", ",a,2025-01-01,2025-01-03,psu", "a,01-01,01-03,psu", id="no id"),
        pytest.param("T1,a,2025-01-01,2025-01-02,x", ",a,2025-01-01,2025-01-02,y", "a,01-01,01-02,y", id="id lost"),
        pytest.param(
            ",a,2025-01-01,2025-01-02,fan ,a,2025-01-01,2025-01-02,psu",
            ",a,2025-01-01,2025-01-03,fan",
            "a,01-01,01-03,fan a,01-01,01-02,psu",
            id="one of two at an instant",
        ),
        pytest.param(
            ",a,2025-01-01,2025-01-02,fan ,a,2025-01-01,2025-01-02,psu",
            ",a,2025-01-01,2025-01-02,fan ,a,2025-01-01,2025-01-02,pump",
            "a,01-01,01-02,fan a,01-01,01-02,pump",
            id="both of two at an instant",
        ),
    ],
)
def test_a_correction_wins_until_it_is_undone(hearank, send, failures, first, second, expected):
    send("failures", f"Key,host,start,end,category {first}")
    before = failures("category")
    send("failures", f"Key,host,start,end,category {second}")
    assert sorted(failures("category").split()) == sorted(expected.split())
    hearank("import", "undo", 2)
    assert failures("category") == before


def test_the_right_file_after_a_wrong_one_brings_hosts_back_into_the_list(hearank, send):
    send("hosts", "host a b c")
    send("failures", "host,start,end a,2025-01-01, b,2025-01-02, c,2025-01-03,2025-01-04")
    send("failures", "host,start,end a,2025-01-01,2025-01-02 c,2025-01-05,2025-01-06", "--replace")
    hearank("train", "--ranker", "count", "--as-of", "2025-01-08")
    hearank("rank", "--as-of", "2025-01-08")
    listed = json.loads(hearank("top", "--percent", 100, "--as-of", "2025-01-08", "--format", "json").stdout)
    assert {row["host"] for row in listed["hosts"]} == {"a", "b", "c"}


def test_the_last_row_of_a_tickets_history_wins_for_each_host(send, failures):
    done = send("failures", "id,host,start,end 7,a,2025-01-01, 7,b,2025-01-01, 7,a,2025-01-02,2025-01-03")
    assert "skipped 1 row that a later row with the same id" in done.stderr
    assert failures() == "a,01-02,01-03 b,01-01,"


@pytest.mark.parametrize("flags", [[], ["--source", "jira"]])
def test_a_file_whose_ids_were_not_read_at_first_does_not_double(send, failures, flags):
    rows = "T1,a,2025-01-01, T2,b,2025-01-02,2025-01-03"
    send("failures", f"unread,host,start,end {rows}")
    assert "import.replaced" not in codes(send("failures", f"id,host,start,end {rows}", *flags))
    assert failures("ticket") == "a,01-01,,T1 b,01-02,01-03,T2"
    send("failures", "id,host,start,end T1,c,2025-01-02,", *flags)
    assert failures() == "b,01-02,01-03 c,01-02,"


def test_a_corrected_start_without_an_id_is_pointed_out_and_replace_settles_it(hearank, send, failures):
    send("failures", "host,start,end a,2025-01-01,")
    send("failures", "host,start,end z,2025-01-01,", "--source", "lab")
    corrected = "host,start,end a,2025-01-02,2025-01-03"
    warned = send("failures", corrected)
    assert "import.open-rows-absent" in codes(warned)
    assert "1 host (a)" in warned.stderr
    assert "Removed 1 earlier row." in send("failures", corrected, "--replace").stdout
    assert "Nothing changed" in send("failures", corrected, "--replace").stdout
    assert failures() == "a,01-02,01-03 z,01-01,"
    hearank("import", "undo", 4)
    assert failures() == "a,01-01, a,01-02,01-03 z,01-01,"


def test_replace_keeps_what_starts_outside_its_span_or_has_another_source_too(send, failures):
    send("failures", "host,start a,2025-01-31 b,2025-02-01 c,2025-02-20 d,2025-03-01 e,2025-02-10")
    send("failures", "host,start e,2025-02-10", "--source", "lab")
    send("failures", "host,start", "--replace", "--covers-from", "2025-02-01", "--covers-until", "2025-03-01")
    assert failures() == "a,01-31, d,03-01, e,02-10,"
    send("failures", "host,start f,2025-02-25", "--replace", "--covers-from", "2025-02-15")
    assert failures() == "a,01-31, e,02-10, f,02-25,"


def test_a_replaced_file_no_longer_vouches_for_its_span(store, send):
    send("failures", "host,start a,2024-06-01", "--covers-from", "2024-01-01", "--covers-until", "2025-01-01")
    send("failures", "host,start a,2025-06-01", "--replace")
    assert load_history(store, Settings()).observed.is_empty()


@pytest.mark.parametrize(("kind", "header"), [("failures", "host,start"), ("hosts", "host")])
def test_an_empty_file_replaces_nothing(send, kind, header):
    assert "no rows" in send(kind, header, "--replace", status=1).stderr


def test_slurm_exports_replace_only_slurm_exports(send, failures):
    header = "NodeName|TimeStart|TimeEnd|State|User|Reason"
    send("failures", "host,start t,2025-01-01", "--source", "ops")
    send("slurm", f"{header} a|2025-01-01T00:00:00|Unknown|DOWN|root(0)|xid79", "--source", "ops")
    send("slurm", f"{header} b|2025-01-02T00:00:00|Unknown|DOWN|root(0)|xid79", "--source", "OPS", "--replace")
    assert failures() == "b,01-02, t,01-01,"


def test_two_logs_may_each_hold_an_xid_of_one_second(hearank, failures):
    for code in (48, 79):
        hearank("import", "log", "-", stdin=f"2025-01-01T00:00:00Z a kernel: NVRM: Xid (PCI:0000:3b:00): {code}, x")
    assert failures() == "a,01-01, a,01-01,"


@pytest.mark.parametrize(
    ("kind", "one", "other", "flags"),
    [
        ("failures", "host,start,end a,2025-01-01,", "host,start,end a,2025-01-01,2025-01-02", []),
        ("failures", "id,host,start T1,a,2025-01-01", "id,host,start T1,b,2025-01-02", []),
        ("failures", "host,start a,2025-01-01", "host,start b,2025-01-02", ["--replace"]),
        (
            "hosts",
            "host,in_service_from,rack a,2024-05-01,1",
            "host,in_service_from,rack a,2024-06-01,1",
            ["--on-conflict", "correct"],
        ),
        ("hosts", "host a b", "host a", ["--replace"]),
    ],
)
def test_the_first_file_again_has_the_last_word(hearank, send, failures, service_intervals, kind, one, other, flags):
    def after(table):
        assert "Nothing changed" not in send(kind, table, *flags).stdout
        return failures(), service_intervals()

    first, second = after(one), after(other)
    assert after(one) == first != second
    assert "Nothing changed: import 3" in send(kind, one, *flags).stdout
    hearank("import", "undo", 3)
    assert (failures(), service_intervals()) == second


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        pytest.param([DATED, "host,rack a,2 b,1 c,1"], "a,06-01,,2", id="dates, then none"),
        pytest.param([DATED, "host,zone a,x"], "a,06-01,,1,x", id="a further column"),
        pytest.param([DATED, f"{FROM} a,2024-05-01"], "a,05-01,,1", id="an earlier start"),
        pytest.param([DATED, f"{UNTIL} a,2024-12-01"], "a,06-01,12-01,1", id="a removal"),
        pytest.param([UNDATED, f"{UNTIL} A,2024-12-01", "host,rack a,2"], "a,,12-01,2", id="a fix after a removal"),
        pytest.param([DATED, f"{UNTIL} a,2024-12-01", f"{UNTIL} a,"], "a,06-01,,1", id="a removal taken back"),
        pytest.param([DATED, SWAP], "a,06-01,09-01,1 a,09-01,,1", id="a swap"),
        pytest.param([UNDATED, f"{FROM} A.example.com,2024-09-01"], "a,,09-01,1 a,09-01,,1", id="a swap, respelt"),
    ],
)
def test_a_hosts_table_imported_again_is_applied(send, service_intervals, tables, expected):
    for table in tables:
        send("hosts", table)
    assert service_intervals_of_a(service_intervals()) == expected


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        pytest.param([DATED, f"{SPAN},rack a,2024-09-01,,"], "a,06-01,09-01,1 a,09-01,,1", id="a swap with blanks"),
        pytest.param([f"{DATED} a,2024-09-01,"], "a,06-01,09-01,1 a,09-01,,1", id="a swap in the same table"),
        pytest.param(
            [DATED, f"{FROM},rack a,2024-09-01,2"],
            "a,06-01,09-01,1 a,09-01,,2",
            id="a swap with other values",
        ),
        pytest.param([DATED, f"{FROM},lot a,2024-09-01,x"], "a,06-01,09-01,,1 a,09-01,,x,1", id="nothing flows back"),
        pytest.param([DATED, SWAP, "host,rack a,2"], "a,06-01,09-01,1 a,09-01,,2", id="a fix of the current spell"),
        pytest.param(
            [DATED, SWAP, DATED.replace("01,1", "01,2")], "a,06-01,09-01,2 a,09-01,,2", id="a fix of the first spell"
        ),
        pytest.param([DATED, SWAP, f"{UNTIL} a,2024-12-01"], "a,06-01,09-01,1 a,09-01,12-01,1", id="swap, removal"),
        pytest.param([DATED, f"{UNTIL} a,2024-12-01", SWAP], "a,06-01,09-01,1 a,09-01,12-01,1", id="removal, swap"),
        pytest.param([DATED, f"{UNTIL} a,2024-08-01", SWAP], "a,06-01,08-01,1 a,09-01,,1", id="a return"),
        pytest.param(
            [f"{SPAN} a,2024-06-01, a,2024-08-01,2024-09-01 a,2024-10-01,"],
            "a,06-01,08-01 a,08-01,09-01 a,10-01,",
            id="one open spell at most",
        ),
        pytest.param(
            [DATED, SWAP, f"{FROM} a,2024-08-01"], "a,06-01,08-01,1 a,08-01,09-01,1 a,09-01,,1", id="a forgotten swap"
        ),
    ],
)
def test_a_later_hosts_table_reaches_the_service_interval_that_it_means(
    store, tmp_path, service_intervals, tables, expected
):
    for table in tables:
        (tmp_path / "hosts.csv").write_text(lines(table))
        add_import(store, "hosts", service_intervals=read_hosts(tmp_path / "hosts.csv"))
    assert service_intervals_of_a(service_intervals()) == expected


def test_a_start_after_the_last_import_is_a_swap_even_in_the_whole_table(store, send):
    send("hosts", DATED, "--replace")
    send("hosts", DATED.replace("a,2024-06-01", f"a,{now().year + 1}-01-01"), "--replace")
    assert load_history(store, Settings()).service_intervals["host"].to_list() == ["a", "a", "b", "c"]


def test_the_whole_truth_denies_a_swap_that_it_lacks(send, service_intervals):
    for table in (DATED, SWAP):
        send("hosts", table)
    send("hosts", DATED, "--replace")
    assert service_intervals() == "a,06-01,,1 b,06-01,,1 c,06-01,,1"


def test_a_host_that_the_whole_truth_lacks_leaves_service_and_keeps_its_past(hearank, store, send):
    def serving(as_of):
        return load_history(store, Settings(), as_of).serving["host"].to_list()

    send("hosts", DATED)
    send("hosts", f"{FROM} c, z,2024-06-01", "--source", "lab")
    before = now() - HOUR
    done = send("hosts", "host a", "--replace")
    assert "1 host left service." in done.stdout
    assert "import.hosts-removed" in codes(done)
    assert (serving(before), serving(now())) == (["a", "b", "c", "z"], ["a", "c", "z"])
    hearank("import", "undo", 3)
    assert serving(now()) == ["a", "b", "c", "z"]


def test_a_workspace_replaces_too(store, tmp_path, failures):
    workspace, path = Workspace(store.path), tmp_path / "table.csv"
    for host in "ab":
        path.write_text(lines(f"host,start {host},2025-01-01"))
        hosts = workspace.import_hosts(path, source="cmdb", replace=True)
        events = workspace.import_failures(path, source="jira", replace=True)
    assert (hosts.removed_hosts, events.replaced_events, failures()) == (1, 1, "b,01-01,")


def test_health_scores_are_undone_down_to_those_in_the_monthly_files(hearank, store, send):
    def scores():
        return read_site_scores(store)["score"].to_list()

    def score(rows):
        return send("health", f"host,time,score {rows}", "--higher-is", "riskier").stdout

    assert "import undo 1" in score("a,2025-01-01,1")
    add_site_scores(store, read_site_scores(store))
    hearank("import", "undo", 1)
    score("a,2025-01-01,2 b,2025-01-01,2")
    score("a,2025-01-01,3")
    assert "undo" not in score("a,2025-01-01,3")
    listed = json.loads(hearank("import", "list", "--format", "json").stdout)
    assert [(row["id"], row["source"], row["scores"]) for row in listed] == [(2, "health", 2), (3, "health", 1)]
    assert scores() == [3, 2]
    assert "(1 new)" in score("a,2025-01-01,2 b,2025-01-01,2")
    for number, left in [(4, [3, 2]), (3, [2, 2]), (2, [1])]:
        hearank("import", "undo", number)
        assert scores() == left


def test_damaged_imported_scores_are_named_and_cost_no_history(store, send):
    send("health", "host,time,score a,2025-01-01,1", "--higher-is", "riskier")
    with closing(sqlite3.connect(store.path / "hearank.db")) as database, database:
        database.execute("UPDATE given SET parquet = zeroblob(100)")
    assert "import undo 1" in find_damage(store)[0]
    assert read_site_scores(store)["score"].to_list() == [1]


HEADER, NO_DUPLICATES = "Key,host,start,end,resolution", ("--where", "resolution!=Duplicate")


@pytest.mark.parametrize("ids", [("HW-1", "HW-2"), ("1", "2"), ("", "")])
@pytest.mark.parametrize("others", ["", "{},b,2025-01-02,,"])
def test_a_ticket_that_has_become_a_duplicate_goes(hearank, store, send, failures, ids, others):
    send("failures", f"{HEADER} {ids[0]},a,2025-01-01,, {ids[1]},b,2025-01-02,,", *NO_DUPLICATES)
    newer = f"{HEADER} {ids[0]},a,2025-01-01,2025-01-05,Duplicate ,,junk,,Duplicate {others.format(ids[1])}"
    assert json.loads(send("failures", newer, *NO_DUPLICATES, "--format", "json").stdout)["removed"] == 1
    assert failures() == "b,01-02,"
    assert load_history(store, Settings()).failures["host"].to_list() == ["b"]
    assert "Nothing changed" in send("failures", newer, *NO_DUPLICATES).stdout
    hearank("import", "undo", 2)
    assert failures() == "a,01-01, b,01-02,"


def test_other_conditions_and_other_sources_take_nothing_back(send, failures):
    export = f"{HEADER} T1,a,2025-01-01,,Fixed T2,b,2025-01-02,,Wontfix"
    send("failures", export, "--where", "resolution=Fixed")
    assert "import.open-rows-absent" in codes(send("failures", export, "--where", "resolution=Wontfix"))
    send(
        "failures", f"{HEADER} T1,a,2025-01-01,, T3,c,2025-01-03,,Fixed", "--where", "resolution=Fixed", "--source", "x"
    )
    assert failures() == "a,01-01, b,01-02, c,01-03,"


def test_a_row_number_that_is_left_out_takes_no_other_files_row(send, failures):
    send("failures", f"{HEADER} 1,a,2025-10-01,,", *NO_DUPLICATES)
    send("failures", f"{HEADER} 1,b,2025-11-01,,Duplicate 2,c,2025-11-02,,", *NO_DUPLICATES)
    assert failures() == "a,10-01, c,11-02,"


@pytest.mark.parametrize("flags", [[], ["--replace", "--covers-from", "2024-01-01", "--covers-until", "2026-01-01"]])
def test_conditions_that_only_leave_no_row_are_an_error(send, stored, flags):
    send("failures", f"{HEADER} T1,a,2025-01-01,,")
    before = stored()
    refused = send("failures", f"{HEADER} T1,a,2025-01-01,,Fixed", "--where", "resolution=Fxed", *flags, status=1)
    assert ("'Fixed' (1)" in refused.stderr, stored()) == (True, before)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (f"{UNTIL} z,2025-03-01", ["import.unknown-hosts-removed"]),
        (f"{FROM} a,2025-03-01 b,2025-03-01", ["import.start-after-failures"]),
        (f"{UNTIL} a,2025-03-01", []),
    ],
)
def test_likely_slips_in_a_hosts_table_are_pointed_out(send, table, expected):
    send("hosts", f"{FROM} a,2025-01-01 b,2025-01-01")
    send("failures", "host,start a,2025-02-01")
    assert [code for code in codes(send("hosts", table, "--on-conflict", "correct")) if "import." in code] == expected


def test_a_host_with_a_domain_stays_apart_from_its_namesake_in_another(send, service_intervals):
    for table in ("host,rack a,1", "host,rack a.east.example.com,2", "host,rack a.west.example.com,3", "host,rack a,4"):
        send("hosts", table)
    assert service_intervals() == "a,,,4 a.west.example.com,,,3"


def test_jobs_and_scores_may_be_the_whole_truth_too(store, send):
    for host in "ab":
        send("jobs", f"job,hosts,start,end,state {host},{host},2025-01-01,2025-01-02,NODE_FAIL", "--replace")
        send("health", f"host,time,score {host},2025-01-01,1", "--higher-is", "riskier", "--replace")
    assert read_killed(store)["hosts"].to_list() == read_site_scores(store)["host"].to_list() == ["b"]


def test_the_list_of_imports_has_only_the_columns_in_use(hearank, send):
    send("hosts", UNDATED)
    send("failures", "host,start a,2025-01-01")
    header, *_, hosts, failures = hearank("import", "list").stdout.splitlines()
    assert header.split() == ["id", "imported", "origin", "rows", "source"]
    assert [line.split()[-2:] for line in (hosts, failures)] == [["3", "hosts"], ["1", "failures"]]
    for number in (1, 2):
        hearank("import", "undo", number)
    assert "Nothing has been imported" in hearank("import", "list").stdout
