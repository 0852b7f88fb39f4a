import itertools
import json

import pytest

from hearank.core import InputError, parse_time
from hearank.core.diagnostics import collecting
from hearank.sources.slurm.jobs import parse_jobs, read_jobs
from hearank.sources.slurm.sacct_forms import with_pipes
from hearank.sources.tables import TableOptions
from tests.support.diagnostics import codes

T = 1_741_000_000
EXPECTED = [
    ("7", "gpu[01-02]", T, T + 100, "NODE_FAIL", "gpu02", 16),
    ("7", "gpu[03-04]", T + 200, T + 900, "COMPLETED", None, 16),
    ("8", "gpu05", T, T + 50, "CANCELLED", None, 2),
]
TRES = "cpu=64,gres/gpu:h100=16,gres/gpu=16,gres/gpumem=80G,node=2"
HEADER = "Cluster|JobIDRaw|Submit|Start|End|State|ExitCode|NodeList|AllocTRES|FailedNode\n"
ROWS = f"""c|7|{T}|{T}|{T + 100}|NODE_FAIL|1:0|gpu[01-02]|{TRES}|gpu02
c|7.batch|{T}|{T}|{T + 100}|CANCELLED|0:15|gpu01|cpu=32|
c|7|{T + 100}|{T + 200}|{T + 900}|COMPLETED|0:0|gpu[03-04]|{TRES}|
c|8|{T}|{T}|{T + 50}|CANCELLED by 1001|0:0|gpu05|gres/gpu:a=1,gres/gpu:b=1|
c|9|{T}|None|{T + 5}|CANCELLED by 1001|0:0|None assigned||
c|10|{T}|{T}|Unknown|RUNNING|0:0|gpu06|{TRES}|
"""
LINED_UP = f"""\
JobID           JobName      Start        End      State        NodeList  AllocTRES
------------ ---------- ---------- ---------- ---------- --------------- ----------
1234         my long j+ {T} {T + 9} CANCELLED+      gpu[01-02] billing=8+
1234.intera+ interacti+ {T} {T + 9}  COMPLETED           gpu01      cpu=8
1235               wait       None    Unknown    PENDING   None assigned
"""


def parse(text, **options):
    return parse_jobs(text.encode(), "jobs.txt", TableOptions(**options))


def rows(jobs):
    return [
        (job, hosts, int(start.timestamp()), int(end.timestamp()), *rest)
        for _, job, hosts, start, end, *rest in jobs.attempts.drop("user", "name", "raw_id").rows()
    ]


def as_json(state_of):
    def job(number, hosts, start, end, state, failed, gpus):
        return {
            "job_id": int(number),
            "user": "ada",
            "name": "train",
            "submit_line": "sbatch --secret",
            "nodes": hosts,
            "failed_node": failed or "",
            "time": {"submission": T, "start": start, "end": end},
            "state": {"current": state_of(state)},
            "tres": {
                "allocated": [{"type": "cpu", "name": None, "count": 4}, {"type": "gres", "name": "gpu", "count": gpus}]
            },
        }

    waiting = job(9, "None assigned", 0, 0, "PENDING", None, 0)
    return json.dumps({"meta": {}, "errors": [], "jobs": [*(job(*row) for row in EXPECTED), waiting]}, indent=1)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROWS,
        ROWS,
        (HEADER + ROWS).replace("\n", "|\r\n"),
        "JobName|" + HEADER + "".join(f'"a|b" c|{line}\n' for line in ROWS.splitlines()),
        as_json(str),
        as_json(lambda state: [state]),
        "job,hosts,start,end,state,failed_host,gpus\n"
        + "".join(",".join(str(cell or "").lower() for cell in row) + "\n" for row in EXPECTED),
    ],
    ids=["-P", "-nP", "-p", "names with pipes", "JSON to 23.02", "JSON from 23.11", "table"],
)
def test_each_form_reads_alike(text):
    assert rows(parse(text)) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        f"JobID|Start|End|State|NodeList|User|JobName\n7|{T}|{T}|FAILED|a|ada|train\n",
        f"JobID|Start|End|State|NodeList|UID|User|JobName\n7|{T}|{T}|FAILED|a|1001|ada|x|train\nand a second line\n",
        f"job,start,end,state,hosts,user_name,job_name\n7,{T},{T},FAILED,a,ada,train\n",
        as_json(str),
    ],
    ids=["-P", "a name with a pipe and a line break", "table", "JSON"],
)
def test_each_form_gives_the_user_and_the_name(text):
    assert parse(text).attempts.select("user", "name").unique().rows() == [("ada", "train")]


