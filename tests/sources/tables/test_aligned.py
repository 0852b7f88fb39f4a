"""Tables as terminals, databases and wikis print them."""

import pytest

from hearank.core import InputError
from hearank.sources.inputs import InMemory
from hearank.sources.slurm.jobs import read_jobs
from hearank.sources.tables import Layout, read_table
from hearank.sources.tables.fleet import FAILURES, read_failures, read_hosts

ROWS = [("n1", "2025-01-03 04:05", None, "fan, then PSU"), ("n-002", "2025-02-20 10:00", "79", "off the bus")]
COLUMN = """\
host   start             xid  detail
n1     2025-01-03 04:05       fan, then PSU
n-002  2025-02-20 10:00  79   off the bus
"""
PRINTED = {
    "column -t": COLUMN,
    "indented, under a title": "Failures of the host fleet\n\n" + "".join(f"    {x}\n" for x in COLUMN.splitlines()),
    "pasted": f"Welcome to login1\nThis server is watched.\nme@login1:~$ column -ts, f.csv\n{COLUMN}me@login1:~$ ",
    "coloured": COLUMN.replace("host", "\x1b[1mhost").replace("detail", "detail\x1b[0m"),
    "relayed": "".join(f"login1: {line}\n" for line in COLUMN.splitlines()),
    "on the right": """\
 host            start xid        detail
   n1 2025-01-03 04:05     fan, then PSU
n-002 2025-02-20 10:00  79   off the bus
""",
    "headings of two words": """\
HOST NAME   START TIME         XID      DETAIL
n1          2025-01-03 04:05   n/a      fan, then PSU
n-002       2025-02-20 10:00   79       off the bus
""",
    "dashes": """\
      Host            Start   Xid           Detail
---------- ---------------- ----- ----------------
        n1 2025-01-03 04:05          fan, then PSU
     n-002 2025-02-20 10:00    79      off the bus
""",
    "one rule": COLUMN.replace("detail\n", "detail\n" + "─" * 43 + "\n"),
    "ragged": "host  start  xid  detail\nn1  2025-01-03 04:05  -  fan, then PSU\n"
    "n-002  2025-02-20 10:00  79  off the bus",
    "psql": """\
 host  |      start       | xid |    detail
-------+------------------+-----+---------------
 n1    | 2025-01-03 04:05 |     | fan, then PSU
 n-002 | 2025-02-20 10:00 |  79 | off the bus
(2 rows)
""",
    "mysql": """\
+-------+------------------+------+---------------+
| host  | start            | xid  | detail        |
+-------+------------------+------+---------------+
| n1    | 2025-01-03 04:05 | NULL | fan, then PSU |
| n-002 | 2025-02-20 10:00 |   79 | off the bus   |
+-------+------------------+------+---------------+
2 rows in set (0.01 sec)
""",
    "markdown": """\
## Failures

| **Host** | Start | Xid | Detail |
|:--|---|--:|:-:|
| `n1` | 2025-01-03 04:05 | | fan, then PSU |
| n-002 | 2025-02-20 10:00 | 79 | off the bus |
""",
    "boxes": """\
┌───────┬──────────────────┬─────┬───────────────┐
│ host  │ start            │ xid │ detail        │
├───────┼──────────────────┼─────┼───────────────┤
│ n1    │ 2025-01-03 04:05 │     │ fan, then PSU │
│ n-002 │ 2025-02-20 10:00 │ 79  │ off the bus   │
└───────┴──────────────────┴─────┴───────────────┘
""",
}


def file(text):
    return InMemory("t.txt", text.encode())


def cells(text, *columns, layout=FAILURES):
    table = read_table(file(text), layout)
    return list(zip(*map(table.text, columns), strict=True))


@pytest.mark.parametrize("way", PRINTED)
def test_however_it_was_printed(way):
    assert cells(PRINTED[way], "host", "start", "xid", "detail") == ROWS


