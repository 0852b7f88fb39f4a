"""Tickets and inventories as their systems export them, through the command line."""

import json
import shlex
from datetime import date, time

import openpyxl
import pytest

from hearank import Workspace
from tests.support.diagnostics import codes
from tests.support.needs import ROOT
from tests.test_docs import blocks

SITE = ["--config", ROOT / "configs/imports.toml"]
HOSTS = "host\ngpu-01\ngpu-02\ngpu-03\nRack 3 Node 7\nalpha\nbeta\n79\n"
TICKETS = (
    "Host,Created,Issue Type,Labels,Labels\n"
    "a,2025-01-01,Fault,gpu,rma\nb,2025-01-02,Fault,,\nc,2025-01-03,Request (new),rma,\n"
)
EXAMPLE_INCIDENTS = [
    ("r12-n01", "2025-04-14T14:05:00Z", "2025-04-15T07:30:00Z", "gpu_lost", [79]),
    ("r13-n02", "2025-04-17T06:20:00Z", "2025-04-22T09:00:00Z", "dbe", []),
    ("r13-n04", "2025-04-28T04:45:00Z", None, "power", []),
    ("r12-n03", "2025-05-06T09:12:44Z", "2025-05-06T13:40:02Z", "gsp", [119]),
    ("r13-n01", "2025-05-13T22:03:10Z", "2025-05-15T08:15:31Z", "nvlink", []),
    ("r12-n02", "2025-05-27T15:48:09Z", "2025-05-27T18:20:55Z", "Cable", []),
    ("r12-n04", "2025-05-27T15:48:09Z", "2025-05-27T18:20:55Z", "Cable", []),
    ("r13-n03", "2025-06-16T07:40:00Z", "2025-06-16T07:40:00Z", "Fan", []),
    ("r12-n04", "2025-06-19T21:15:00Z", "2025-06-23T00:00:00Z", "gpu_lost", []),
]


@pytest.fixture
def incidents(hearank):
    def listed(*fields, args=()):
        rows = json.loads(hearank("incidents", "--format", "json", *args).stdout)
        return [tuple(row[field] for field in fields) for row in rows]

    return listed


@pytest.fixture
def read(hearank):
    """Some fields of the rows that a dry run gives."""

    def run(text, *args, kind="failures", fields="host"):
        rows = json.loads(hearank("import", kind, "-", "--dry-run", "--format", "json", *args, stdin=text).stdout)
        return [tuple(row[name] for name in fields.split()) if " " in fields else row[fields] for row in rows]

    return run


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "site.toml").write_text(text)
        return ["--config", tmp_path / "site.toml"]

    return write


def test_the_manuals_four_exports_go_in_with_one_command_each(hearank, incidents, monkeypatch):
    monkeypatch.chdir(ROOT)
    hosts, _, tickets, *_ = blocks("docs/how-to/importing-files.md", "sh")
    for line in (hosts + tickets).replace("\\\n", "").splitlines():
        said = codes(hearank(*shlex.split(line)[1:]))
        assert "inventory.lacks-failed" not in said
        assert "import.unknown-hosts" not in said
    assert incidents("host", "start", "end", "category", "xids", args=SITE) == EXAMPLE_INCIDENTS


def test_mappings_give_the_same_history_and_can_be_repeated(hearank, incidents):
    hearank("import", "hosts", ROOT / "examples/netbox-devices.csv", "--mapping", "netbox", *SITE)
    for name in ("jira", "servicenow", "repair-log"):
        command = ["import", "failures", ROOT / f"examples/{name}.csv", "--mapping", name, *SITE]
        hearank(*command)
    assert "Nothing changed" in hearank(*command).stdout
    assert incidents("host", "start", "end", "category", "xids", args=SITE) == EXAMPLE_INCIDENTS


def test_a_workspace_takes_mappings_and_options(tmp_path):
    fleet = Workspace(tmp_path / "store", SITE[1])
    assert fleet.import_hosts(ROOT / "examples/netbox-devices.csv", where=["Role=GPU Server"]).spells == 8
    fleet.import_failures(ROOT / "examples/jira.csv", mapping="jira", where=["Priority=High"])
    assert [(host, start.hour) for host, start in fleet.incidents()["host", "start"].rows()] == [
        ("r12-n01", 14),
        ("r13-n02", 6),
    ]


