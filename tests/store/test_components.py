"""A heterogeneous job is one job, however its components reached the store."""

import json
import re

import pytest

from hearank.core import EARLIEST, LATEST, InputError
from hearank.domain.monitoring import Batch
from hearank.edits.imports import import_jobs
from hearank.history.events.killed_jobs import suspects
from hearank.settings import Settings
from hearank.sources.slurm.jobs import parse_jobs
from hearank.sources.tables import TableOptions
from hearank.store.attempts import read_attempts, read_job, read_killed
from hearank.store.monitoring import add_batch
from tests.support.diagnostics import codes

T = 1_741_000_000
# The leader, offset, hosts, start, end, state and GPUs. Job 40 is requeued.
PARTS = [
    (40, 0, "n1", 0, 100, "NODE_FAIL", 1),
    (40, 1, "n[2-3]", 1, 100, "NODE_FAIL", 16),
    (40, 0, "n1", 100, 900, "COMPLETED", 1),
    (40, 1, "n[4-5]", 100, 901, "CANCELLED", 16),
]
WHOLE = [("40", "n[1-3]", "NODE_FAIL", 17), ("40", "n[1,4-5]", "COMPLETED", 17)]


def printed(*ids, parts=PARTS):
    lines = ["|".join([*ids, "NodeList|Start|End|State|AllocTRES"])]
    for leader, offset, hosts, start, end, state, gpus in parts:
        known = {"JobID": f"{leader}+{offset}", "JobIDRaw": str(leader + offset)}
        lines.append("|".join([*map(known.get, ids), f"{hosts}|{T + start}|{T + end}|{state}|gres/gpu={gpus}"]))
    return "\n".join(lines)


def as_json():
    jobs = [
        {
            "job_id": leader + offset,
            "het": {"job_id": leader, "job_offset": {"set": True, "number": offset}},
            "nodes": hosts,
            "time": {"start": T + start, "end": T + end},
            "state": {"current": [state]},
            "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": gpus}]},
        }
        for leader, offset, hosts, start, end, state, gpus in PARTS
    ]
    return json.dumps({"jobs": jobs})


def parsed(text):
    return parse_jobs(text.encode(), "jobs", TableOptions()).attempts


def shown(attempts):
    return attempts.select("job", "hosts", "state", "gpus").rows()


@pytest.fixture
def add(store, tmp_path, monkeypatch):
    def add(way, text):
        if way == "pull":
            add_batch(store, "sacct", Batch((EARLIEST, EARLIEST), attempts=parsed(text)))
        else:
            (tmp_path / "jobs").write_text(text)
            with monkeypatch.context() as older:  # releases stored exports that leave a kill in doubt
                older.setattr("hearank.sources.slurm.jobs.doubtful_kills", lambda _: [])
                import_jobs(store, Settings(), tmp_path / "jobs")

    return add


RAW, TIED = printed("JobIDRaw"), printed("JobID", "JobIDRaw")


@pytest.mark.parametrize(
    "steps",
    [
        [("file", printed("JobID"))],
        [("file", as_json())],
        [("file", RAW), ("file", TIED)],
        [("file", TIED), ("file", RAW)],
        [("pull", RAW), ("pull", TIED)],
        [("pull", RAW), ("file", TIED)],
        [("file", RAW), ("pull", TIED)],
    ],
)
def test_components_are_one_job_once_any_record_ties_them(store, add, steps, caplog):
    for step in steps:
        add(*step)
    assert shown(read_attempts(store, EARLIEST, LATEST)) == WHOLE
    assert shown(read_killed(store)) == WHOLE[:1]
    assert [shown(read_job(store, typed)) for typed in ("40", "40+1", "41")] == [WHOLE] * 3
    assert "import.jobs-renamed" not in codes(caplog)


def test_components_may_share_hosts(store, add):
    add("file", printed("JobID", parts=[(7, n, "n[1-3]", 0, 60, "FAILED", 4) for n in range(2)]))
    assert shown(read_attempts(store, EARLIEST, LATEST)) == [("7", "n[1-3]", "FAILED", 8)]