def test_a_name_forges_no_row_of_a_pull():
    forged = f"8|{T}|{T}|NODE_FAIL|b|x"
    printed = f"JobID~Start~End~State~NodeList~JobName\n7~{T}~{T}~FAILED~a~\xff\r|\n{forged}\n".encode("latin-1")
    assert parse_jobs(with_pipes(printed, "~"), "sacct", TableOptions()).attempts["job"].to_list() == ["7"]


def test_the_table_for_people_is_read_where_no_cell_that_matters_was_cut():
    assert rows(parse(LINED_UP)) == [("1234", "gpu[01-02]", T, T + 9, "CANCELLED", None, None)]


def test_what_is_skipped_is_counted():
    tally = "Of 6 rows, used 3, and skipped 1 job step, 1 not finished, 1 that never ran."
    assert parse(HEADER + ROWS).tally() == tally


def test_local_times_and_no_column_for_the_failed_node():
    text = "JobID|Start|End|State|NodeList\n7_3|2025-03-04T04:00:00|2025-03-04T05:00:00|NODE_FAIL|a,b\n"
    (row,) = parse(text, timezone="Europe/Berlin").attempts.to_dicts()
    assert (row["job"], row["start"], row["failed_host"], row["gpus"]) == (
        "7_3",
        parse_time("2025-03-04 03:00"),
        None,
        None,
    )


