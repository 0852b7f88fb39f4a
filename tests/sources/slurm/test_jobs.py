import json

import pytest

from hearank.core import InputError, parse_time
from hearank.sources.slurm.jobs import parse_jobs
from hearank.sources.slurm.sacct_forms import with_pipes
from hearank.sources.tables import TableOptions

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


def parse(text, **options):
    return parse_jobs(text.encode(), "jobs.txt", TableOptions(**options))


def rows(jobs):
    return [
        (job, hosts, int(start.timestamp()), int(end.timestamp()), *rest)
        for _, job, hosts, start, end, *rest in jobs.attempts.drop("user", "name").rows()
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


def test_what_is_skipped_is_counted():
    tally = "Of 6 rows, used 3, and skipped 1 steps of jobs, 1 not finished, 1 that never ran."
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
        ("JobID    State \n------ ------- \n7      FAILED\n", "table for people"),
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