def test_a_component_that_had_left_is_no_suspect(store, add):
    add("file", printed("JobID", parts=[(7, 0, "n1", 0, 9000, "NODE_FAIL", 8), (7, 1, "n2", 0, 60, "CANCELLED", 8)]))
    assert shown(read_attempts(store, EARLIEST, LATEST)) == [("7", "n1", "NODE_FAIL", 8)]


@pytest.mark.parametrize(
    ("other", "shares"),
    [
        ((7, 1, "n[2-4]", 0, 60, "NODE_FAIL", 24), {0.25}),
        ((7, 1, "n2", 0, 60, "NODE_FAIL", 8), {0.5}),
        ((9, 0, "n[2-3]", 0, 60, "NODE_FAIL", 16), {1, 0.5}),
        ((7, 1, "n[2-3]", 5, 60, "NODE_FAIL", 16), {1, 0.5}),
        ((7, 1, "n[1-2]", 0, 60, "NODE_FAIL", 16), {1, 0.5}),
    ],
)
def test_by_raw_ids_alone_only_twin_deaths_share_their_suspects(other, shares):
    killed = parsed(printed("JobIDRaw", parts=[(7, 0, "n1", 0, 60, "NODE_FAIL", 8), other]))
    assert set(suspects(killed)["share"]) == shares


@pytest.mark.parametrize("way", ["file", "pull"])
def test_by_raw_ids_alone_twin_deaths_are_one_interruption(store, add, way):
    add(way, printed("JobIDRaw", parts=[(7, n, f"n{n}", 0, 60, "NODE_FAIL", 8) for n in range(2)]))
    assert shown(read_attempts(store, EARLIEST, LATEST)) == [("7", "n[0-1]", "NODE_FAIL", 16)]
    assert [shown(read_job(store, typed)) for typed in "78"] == [[(job, "n[0-1]", "NODE_FAIL", 16)] for job in "78"]


def import_raw(store, tmp_path, rows, heading="JobIDRaw"):
    """Each row is an id, hosts, a start, an end, and the failed node, `-` for none, or `ok` for no kill."""
    lines = [f"{heading}|NodeList|Start|End|State|FailedNode"]
    for job, hosts, start, end, failed in map(str.split, rows.split("; ")):
        ending = "COMPLETED|" if failed == "ok" else f"NODE_FAIL|{failed.strip('-')}"
        lines.append(f"{job}|{hosts}|{T + int(start)}|{T + int(end)}|{ending}")
    (path := tmp_path / "jobs").write_text("\n".join(lines))
    import_jobs(store, Settings(), path)
    return sorted(suspects(read_killed(store)).filter(share=1)["host"])


@pytest.mark.parametrize(
    "rows",
    [
        "7 n1 0 60 -; 8 n2 0 60 -",
        "7 n1 1 61 -; 8 n2 0 60 -",
        "7 n1 0 60 -; 8 n3 0 9 ok; 9 n2 0 60 -",
        "7 n1 0 60 n1; 8 n2 0 61 -",
        "7 n1 0 60 n1; 8 n2 0 60 n2; 9 n3 0 60 -",
    ],
)
def test_kills_that_raw_ids_leave_in_doubt_are_refused_with_a_way_on(store, tmp_path, rows):
    with pytest.raises(InputError, match=r"jobs 7.* [89] were killed together.*with JobID too.*rename the column"):
        import_raw(store, tmp_path, rows)
    assert read_attempts(store, EARLIEST, LATEST).is_empty()
    assert import_raw(store, tmp_path, rows, "JobID")[:2] == ["n1", "n2"]


