"""Finished jobs, from their import to evidence and measured impact."""

import json
import math

import pytest

from hearank.core import parse_time
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.sources.slurm.jobs import parse_jobs
from hearank.sources.tables import TableOptions
from hearank.store.attempts import add_pulled_attempts, read_newest_attempts
from hearank.store.lists import save_list
from hearank.tasks.ingest import ingest
from tests.support import slowness
from tests.support.lists import make_list

HOSTS = [f"n{number:03}" for number in range(512)]
HEADER = "job,hosts,start,end,state,failed_host\n"


def attempt(job, hosts, start, end, state, failed=""):
    return f"{job},{hosts},2025-03-01 {start},2025-03-01 {end},{state},{failed}\n"


KILLED = attempt(1, "n[000-001]", "00:00", "10:00", "NODE_FAIL", "n001")
REQUEUED = attempt(1, "n[002-003]", "11:00", "21:00", "COMPLETED")


@pytest.fixture
def give(hearank):
    hearank("import", "hosts", "-", stdin="host\n" + "\n".join(HOSTS))

    def give(*rows, failures=()):
        if failures:
            hearank("import", "failures", "-", stdin="host,start\n" + "\n".join(failures))
        return hearank("import", "jobs", "-", stdin=HEADER + "".join(rows))

    return give


@pytest.fixture
def measured(hearank):
    return lambda *options: json.loads(hearank("impact", "jobs", *options, "--format", "json").stdout)


def incidents(store):
    return load_history(store, Settings()).failures.filter("opens_incident")["host"].to_list()


def test_a_killed_job_and_a_ticket_are_one_incident(give, store, measured):
    give(KILLED, REQUEUED, failures=["n001,2025-03-01 09:58"])
    assert incidents(store) == ["n001"]
    assert (measured()["jobs"], measured()["interruptions"]) == (1, 1)


def test_a_job_runs_at_the_pace_of_its_slowest_card_while_that_is_slow(give, hearank, store, measured):
    def spell(host, start, end, speed):
        since, until = (parse_time(f"2025-03-01 {hour}:00") + slowness.LASTED for hour in (start, end))
        return [slowness.reading(host, since, speed=speed), slowness.reading(host, until, None)]

    link = slowness.link_reading("n000", parse_time("2025-03-01 01:00"))
    slowness.poll(store, spell("n000", "02", "06", 0.5), spell("n001", "04", "14", 0.75), [link])
    give(attempt(1, "n[000-001]", "00:00", "10:00", "COMPLETED"), attempt(2, "n000", "11:00", "21:00", "COMPLETED"))
    found = measured()
    assert (found["gpu_hours_slowed"], found["money_slowed"]) == pytest.approx((16 * (4 * 0.5 + 4 * 0.25), 96))
    assert (found["ettr"], found["tor"]) == pytest.approx((1, 1 - 48 / 240))
    assert [size["tor"] for size in found["by_size"]] == pytest.approx([1, 0.7])
    # A job on 2 of a host's 8 GPUs had the slow one with a chance of a quarter.
    rows = "job,hosts,start,end,state,gpus\n3,n001,2025-03-01 10:00,2025-03-01 14:00,COMPLETED,2"
    hearank("import", "jobs", "-", stdin=rows)
    assert measured()["gpu_hours_slowed"] == pytest.approx(48 + 2 * 4 * 0.25 / 4)


def test_a_large_job_with_no_node_named_marks_no_host(give, store, measured):
    give(attempt(1, "n[000-511]", "00:00", "10:00", "NODE_FAIL"))
    blame = load_history(store, Settings()).shared_blame
    assert (incidents(store), blame.height, blame["share"].sum()) == ([], 512, 1)
    assert measured()["interruptions"] == 1


def test_other_evidence_settles_shared_blame(give, store):
    give(attempt(1, "n[000-511]", "00:00", "10:00", "NODE_FAIL"), failures=["n007,2025-03-01 09:55"])
    assert incidents(store) == ["n007"]
    assert load_history(store, Settings()).shared_blame.is_empty()


@pytest.mark.parametrize(
    ("state", "failure", "interruptions"),
    [
        ("FAILED", "n001,2025-03-01 09:50", 1),
        ("FAILED", "n001,2025-03-01 05:00", 0),
        ("FAILED", "n002,2025-03-01 10:00", 0),
        ("COMPLETED", "n001,2025-03-01 10:00", 0),
    ],
)
def test_a_failed_job_is_no_evidence_but_may_be_an_interruption(give, store, measured, state, failure, interruptions):
    give(attempt(1, "n[000-001]", "00:00", "10:00", state), failures=[failure])
    assert incidents(store) == [failure[:4]]
    assert measured()["interruptions"] == interruptions


def test_a_node_that_was_taken_down_on_purpose_has_not_failed(give, hearank, store, measured):
    events = "NodeName|TimeStart|TimeEnd|State|Reason\nn001|2025-03-01T10:00:00|2025-03-01T12:00:00|DOWN|maintenance\n"
    hearank("import", "slurm", "-", stdin=events)
    give(KILLED)
    assert (incidents(store), measured()["interruptions"]) == ([], 1)