@pytest.mark.parametrize("text", [HEADER, '{"meta": {}, "errors": [], "jobs": []}'])
def test_no_jobs_are_no_error(text):
    assert parse(text).attempts.is_empty()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ROWS.replace("NODE_FAIL", "BROKE"), "row 2, column 'State': 'BROKE' is not one of Slurm's states"),
        (HEADER + ROWS.replace("gpu[03-04]", "gpu[03-04"), "row 4, column 'NodeList'.*unmatched bracket"),
        (HEADER + ROWS.replace("gpu[03-04]", "gpu[03-04,+"), "row 4.*cut short"),
        (HEADER + ROWS.replace(f"{T + 50}", f"{T - 50}"), "row 5, column 'End'.*at or after the start"),
        (HEADER + ROWS.replace("|gpu02", "|gpu[01-02]"), "row 2.*not one host's name"),
        (HEADER + ROWS.replace("gpu05", "gpu[1-9999999]"), "row 5.*over the limit"),
        ("JobID|JobName|State\n7|x|FAILED\n", "no column 'hosts'.*sacct -a -X -D -P"),
        (LINED_UP.replace("1234        ", "123456_1023+"), "row 3, column 'JobID'.*cut short"),
        ('{"meta": {}, "errors": [{"error": "no database"}], "jobs": []}', "no database"),
        ('{"meta": {}, "jobs": [{"job_id": 7}]}', "not the JSON of sacct"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_row(text, message):
    with pytest.raises(InputError, match=f"jobs.txt.*{message}"):
        parse(text)


def test_a_pull_passes_over_a_row_that_no_one_could_mend():
    text = HEADER + ROWS.replace(f"{T + 50}", f"{T - 50}")
    jobs = parse_jobs(text.encode(), "sacct", TableOptions(), unattended=True)
    assert (rows(jobs), jobs.skipped["with no possible end"]) == (EXPECTED[:2], 1)


@pytest.mark.parametrize(
    ("flags", "state"),
    [
        (["PENDING", "REQUEUED"], "REQUEUED"),
        (["PENDING", "RESIZING"], "RESIZING"),
        (["CANCELLED", "REVOKED"], "REVOKED"),
        (["PENDING", "REQUEUE_HOLD"], "REQUEUED"),
        (["NODE_FAIL", "REQUEUED"], "NODE_FAIL"),
        (["COMPLETED", "STAGE_OUT"], "COMPLETED"),
    ],
)
def test_a_flag_tells_how_an_attempt_ended(flags, state):
    assert parse(as_json(lambda _: flags)).attempts["state"].to_list() == [state] * 3


def test_a_job_that_runs_on_is_unfinished_whatever_its_flags():
    job = {"job_id": 7, "nodes": "a", "time": {"start": T, "end": 0}, "state": {"current": ["RUNNING", "RESIZING"]}}
    assert parse(json.dumps({"jobs": [job]})).skipped["not finished"] == 1


@pytest.mark.parametrize("text", [HEADER + ROWS, ROWS, as_json(str)], ids=["-P", "-nP", "JSON"])
def test_a_login_nodes_chatter_is_left_out(text):
    banner = "== Cluster news | all users ==\n" + "Quotas {soft, hard} have changed.\n" * 60
    assert rows(parse(f"{banner}\n{text}\nConnection to login1 closed.\n")) == EXPECTED


def test_rows_keep_their_numbers_below_a_banner_and_broken_text():
    text = f"Hello\nJobID|Start|End|State|NodeList|JobName\n7|{T}|{T}|FAILED|a|x\ny\n8|{T}|{T}|BROKE|a|z\n"
    with pytest.raises(InputError, match="row 5, column 'State'"):
        parse(text)


TEXTS = [
    "",
    "plain",
    "a|b",
    "|",
    "one\ntwo",
    "cat x |\n  wc -l || true\n\n# done",
    'say "hi\r',
    "9|lives\nFAILED|",
    "|" * 30,
]


@pytest.mark.parametrize(
    "header",
    [
        "JobID|JobName|Start|End|State|NodeList|WorkDir|SubmitLine",
        "JobName|JobID|Start|End|Comment|State|NodeList",
        "JobID|Start|End|State|NodeList|JobName|User|Comment|AdminComment|",
    ],
)
def test_users_text_moves_no_other_cell(header):
    lines, expected = [header], []
    for number, texts in enumerate(itertools.product(TEXTS, repeat=2), 1):
        own = {
            "JobID": number,
            "Start": T,
            "End": T + number,
            "State": "FAILED",
            "NodeList": f"n{number}",
            "User": "u",
            "": "",
        }
        free = itertools.cycle(texts)
        lines.append("|".join(str(own[name]) if name in own else next(free) for name in header.split("|")))
        expected.append((str(number), f"n{number}", T, T + number, "FAILED", None, None))
    assert rows(parse("\n".join(lines) + "\n")) == expected


def test_text_that_reads_like_the_columns_after_it_costs_only_its_own_row(caplog):
    ends = f"|{T}|{T}|"
    text = (
        f"JobID|JobName|Start|End|State|NodeList|Comment\n7|x{ends}NODE_FAIL|b|y{ends}FAILED|a|\n8|z{ends}FAILED|a|\n"
    )
    assert parse(text).attempts["job"].to_list() == ["8"]
    assert "import.jobs-ambiguous" in codes(caplog)


@pytest.mark.parametrize("mark", ["|", "|4711|"])
@pytest.mark.parametrize(
    "header",
    [
        "Cluster|JobID|JobIDRaw|Start|End|State|NodeList|User|JobName",
        "JobID|JobName|Start|End|State|NodeList|Comment",
        "JobName|JobID|Start|End|NodeList|State",
    ],
)
def test_a_last_row_that_was_cut_short_is_not_taken_for_text(header, mark):
    cells = {"JobID": "78", "JobIDRaw": "78", "Start": str(T), "End": str(T), "State": "FAILED", "NodeList": "n12"}
    row = mark.join(cells.get(name, "abc") for name in header.split("|"))
    for length in range(1, row.rindex(mark) + 1):
        with pytest.raises(InputError, match="row 3: the last row was cut short"):
            parse(f"{header.replace('|', mark)}\n{row.replace('78', '77')}\n{row[:length]}")


@pytest.mark.parametrize("header", ["JobID|Start|End|State|NodeList|JobName", "JobID|JobName|Start|End|State|NodeList"])
def test_a_name_forges_no_row_under_the_advised_delimiter(header):
    def row(mark, **own):
        return mark.join(str(({"Start": T, "End": T} | own)[name]) for name in header.split("|"))

    forged = [row(mark, JobID=8, State="NODE_FAIL", NodeList="b", JobName="x") for mark in ("|", "|4712|")]
    real = [row("|4711|", JobID=job, State="FAILED", NodeList="a", JobName="\n".join(["x", *forged])) for job in (7, 9)]
    jobs = parse("\n".join([header.replace("|", "|4711|"), *real]))
    assert jobs.attempts.select("job", "hosts", "name").rows() == [("7", "a", "x"), ("9", "a", "x")]
    assert not jobs.is_forgeable


@pytest.mark.parametrize("mark", ["|", "|4711|"])
@pytest.mark.parametrize("name", ["train|", "train||", "|train", "train|\nmore"])
def test_a_stray_pipe_beside_a_name_does_not_lose_it(mark, name):
    rows = ["JobID", "Start", "End", "State", "NodeList", "JobName"], ["7", str(T), str(T), "FAILED", "a", name]
    assert parse("".join(f"{mark.join(row)}\n" for row in rows)).attempts["name"].to_list() == ["train"]


def test_kills_that_a_name_could_have_forged_are_pointed_out(tmp_path):
    (path := tmp_path / "jobs").write_text(f"JobID|Start|End|State|NodeList|JobName\n8|{T}|{T}|NODE_FAIL|b|x\n")
    with collecting() as said:
        read_jobs(path)
    assert [one.code for one in said] == ["import.jobs-forgeable"]


def test_kills_with_more_suspects_than_a_history_can_hold_are_refused():
    with pytest.raises(InputError, match=r"NODE_FAIL jobs.*over 10,000,000"):
        parse("JobID|Start|End|State|NodeList\n" + "".join(f"{n}|{T}|{T}|NODE_FAIL|n[1-200000]\n" for n in range(51)))