@pytest.mark.parametrize(
    ("rows", "blamed"),
    [
        ("7 n1 0 60 -; 8 n[2-3] 0 60 n3", ["n3"]),
        ("7 n1 0 60 -; 8 n2 0 60 n2; 7 n1 0 60 -; 8 n2 0 60 n2", ["n2"]),
        ("7 n1 0 60 n1; 8 n2 0 60 n2", ["n1", "n2"]),
        ("7 n1 0 60 -; 8 n1 0 60 -", ["n1", "n1"]),
        ("7 n1 0 60 -; 9 n2 0 60 -", ["n1", "n2"]),
        ("7 n1 0 60 -; 8 n2 5 60 -", ["n1", "n2"]),
        ("7 n1 0 60 -; 8 n2 0 90 -", ["n1", "n2"]),
        ("7 n1 0 60 -; 8 n3 30 60 ok; 9 n2 0 60 -", ["n1", "n2"]),
    ],
)
def test_raw_ids_will_do_where_the_other_columns_settle_it(store, tmp_path, rows, blamed):
    assert import_raw(store, tmp_path, rows) == blamed


@pytest.mark.parametrize("way", ["file", "pull"])
@pytest.mark.parametrize("exports", [["JobID"], ["job"], ["JobIDRaw", "JobID|JobIDRaw"], ["JobID", "JobIDRaw"]])
def test_twin_deaths_that_any_export_shows_to_be_plain_jobs_stay_apart(store, add, way, exports):
    for ids in exports:
        rows = (f"{f'{job}|' * len(ids.split('|'))}n{job}|NODE_FAIL|{T}|{T + 9}\n" for job in "78")
        add(way, f"{ids}|NodeList|State|Start|End\n{''.join(rows)}")
    assert suspects(read_killed(store)).select("job", "host", "share").rows() == [("7", "n7", 1), ("8", "n8", 1)]
    assert [read_job(store, typed)["hosts"].to_list() for typed in "78"] == [["n7"], ["n8"]]


# The task that starts last has the array's own number.
TASKS = [("20_0", 21, "n1", "NODE_FAIL"), ("20_1", 22, "n2", "NODE_FAIL"), ("20_2", 20, "n3", "COMPLETED")]
RAW_TASKS = "JobIDRaw|NodeList|State|Start|End\n" + "".join(f"{r}|{h}|{s}|{T}|{T + 9}\n" for _, r, h, s in TASKS)
TIED_TASKS = "\n".join(map("|".join, zip(["JobID", *(t[0] for t in TASKS)], RAW_TASKS.splitlines(), strict=True)))
SHOWN_TASKS = re.sub(r"(?m)^(\w+)\|\w+", r"\1", TIED_TASKS)


def tasks_as_json(number):
    jobs = [
        {"job_id": raw, "array": {"job_id": 20, "task_id": number(task)}, "nodes": host, "state": {"current": state}}
        | {"time": {"start": T, "end": T + 9}}
        for task, (_, raw, host, state) in enumerate(TASKS)
    ]
    return json.dumps({"jobs": jobs})


@pytest.mark.parametrize(
    "steps",
    [
        [("file", tasks_as_json(int))],
        [("file", tasks_as_json(lambda task: {"set": True, "infinite": False, "number": task}))],
        [("file", RAW_TASKS), ("file", TIED_TASKS)],
        [("file", TIED_TASKS), ("file", RAW_TASKS)],
        [("file", SHOWN_TASKS), ("file", TIED_TASKS)],
        [("file", TIED_TASKS), ("file", SHOWN_TASKS)],
        [("pull", RAW_TASKS), ("pull", TIED_TASKS)],
        [("file", RAW_TASKS), ("pull", TIED_TASKS)],
    ],
)
def test_an_arrays_tasks_are_jobs_of_their_own_and_found_by_any_id(store, add, steps, caplog):
    for step in steps:
        add(*step)
    tasks = [(task, host, state, None) for task, _, host, state in TASKS]
    assert sorted(shown(read_attempts(store, EARLIEST, LATEST).with_columns(gpus=None))) == tasks
    assert suspects(read_killed(store))["share"].to_list() == [1, 1]
    found = {typed: sorted(read_job(store, typed)["hosts"]) for typed in ("20", "20_1", "22")}
    assert found == {"20": ["n1", "n2", "n3"], "20_1": ["n2"], "22": ["n2"]}
    assert "import.jobs-renamed" not in codes(caplog)