def test_a_worked_example(give, measured):
    give(KILLED, REQUEUED)
    found = measured("--interval", "2h", "--save", "0s", "--restart", "30m", "--slow-recovery", "1h")
    # 20 hours on 16 GPUs and 1 in the queue. The stop costs half an interval, a restart, and half of a slow hour.
    assert (found["gpu_hours"], found["gpu_hours_lost"], found["money_lost"]) == (320, 16 * 1.5, 48)
    assert (found["ettr"], found["tor"]) == pytest.approx((18.5 / 21, 18 / 21))
    assert found["per_1000_host_days"] == pytest.approx(1000 / (40 / 24))
    assert found["assumed"]["checkpoint_interval"] == "2 h"
    assert [row["hosts"] for row in found["by_size"]] == ["2-7"]
    assert [row["month"] for row in found["by_month"]] == ["2025-03"]


def test_tiers_and_predictions_are_those_of_the_list_in_force_at_the_start(give, store, measured, hearank):
    calm = dict.fromkeys(HOSTS, 0.01)
    save_list(store, make_list(calm | {"n001": 0.5}, as_of=parse_time("2025-03-01")))
    save_list(store, make_list(calm | {"n000": 0.9}, as_of=parse_time("2025-03-01 05:00")))
    give(KILLED, REQUEUED)
    by_tier = {row["tier"]: row for row in measured()["by_tier"]}
    assert {tier: row["interruptions"] for tier, row in by_tier.items()} == {"safe": 0, "risky": 1}
    assert by_tier["risky"]["predicted_per_1000_host_days"] == pytest.approx(1000 * math.log(2) / 7)
    assert "tier: risky" in hearank("impact", "jobs").stdout


def test_an_import_can_be_repeated_and_undone(give, hearank, store, measured):
    give(KILLED)
    assert "Nothing changed" in give(KILLED).stdout
    give(KILLED, REQUEUED)
    assert measured()["attempts"] == 2
    hearank("import", "undo", 3)
    assert measured()["attempts"] == 1
    hearank("import", "undo", 2)
    assert incidents(store) == []
    assert "import jobs" in hearank("impact", "jobs", status=1).stderr


def test_no_user_or_command_reaches_the_store(hearank, store):
    export = "JobID|User|JobName|SubmitLine|NodeList|Start|End|State\n"
    export += "7|zqalice|zqsecret|sbatch zqtoken|n001|2025-03-01T00:00:00|2025-03-01T01:00:00|CANCELLED by 987654\n"
    hearank("import", "jobs", "-", stdin=export)
    stored = b"".join(path.read_bytes() for path in store.path.rglob("*") if path.is_file())
    assert b"CANCELLED" in stored
    assert not [word for word in (b"zqalice", b"zqsecret", b"zqtoken", b"987654") if word in stored]


def test_jobs_that_are_pulled_and_imported_count_once(give, store, measured):
    printed = (
        "Cluster|JobIDRaw|Start|End|State|NodeList|FailedNode\ntest|1|1740787200|1740823200|NODE_FAIL|n[000-001]|n001"
    )
    settings = Settings(sacct={"clusters": ["test"], "command": ["sh", "-c", f"echo '{printed}'", "sacct"]})
    ingest(store, settings, start=parse_time("2025-03-01"), end=parse_time("2025-03-02"))
    assert incidents(store) == ["n001"]
    give(KILLED)
    assert (incidents(store), measured()["attempts"]) == (["n001"], 1)


@pytest.mark.parametrize(
    ("again", "warning"),
    [
        (attempt(1, "n[000-001]", "08:00", "18:00", "NODE_FAIL", "n001"), "at another time"),
        (KILLED.replace("1,", "1_0,", 1), "under another id"),
        (attempt(2, "n005", "00:00", "01:00", "NODE_FAIL", "n100"), "none of its hosts"),
        (attempt(2, "cpu1", "00:00", "01:00", "COMPLETED"), "inventory has none"),
        (REQUEUED, None),
    ],
)
def test_doubtful_jobs_are_warned_of(give, again, warning):
    give(KILLED)
    said = give(again).stderr
    assert (warning in said) if warning else ("Warning" not in said)


def test_ids_that_a_spreadsheet_made_decimal_are_no_steps_and_a_job_that_ran_needs_hosts(give, hearank):
    give(KILLED)
    assert "Nothing changed" in give(KILLED.replace("1,", "1.0,", 1)).stdout
    hostless = HEADER + attempt(2, "", "00:00", "01:00", "COMPLETED")
    assert "names no host" in hearank("import", "jobs", "-", stdin=hostless, status=1).stderr


def test_lists_are_said_to_be_read_only_where_there_are_some(give, store, hearank):
    give(KILLED, REQUEUED)
    assert "Reading the lists" not in hearank("impact", "jobs").stderr
    save_list(store, make_list(dict.fromkeys(HOSTS, 0.01), as_of=parse_time("2025-03-01")))
    assert "Reading the lists" in hearank("impact", "jobs").stderr


def test_a_flood_of_small_jobs_pushes_out_no_large_one(give, store):
    small = [attempt(number, "n005", f"1{number}:00", f"1{number}:30", "FAILED") for number in range(2, 6)]
    give(KILLED, *small[:2])
    pulled = parse_jobs((HEADER + REQUEUED + "".join(small[1:])).encode(), "sacct", TableOptions()).attempts
    with store.writing() as connection:
        add_pulled_attempts(connection, "sacct", pulled)
    newest = read_newest_attempts(store, parse_time("2025-03-01"), parse_time("2025-03-01 15:10"), 2)
    assert newest["job"].to_list() == ["1", "3", "4"]
