"""Placing on a real Slurm's switches, and reading what its real accounting says of a killed job."""

import json
import os
import re
import signal
from datetime import timedelta

import polars as pl
import pytest

from hearank.core import now
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store.attempts import read_killed
from hearank.store.lists import save_list
from tests.support.daemons import wait_for
from tests.support.lists import make_list
from tests.support.slurm import NODES, slurm_cluster

# The two safest hosts are under different switches, and the list has longer names than Slurm.
HOSTS = [f"{node}.dc.example" for node in NODES]
RISKS = dict(zip(HOSTS, [0.3, 0.5, 0.01, 0.2, 0.1, 0.02, 0.15, 0.04], strict=True))


@pytest.fixture(scope="module")
def slurm():
    with slurm_cluster(accounting=True) as cluster:
        yield cluster


@pytest.fixture
def run(hearank, store, slurm):
    config = slurm.folder / "hearank.toml"
    config.write_text("""[sync]
max_daily_percent = 100
max_percent = 50
slurm = {conf = "slurm.conf"}
[sacct]
clusters = ["test"]
conf = "slurm.conf"
first_pull = "1d"
[sacctmgr]
clusters = ["test"]
conf = "slurm.conf"
""")
    wait_for(slurm.is_idle)
    save_list(store, make_list(RISKS, as_of=now() - timedelta(hours=1)))
    hearank("import", "hosts", "-", stdin="host\n" + "\n".join(HOSTS))
    return lambda *args, **options: hearank(*args, "--config", config, **options).stdout