def test_a_typed_flag_beats_the_mapping(read, config):
    site = config("[imports.a]\ntimezone = '+02:00'\nwhere = ['n=1']\ncolumns = {host = 'x', start = 't'}")
    text, mapped = "x,y,t,n\na,b,2025-01-01 12:00,1\nc,d,2025-01-01 12:00,2", [*site, "--mapping", "a"]
    assert read(text, *mapped, fields="host start") == [("a", "2025-01-01T10:00:00Z")]
    flags = ["--timezone", "UTC", "--where", "n=2", "--column", "host=y"]
    assert read(text, *mapped, *flags, fields="host start") == [("d", "2025-01-01T12:00:00Z")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[imports.jira2]", "no [imports.jira]. Did you mean 'jira2'?"),
        ("[imports.jira]\nwher = []", "Did you mean 'where'?"),
        ("[imports.jira]\nalias_from = ['ip']", "imports.jira.alias_from is for another kind of table"),
        ("[incidents.ticket_rules]\npower = '('", "incidents.ticket_rules.power: '(' is not a regular expression"),
    ],
)
def test_a_mistaken_mapping(hearank, config, text, message):
    assert message in hearank("import", "failures", "-", "--mapping", "jira", *config(text), status=1).stderr


@pytest.mark.parametrize(
    ("conditions", "hosts"),
    [
        (["issue type = fault"], "ab"),
        (["Issue Type=Request (new)"], "c"),
        (["Issue Type!=Fault"], "c"),
        (["Issue Type~^req"], "c"),
        (["Issue Type!~^req", "Host!=a"], "b"),
        (["Labels=rma"], "ac"),
        (["Labels!=gpu"], "bc"),
        (["Labels="], "b"),
        (["Labels!="], "ac"),
    ],
)
def test_where(read, conditions, hosts):
    assert read(TICKETS, *(f"--where={condition}" for condition in conditions)) == list(hosts)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--where", "Issue Type=Bug"], "The values of 'Issue Type' are: 'Fault' (2), 'Request (new)' (1)."),
        (["--where", "Isue Type=Bug"], "Did you mean 'Issue Type'?"),
        (["--where", "Fault"], "is not COLUMN=VALUE"),
        (["--where", "Host~("], "is not a regular expression"),
        (["--host-from", "Host"], "needs headings in braces"),
        (["--host-from", "{rack}"], "has no column 'rack'"),
        (["--host-from", "{Host}", "--column", "host=Host"], "Give one of them"),
        (["--host-pattern", "gpu"], "--text-from"),
        (["--host-pattern", "(", "--text-from", "Labels"], "is not a regular expression"),
    ],
)
def test_a_mistaken_option(hearank, flags, message):
    assert message in hearank("import", "failures", "-", *flags, stdin=TICKETS, status=1).stderr


def test_rows_that_are_left_out_need_not_be_sound(read):
    text = "Name,Role,gpus\ngpu-01,Server,8\n,Panel,none at all\n"
    assert read(text, "--where", "Role=Server", kind="hosts") == ["gpu-01"]


def test_a_host_from_several_columns(read):
    text = "Our racks\nrack,node,time\nr12,03,2025-01-01\nr13,03,2025-01-02\nr13,,2025-01-03\n"
    template = ["--host-from", "{rack}-{node}"]
    assert read(text, *template) == ["r12-03", "r13-03"]
    assert read(text, *template, kind="hosts", fields="host meta.rack meta.node")[0] == ("r12-03", "r12", "03")


@pytest.mark.parametrize("kind", ["hosts", "failures"])
def test_a_row_with_no_host_is_skipped_and_counted(hearank, kind):
    result = hearank("import", kind, "-", stdin="host,start\na,2025-01-01\n,soon\nn/a,2025-01-03\n")
    assert "Warning: standard input: skipped 2 rows with no host (row 3, 4)." in result.stderr
    assert "(1 new)" in result.stdout
    assert "no row names a host" in hearank("import", kind, "-", stdin="host,start\n,2025-01-01", status=1).stderr


def test_a_cell_that_names_several_hosts_is_a_failure_on_each(hearank, incidents):
    hearank("import", "failures", "-", stdin='id,host,start\nT-1,"a1, a2",2025-01-01\n')
    assert incidents("host") == [("a1",), ("a2",)]


@pytest.mark.parametrize("listed", [False, True])
def test_the_ways_to_name_several_hosts(hearank, read, listed):
    cells = {
        "gpu-01;gpu-02; gpu-01": ["gpu-01", "gpu-02"],
        "gpu-01\ngpu-02": ["gpu-01", "gpu-02"],
        "gpu-01 gpu-09": ["gpu-01", "gpu-09"],
        "gpu-01, gpu-02 and gpu-03": ["gpu-01", "gpu-02", "gpu-03"],
        "gpu-[01-02, 07],login1": ["gpu-01", "gpu-02", "gpu-07", "login1"],
        "10.0.0.1 10.0.0.2": ["10.0.0.1", "10.0.0.2"],
        "Rack 3 Node 7": ["Rack 3 Node 7"],
        "east/n1": ["east/n1"],
        "alpha beta": ["alpha", "beta"] if listed else ["alpha beta"],
        "gpu-01 (Xid 79)": ["gpu-01"] if listed else ["gpu-01 (Xid 79)"],
    }
    if listed:
        hearank("import", "hosts", "-", stdin=HOSTS)
    text = "host,start,gpu\n" + "".join(f'"{cell}",2025-01-01,{at}\n' for at, cell in enumerate(cells))
    expected = [(host, str(at)) for at, hosts in enumerate(cells.values()) for host in hosts]
    assert read(text, fields="host gpu") == expected