@pytest.mark.parametrize(
    ("text", "details"),
    [
        ("detail  host  start\n風扇壞  n1\nfan     n2    1\n", ["風扇壞", "fan"]),
        ("detail  host  start\n風扇壞     n1\nfan     n2    1\n", ["風扇壞", "fan"]),
        (
            "host  start  detail\nn1    1      hot.  Then, host, cold\nn2    2      ok\n",
            ["hot.  Then, host, cold", "ok"],
        ),
        ("Host  report\nhost,start,detail\nn1,1,a  b\n", ["a  b"]),
        (" detail  host  start\n風扇 壞    n1  1 2 3\n", ["風扇 壞"]),
        ("host start end detail\nn001 12345     fan\n", ["fan"]),
        ("host start detail\nnode-1 2025-01-01 fan\nn2 2025-01-02 psu\n", ["fan", "psu"]),
        ('host | detail | start\n-----+--------+---\nn1   | a | "b | 1\n', ['a | "b']),
        ('|host|start|detail|\n|-|-|-|\n|n1|1|"a" \\| b|\n', ['"a" | b']),
        ('Tickets\nhost,start,detail\nn1,1,"saw\nsrun: error: lost\n$ ls"\n', ["saw\nsrun: error: lost\n$ ls"]),
    ],
)
def test_a_cell_keeps_what_it_holds(text, details):
    assert cells(text, "detail") == [(detail,) for detail in details]


def test_kubectl_and_sinfo_list_hosts():
    nodes = "NAME   STATUS   NOMINATED NODE   AGE\ng-01   Ready    <none>           4d\n"
    assert read_hosts(file(nodes)).select("host", "meta.nominated_node").rows() == [("g-01", "<none>")]
    sinfo = "AVAIL  NODES  STATE NODELIST\n   up      2   idle g[1-2]\n   up      1  drain g3\n"
    assert read_hosts(file(sinfo)).select("host", "meta.state").rows() == [
        ("g1", "idle"),
        ("g2", "idle"),
        ("g3", "drain"),
    ]
    with pytest.raises(InputError, match=r"row 2.*250,000"):
        read_hosts(file("host\ng[000000-999999]\n"))


def test_a_name_with_blanks_in_a_table_of_one_column_stays_whole():
    assert cells("Host  list\nhost\nRack 3  Node 7\n", "host", layout=Layout(["host"])) == [("Rack 3  Node 7",)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COLUMN + "a-far-longer-name 2025-03-01 00:00 hot\n", "row 4: 'a-far.* does not line up"),
        ("host  start       detail\nn1    2025-01-01  10:00   fan\n", "row 2: .* does not line up"),
        ("host  start  xid detail\nnode-1 2025-01-01 79  a  b\n", "row 2: .* does not line up"),
        (COLUMN.replace("host ", "asset"), "no column 'host'.*'asset', 'start', 'xid'"),
        ("Last login: today\n\n" + COLUMN.replace("2025-02-20", "yesteryear"), "row 5, column 'start'"),
    ],
)
def test_what_is_unclear_is_refused_with_its_row(text, message):
    with pytest.raises(InputError, match=message):
        read_failures(file(text))


def test_a_title_with_a_gap_is_no_header_of_the_csv_below():
    assert cells("Host  inventory  2025\nhost,rack\nn1,r1\n", "host", layout=Layout(["host"])) == [("n1",)]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("start      category xid host\n2025-01-03 dbe          n1\n", ("n1", "2025-01-03", "dbe")),
        ("host category start            xid\nn1            2025-01-03 04:05 79\n", ("n1", "2025-01-03 04:05", None)),
        ("host            start\n  n1 2025-01-03 04:05\n", ("n1", "2025-01-03 04:05", None)),
        ("host date       time\nn1   2025-01-03 04:05\n", ("n1", "2025-01-03 04:05", None)),
        ("           start category host\n2025-01-03 04:05            n1\n", ("n1", "2025-01-03 04:05", None)),
    ],
)
def test_columns_that_one_blank_parts(text, row):
    assert cells(text, "host", "start", "category") == [row]