def switches(nodes):
    return {NODES.index(node) // 4 for node in nodes}


def running(slurm, *options):
    job = slurm.run("sbatch", "--parsable", *options, "--wrap", "sleep 600")
    wait_for(lambda: slurm.run("squeue", "-h", "-j", job, "-o", "%T") == "RUNNING")
    return job


def accounted(slurm, job, state, rows=1):
    """Slurm finds a job by its id some seconds before it finds it by its time, which is how a pull asks."""

    def states():
        lines = slurm.run("sacct", "-aXDPn", "-S", "now-1hours", "-o", "JobID,State").splitlines()
        return [line.split("|")[1] for line in lines if re.match(rf"{job}[|+_]", line)]

    wait_for(lambda: states().count(state) >= rows)
    return job


def test_a_quarter_of_the_nodes_run_under_no_more_switches_than_slurm_alone_would_use(slurm, run):
    def advised(*options):
        advice = run("place", "--gpus", 16, "--free-from", "slurm", "--format", "sbatch", *options)
        return slurm.nodes_of(slurm.submit(*advice.split()))

    alone = slurm.nodes_of(slurm.submit("-N2"))
    run("import", "topology", "--from", "slurm")
    wait_for(slurm.is_idle)
    assert advised() == ["gpu06", "gpu08"]
    assert len(switches(["gpu06", "gpu08"])) <= len(switches(alone))

    busy = running(slurm, "--nodelist=gpu[06-08]")
    assert advised() == ["gpu03", "gpu04"]
    slurm.run("scancel", busy)


def test_tiers_by_switch_keep_a_large_job_whole(slurm, run):
    run("import", "topology", slurm.folder / "topology.conf")
    run("sync", "slurm", "--by", "switch", "--apply")
    assert slurm.nodes_of(slurm.submit("--constraint=hearank_safe", "-N4")) == NODES[4:]
    run("sync", "slurm", "--not-risky", "--apply")
    assert slurm.nodes_of(slurm.submit("--constraint=hearank_not_risky", "-N7")) == [NODES[0], *NODES[2:]]
    run("sync", "slurm", "--undo", "--apply")
    assert "hearank" not in str(slurm.nodes())


@pytest.mark.real_clock
def test_a_node_killed_under_a_job_is_one_incident_and_one_interruption(slurm, run, hearank, store, tmp_path):
    job = running(slurm, "--nodelist=gpu[01-04]", "--no-requeue", "--job-name=zq|name\nx")
    slurm.run("scontrol", "update", "NodeName=gpu03", "State=DOWN", "Reason=Not responding")
    accounted(slurm, job, "NODE_FAIL")
    wait_for(lambda: "gpu03" in slurm.run("sacctmgr", "-n", "show", "event"))
    killed = now()
    wait_for(lambda: now() > killed + timedelta(seconds=1))
    run("ingest")

    def counts():
        incidents = load_history(store, Settings()).failures.filter("opens_incident")["host"].to_list()
        return incidents, json.loads(run("impact", "jobs", "--format", "json"))["interruptions"]

    assert counts() == (["gpu03.dc.example"], 1)
    assert read_killed(store).select(pl.col("user", "name").str.contains("^[0-9a-f]{12}$")).rows() == [(True, True)]
    plain = ["-P", "-o", "JobID,Start,End,State,NodeList,User,JobName"]
    for form in (plain, [*plain, "--delimiter=|4711|"], ["--json"]):
        run("import", "jobs", "-", stdin=slurm.run("sacct", "-a", "-D", "-S", "now-1hours", *form))
        assert counts() == (["gpu03.dc.example"], 1)
    slurm.run("scontrol", "update", "NodeName=gpu03", "State=RESUME")


@pytest.mark.real_clock
def test_a_heterogeneous_job_is_one_job_while_it_runs_and_once_it_is_killed(slurm, run, store):
    parts = ["--no-requeue", "-w", "gpu05", "--wrap", "sleep 600", ":", "--no-requeue", "-N2", "-w", "gpu[06-07]"]
    job = slurm.run("sbatch", "--parsable", *parts)
    accounted(slurm, job, "RUNNING", 2)

    def answer():
        found = json.loads(run("job", int(job) + 1, "--format", "json"))
        return found["job"], found["state"], found["hosts"], [one["host"] for one in found["suspects"][:1]]

    assert answer() == (job, "RUNNING", HOSTS[4:7], [])
    slurm.run("scontrol", "update", "NodeName=gpu07", "State=DOWN", "Reason=bad fan | rack 2\nsee the ticket")
    try:
        accounted(slurm, job, "NODE_FAIL", 2)
        wait_for(lambda: "bad fan" in slurm.run("sacctmgr", "-n", "show", "event"))
        killed = now()
        wait_for(lambda: now() > killed)
        assert answer() == (job, "NODE_FAIL", HOSTS[4:7], [HOSTS[6]])
        run("ingest")
    finally:
        slurm.run("scontrol", "update", "NodeName=gpu07", "State=RESUME")
    assert read_killed(store).filter(pl.col("hosts").str.contains("05"))["hosts"].to_list() == ["gpu[05-07]"]
    failures = load_history(store, Settings()).failures.filter(pl.col("host").is_in(HOSTS[4:]))
    assert failures.select("host", "detail").rows() == [(HOSTS[6], "bad fan | rack 2 see the ticket")]


@pytest.mark.real_clock
@pytest.mark.parametrize("how", ["set down", pytest.param("stopped", marks=pytest.mark.long)])
def test_a_job_whose_host_is_stopped_gets_its_answer_before_anything_is_pulled(slurm, run, store, how):
    if how == "stopped":
        slurm.conf.write_text(slurm.conf.read_text() + "SlurmdTimeout=10\n")
        slurm.reconfigure()
    job = accounted(slurm, running(slurm, "--nodelist=gpu[01-04]", "--requeue", "--time=120"), "RUNNING")
    other = accounted(slurm, running(slurm, "--nodelist=gpu[05-07]"), "RUNNING")
    run("import", "failures", "-", stdin=f"host,start,xid,end\ngpu02,{now() - timedelta(hours=3):%FT%T},79,")
    stored = store.version()

    advice = json.loads(run("job", job, "--format", "json"))
    assert (advice["state"], advice["hosts"], advice["suspects"]) == ("RUNNING", HOSTS[:4], [])
    assert [(swap["host"], swap["spare"]) for swap in advice["swaps"]] == [(HOSTS[1], HOSTS[7])]
    assert 1 < advice["outlook"]["horizon_days"] * 24 <= 2

    slurmd = int((slurm.folder / "slurmd-gpu03.pid").read_text())
    try:
        if how == "stopped":
            os.kill(slurmd, signal.SIGSTOP)
        else:
            slurm.run("scontrol", "update", "NodeName=gpu03", "State=DOWN", "Reason=Not responding")
        wait_for(lambda: "NODE_FAIL" in slurm.run("sacct", "-X", "-D", "-j", job, "-o", "State"))
        wait_for(lambda: "Unknown" in slurm.run("sacctmgr", "-n", "show", "event", "Nodes=gpu03", "format=TimeEnd"))
        first, *rest = run("job", job).splitlines()
        assert first.startswith(f"{HOSTS[2]} killed")
        assert "  --exclude='gpu[02-03]'" in rest
        assert store.version() == stored
    finally:
        os.kill(slurmd, signal.SIGCONT)
        slurm.run("scancel", job, other)
        slurm.run("scontrol", "update", "NodeName=gpu03", "State=RESUME")


@pytest.mark.long
@pytest.mark.real_clock
def test_an_array_is_answered_by_its_task_that_failed_before_and_after_a_pull(slurm, run):
    job = slurm.run("sbatch", "--parsable", "--array=0-2", "--wrap", "sleep 1; test $SLURM_ARRAY_TASK_ID != 1")
    states = ["COMPLETED", "COMPLETED", "FAILED"]
    wait_for(lambda: sorted(slurm.run("sacct", "-nX", "-j", job, "-o", "State").split()) == states)
    ended = now() + timedelta(seconds=1)
    wait_for(lambda: now() > ended)

    def answer(*options):
        found = json.loads(run("job", job, "--format", "json", *options))
        return found["job"], [attempt["state"] for attempt in found["attempts"]]

    assert answer() == (f"{job}_1", ["FAILED"])
    run("ingest")
    assert answer() == answer("--as-of", now().isoformat()) == (f"{job}_1", ["FAILED"])