def test_a_broken_host_list_names_its_row(hearank):
    refused = hearank("import", "failures", "-", stdin="host,start\ngpu[04-01],2025-01-01", status=1)
    assert "row 2, column 'host': 'gpu[04-01]' cannot be read as hosts" in refused.stderr


def test_jiras_repeated_headings(read):
    text = "Created,Custom field (Host),Custom field (Host),Components,Components\n2025-01-01,a,b,,Fan\n"
    assert read(text, "--column", "category=Components", fields="host category") == [("a", "Fan"), ("b", "Fan")]


def test_hosts_and_xids_in_a_summary(hearank, read):
    summaries = ["[GPU-01] Xid 79.", "gpu-011 is not ours", "XID: 45 after Xid=48 on gpu-[02-03]", "Xid 13 on alpha."]
    text = "Summary,Created\n" + "".join(f"{summary},2025-01-01\n" for summary in summaries)
    assert "import the hosts first" in hearank("import", "failures", "-", stdin=text, status=1).stderr
    assert read(text, "--host-pattern", r"\b(gpu-\d+)\b") == ["GPU-01", "gpu-011"]
    hearank("import", "hosts", "-", stdin=HOSTS)
    assert read(text, fields="host xid verdict") == [
        ("gpu-01", 79, "failure"),
        ("gpu-02", 45, "application"),
        ("gpu-02", 48, "failure"),
        ("gpu-03", 45, "application"),
        ("gpu-03", 48, "failure"),
        ("alpha", 13, "application"),
    ]


def test_text_without_blanks_and_a_title_that_is_the_host(hearank, read):
    hearank("import", "hosts", "-", stdin=HOSTS)
    assert read("Title,Created\n节点gpu-01出现Xid 79错误,2025-01-01", fields="host xid") == [("gpu-01", 79)]
    assert read("Title,Created\nnew-1,2025-01-01", "--column", "host=Title", fields="host detail") == [("new-1", None)]


def test_a_rows_own_cells_beat_its_text(hearank, read):
    hearank("import", "hosts", "-", stdin=HOSTS)
    text = "host,start,xid,Notes\ngpu-01,2025-01-01,48,Xid 79 as on gpu-02\n,2025-01-02,,Xid 79 on gpu-03\n"
    assert read(text, "--text-from", "Notes", fields="host xid") == [("gpu-01", 48), ("gpu-03", 79)]


def test_categories_from_wording(read):
    categories = {
        "GPU 4 is missing": "gpu_lost",
        "Fell off the bus": "gpu_lost",
        "Uncorrectable ECC error on GPU 2": "dbe",
        "Uncorrectable ECC error in DIMM 3": "other",
        "Correctable ECC errors on GPU 2": None,
        "GSP timeout": "gsp",
        "Xid 31 and then Xid 119": "gsp",
        "Xid 999": "other",
        "Row remapping failed": "row_remap",
    }
    text = "host,start,detail\n" + "".join(f"a,2025-01-01,{detail}\n" for detail in categories)
    assert dict(read(text, fields="detail category")) == categories


def test_a_sites_rules_apply_to_tickets_that_are_already_stored(hearank, incidents):
    rows = "a,2025-01-01,Hardware,PSU 2\nb,2025-01-02,,NVLink: false alarm\nc,2025-01-03,Fan,Near the NVLink bridge\n"
    hearank("import", "failures", "-", stdin="host,start,category,detail\n" + rows)
    assert incidents("category") == [("Hardware",), ("nvlink",), ("Fan",)]
    assert incidents("host", "category", args=SITE) == [("a", "power"), ("c", "Fan")]


def test_text_beside_a_column_of_hosts_changes_no_row_unasked(hearank, read):
    text = "Node,Name,cmdb_ci,Created,Summary\na,b,c,2025-01-01,Xid 13 on d\n"
    assert read(text, fields="host xid detail") == [("a", None, None)]
    assert read(text, "--column", "detail=Summary", fields="host xid verdict") == [("a", None, "application")]
    assert "--text-from 'Summary'" in hearank("import", "failures", "-", stdin=text).stderr