def test_psqls_cells_of_several_lines():
    text = """\
 host | start | detail
------+-------+--------
 n1   | 1     | seen  +
      |       |       +
      |       | Xid 79
 n2   | 2     | C++
 n3   | 3     | fan
"""
    assert cells(text, "host", "detail") == [("n1", "seen\n\nXid 79"), ("n2", "C++"), ("n3", "fan")]
    assert read_table(file(text), FAILURES).rows.to_list() == [3, 6, 7]


@pytest.mark.parametrize("rows", ["n1 2025-01-03 04:05\n", "n1 2025-01-03 04:05 79\n"])
def test_a_date_does_not_lend_its_time_to_the_next_column(rows):
    with pytest.raises(InputError, match=r"row 2: .* does not line up"):
        read_failures(file(f"host start xid\n{rows}"))


@pytest.mark.parametrize("quote", ["sacct: error: lost", "root@n2:~# dmesg hangs", "Host key verification failed"])
def test_a_row_that_begins_like_a_shells_line_is_kept(quote):
    text = f"Tickets\ndetail,host,start\nfan,n1,1\n{quote},n2,2\n"
    assert cells(text, "host", "detail") == [("n1", "fan"), ("n2", quote)]
    assert cells(text.replace(",n2,2", ""), "host") == [("n1",)]


@pytest.mark.parametrize("before", ["", "me@login1:~$ cat f\n"])
@pytest.mark.parametrize("after", ["me@login1:~$ ", "me@login1:~$ ls -l\ntotal 0\nme@login1:~$ exit\nlogout\n"])
@pytest.mark.parametrize("form", ["{},{},{}\n", "\x1b[1m{:30}\x1b[0m{:6}{}\r\n", "{:23} {:4} {}\n"])
def test_rows_that_quote_a_prompt_are_told_from_the_real_ones(before, after, form):
    rows = [("root@n1:~# reboot", "n1", "1"), ("fan", "n2", "2"), ("root@n30:~# dmesg hangs", "n300", "3")]
    table = "".join(form.format(*row) for row in [("detail", "host", "start"), *rows])
    assert cells(before + table + (after if before else after[:13]), "detail", "host", "start") == rows


def test_a_prompt_whose_command_lists_the_columns_is_no_row():
    prompt = "me@login1:~$ list --columns=host,start\n"
    assert cells(f"{prompt}host,start\nn1,1\n{prompt}Connection to login1 closed.\n", "host") == [("n1",)]


@pytest.mark.parametrize(
    "text",
    [
        "start      gpu host                   detail category\n2025-01-03     node-0017.example a fan broke\n",
        "     start host owner     detail gpu xid\n2025-01-03   n1       is too hot      79\n",
    ],
)
def test_words_that_happen_to_number_the_headings_fill_no_empty_cells(text):
    with pytest.raises(InputError, match=r"row 2: .* does not line up"):
        read_failures(file(text))


@pytest.mark.parametrize("text", ["host name start\nn1        1\n", "host name start\n       n1     1\n"])
def test_a_heading_of_two_words_stays_whole_above_short_cells(text):
    table = read_table(file(text), FAILURES)
    assert (table.text("host").to_list(), table.extra) == (["n1"], [])


def test_a_table_of_nothing_but_remarks_and_rules_is_refused(tmp_path):
    (path := tmp_path / "jobs").write_text(
        "JobID  Start  End  Sta\u2028  NodeLisn\n--\0<<: ---- Start  ---sn\n------   -"
    )
    with pytest.raises(InputError, match="has no column"):
        read_jobs(path)


def test_pandas_row_numbers_are_no_part_of_a_name_that_is_shorter_than_its_heading():
    text = "   hostname               start\n9    gpu-01 2025-01-03 04:05:00\n10   gpu-02 2025-01-04 04:05:00\n"
    assert read_table(InMemory("f", text.encode()), FAILURES).text("host").to_list() == ["gpu-01", "gpu-02"]


@pytest.mark.parametrize("host", ["rack-12-gp\u2026", "rack-12-gp..."])
def test_a_name_that_was_cut_to_fit_is_refused(host):
    with pytest.raises(InputError, match="was cut short"):
        read_hosts(InMemory("f", f"host           rack\n{host:15}r12\n".encode()))