@pytest.mark.parametrize(("heading", "hour"), [("Start (UTC)", 12), ("start_utc", 12), ("Opened [UTC-3]", 15)])
def test_a_zone_in_a_heading_beats_the_flag(read, heading, hour):
    text = f"host,{heading},End\na,2025-01-01 12:00,2025-01-02 12:00"
    times = read(text, "--timezone", "Europe/Berlin", fields="start end")
    assert times == [(f"2025-01-01T{hour}:00:00Z", "2025-01-02T11:00:00Z")]


def test_a_close_with_only_the_date_of_the_opening(hearank, read):
    text = "host,start,end\na,2025-01-14 23:30,2025-01-14\nb,2025-01-14 23:30,2025-01-16\n"
    assert read(text, "--timezone", "America/Chicago", fields="end") == ["2025-01-15T05:30:00Z", "2025-01-16T06:00:00Z"]
    for end in ("2025-01-13", "2025-01-14 09:00"):
        refused = hearank("import", "failures", "-", stdin=f"host,start,end\na,2025-01-14 16:00,{end}", status=1)
        assert "before the failure's start" in refused.stderr


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_header_that_is_a_remark(read, separator):
    text = "# The host and start of each\n# n node_name start\n0,a,1767600600\n1,b,1768251600\n"
    assert read(text.replace(",", separator)) == ["a", "b"]


def test_a_dry_run_reports_and_makes_no_store(hearank, tmp_path):
    result = hearank("import", "failures", ROOT / "examples/jira.csv", "--mapping", "jira", "--dry-run", *SITE)
    for told in ("left out 2 of 6 rows", "skipped 1 row", "Read 3 rows", "start from 'Created'"):
        assert told in result.stderr
    assert "r12-n01   2025-04-14 14:05" in result.stdout
    assert "gpu-01" in hearank("import", "hosts", "-", "--dry-run", stdin=HOSTS).stdout
    assert not (tmp_path / "store").exists()


def test_a_heading_that_looks_like_a_pattern_is_just_a_heading(read):
    assert read("host,start,^x$\na,2025-01-01,1\nb,2025-01-01,2", "--where", "^x$=2") == ["b"]


def test_a_mapping_can_declare_its_export_the_whole_truth(hearank, incidents, config):
    mapped = ["--mapping", "jira", *config("[imports.jira]\nsource = 'jira'\nreplace = true")]
    for hosts in ("a1 a2", "a2"):
        hearank("import", "failures", "-", *mapped, stdin=f"host,start\n{hosts},2025-01-01")
    assert incidents("host") == [("a2",)]


def test_a_date_and_a_time_in_columns_of_their_own(read):
    text = "Node,Date,Time,End date,End time\na,14.01.2025,4:05 PM,15.01.2025,09:00\nb,2025-01-16T00:00:00,7:30,,\n"
    assert read(text, fields="start end") == [
        ("2025-01-14T16:05:00Z", "2025-01-15T09:00:00Z"),
        ("2025-01-16T07:30:00Z", None),
    ]


def test_a_workbooks_slot_keeps_the_zeros_that_it_shows(hearank, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Rack", "Slot", "Date", "Time"], ["R1", 1, date(2025, 1, 14), time(16, 5)]):
        book.active.append(row)
    book.active["B2"].number_format = "00"
    book.save(path := tmp_path / "log.xlsx")
    shown = hearank("import", "failures", path, "--host-from", "{Rack}-{Slot}", "--dry-run").stdout
    assert "R1-01   2025-01-14 16:05" in shown


@pytest.mark.parametrize(
    ("words", "xids"),
    [("Xid 63/64", [63, 64]), ("Xids 13, 48 and 79", [13, 48, 79]), ("Xid 13, 2 times", [13]), ("no Xids", [None])],
)
def test_several_xids_in_one_mention(read, words, xids):
    assert read(f'host,start,Summary\na,2025-01-01,"{words}"\n', "--text-from", "Summary", fields="xid") == xids


@pytest.mark.parametrize("cell", ["gpu01,02", "gpu01|gpu02"])
def test_short_ways_to_name_two_hosts(read, cell):
    assert read(f'host,start\n"{cell}",2025-01-01\n') == ["gpu01", "gpu02"]


def test_a_closed_ticket_with_no_end_keeps_no_host_down(hearank, read):
    text = "Host,Created,Resolved,Status\na,2025-01-01,,Closed\nb,2025-01-02,,Open\nc,2025-01-03,2025-01-04,Done\n"
    assert "1 row whose 'Status' says closed (row 2)" in hearank("import", "failures", "-", stdin=text).stderr
    assert read(text, fields="host open") == [("a", False), ("b", True), ("c", False)]
