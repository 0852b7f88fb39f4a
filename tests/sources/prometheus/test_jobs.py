"""Kubernetes jobs, from made-up series on real servers. Each `site` is a cluster of its own, chosen by `match`."""

from functools import partial

import polars as pl
import pytest

from hearank.core import EARLIEST, LATEST, UnknownNameError
from hearank.queries.doctor import diagnose
from hearank.queries.job import finding
from hearank.settings import Settings
from hearank.sources.prometheus.jobs.gangs import Gang
from hearank.sources.prometheus.jobs.reading import busy_hosts, find_job
from hearank.store import Store
from hearank.store.attempts import read_attempts
from hearank.store.pod_jobs import read_pod_job
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.gateway import gateway
from tests.support.pods import Cluster
from tests.support.prometheus import DAY, HOUR, START, Series, at, module_server, prometheus, victoria_metrics

END = 4 * HOUR
KUEUE, VOLCANO = "label_kueue_x_k8s_io_pod_group_name", "annotation_scheduling_k8s_io_group_name"
RESTART = "label_jobset_sigs_k8s_io_restart_attempt"


def troubles(k8s):
    """Jobs that end in each way. Those whose nodes have trouble have them to themselves."""
    k8s.gpu_hosts(f"n{number}" for number in range(1, 10))

    def pair(name, first, second, *, start=10, nodes=("n1", "n2")):
        for number, (node, fate) in enumerate(zip(nodes, (first, second), strict=True)):
            k8s.pod(f"{name}-{number}", node, start - 1 + number, owner=f"PyTorchJob/{name}", **fate)

    killed = {"end": 31, "ending": "Error", "gone": 32.5}
    pair("done", {"end": 30, "ending": "Completed"}, {"end": 30.5})
    pair("bug", {"end": 44.5, "ending": "Error"}, {"end": 46, "deleted": 44.6})
    pair("memory", {"end": 30, "ending": "OOMKilled"}, {"end": 30.5, "ending": "Error"})
    pair("deleted", killed | {"deleted": 30}, killed | {"deleted": 30})
    pair("one-deleted", killed | {"deleted": 30}, {"end": 31.5, "ending": "Error"})
    pair("vanished", {"end": 30.5}, {"end": 30.5})
    pair("preempted", killed | {"deleted": 30, "reason": "PreemptionByScheduler"}, {"end": 29.8, "ending": "Error"})

    k8s.node("n3", "cordoned", 28)
    k8s.node("n3", "unknown", 32, 40)
    drained = {"end": 30.5, "deleted": 29.5, "reason": "EvictionByEvictionAPI"}
    pair("drained", drained, {"end": 29.8, "ending": "Error"}, nodes=("n3", "n2"))
    # Its pod stays for good, and its peer waits for it.
    k8s.node("n4", "unknown", 61)
    stuck = {"deleted": 66, "reason": "DeletionByTaintManager"}
    pair("dead-node", stuck, {"end": 80, "ending": "Error"}, nodes=("n4", "n2"))
    k8s.node("n5", "unknown", 31, 50)
    pair("peer-first", {"deleted": 30.2, "gone": 50}, {"end": 30, "ending": "Error"}, nodes=("n5", "n2"))
    k8s.node("n6", "unknown", 20, 22)
    pair("blip", {"end": 30, "ending": "Error"}, {"end": 30, "ending": "Error"}, nodes=("n6", "n2"))
    k8s.node("n7", "unknown", 32, 34)
    pair("scaled-down", {"end": 30, "ending": "Error"}, {"end": 30, "ending": "Error"}, nodes=("n7", "n2"))
    k8s.node("n8", "false", 30, 32)
    k8s.node("n8", "unknown", 32, 34)
    pair("shut-down", {"end": 30.2, "ending": "Error"}, {"end": 31, "ending": "Error"}, nodes=("n8", "n2"))
    pair("hung", {"end": 20, "ending": "Error", "gone": 22}, {"end": 200.5})


TROUBLES = {
    "done": [("n[1-2]", 10, 30, "COMPLETED", None)],
    "bug": [("n[1-2]", 10, 44.5, "FAILED", None)],
    "memory": [("n[1-2]", 10, 30, "OUT_OF_MEMORY", None)],
    "deleted": [("n[1-2]", 10, 30, "CANCELLED", None)],
    "one-deleted": [("n[1-2]", 10, 30, "CANCELLED", None)],
    "vanished": [("n[1-2]", 10, 30, "CANCELLED", None)],
    "preempted": [("n[1-2]", 10, 29.8, "PREEMPTED", None)],
    "drained": [("n[2-3]", 10, 29.8, "PREEMPTED", None)],
    "dead-node": [("n[2,4]", 10, 66, "NODE_FAIL", "n4")],
    "peer-first": [("n[2,5]", 10, 30, "NODE_FAIL", "n5")],
    "blip": [("n[2,6]", 10, 30, "FAILED", None)],
    "scaled-down": [("n[2,7]", 10, 30, "FAILED", None)],
    "shut-down": [("n[2,8]", 10, 30.2, "PREEMPTED", None)],
    "hung": [("n[1-2]", 10, 20, "FAILED", None)],
}


def systems(k8s):
    """Each system's way to make a gang, and to start it again."""
    k8s.gpu_hosts(f"N{number}.example.org" for number in range(1, 4))

    def done(name, node, owner=None, start=10, end=30, **more):
        k8s.pod(name, node, start, end, "Completed", owner=owner, **more)

    for number, node in enumerate(("n1", "n2")):
        k8s.job(f"set-workers-{number}", 0, 50.5, "JobSet/set")
        k8s.job(f"set-workers-{number}", 51, 130, "JobSet/set")
        k8s.pod(f"set-workers-{number}-0-bcdfg", node, 10, 50.5, owner=f"Job/set-workers-{number}")
        done(f"set-workers-{number}-0-hjklm", node, f"Job/set-workers-{number}", 52, 110)
        done(f"plain-{number}", node, "Job/plain")
        done(f"queue-{number}", node, "Job/queue")
        done(f"volcano-worker-{number}", node, "Job/volcano")
        done(f"kueue-{number}", node, **{KUEUE: "kueue"})
        done(f"grouped-{number}", node, **{VOLCANO: "grouped"})
        k8s.pod(f"mpi-worker-{number}", node, 10, 31, owner="MPIJob/mpi", deleted=30.2)
        done(
            f"in-place-{number}",
            node,
            "PyTorchJob/in-place",
            end=150,
            restarts=[40 + 9 * number, 60 + number, 104 + number],
        )
        done(f"ancient-{number}", node, "TFJob/ancient", -90 * DAY, 130)
    k8s.job("plain", 0, 50, completions=2, parallelism=2)
    k8s.job("queue", 0, 50, completions=100, parallelism=2)
    k8s.job("mpi-launcher", 0, 50, "MPIJob/mpi")
    k8s.pod("mpi-launcher-bcdfg", "cpu-1", 11, 30, "Error", owner="Job/mpi-launcher", resource="cpu")
    k8s.pod("lws-0", "n1", 10, 30, "Error", owner="StatefulSet/lws", gone=32)
    k8s.pod("lws-0-1", "n2", 10, 31, owner="StatefulSet/lws-0")
    k8s.pod("lws-1", "n3", 10, owner="StatefulSet/lws")
    k8s.pod("replaced-0", "n1", 10, owner="PyTorchJob/replaced")
    k8s.pod("replaced-1", "n2", 10, 100, "Error", owner="PyTorchJob/replaced", gone=102)
    k8s.pod("replaced-1", "n3", 103, owner="PyTorchJob/replaced")
    done("plain-0", "n3", "Job/plain", namespace="other")
    done("no-gpu", "n1", resource="nvidia_com_hostdev")
    done("service-abc", "n1", "ReplicaSet/service")
    done("elsewhere", "stranger-1")


BOTH = "N1.example.org,N2.example.org"
SYSTEMS = {
    "set": [(BOTH, 10, 50, "POD_GONE", None), (BOTH, 52, 110, "COMPLETED", None)],
    **{name: [(BOTH, 10, 30, "COMPLETED", None)] for name in ("plain", "volcano", "kueue", "grouped")},
    "queue-0": [("N1.example.org", 10, 30, "COMPLETED", None)],
    "queue-1": [("N2.example.org", 10, 30, "COMPLETED", None)],
    "mpi": [(BOTH, 11, 30, "FAILED", None)],
    "in-place": [
        (BOTH, 10, 40, "FAILED", None),
        (BOTH, 49, 60, "FAILED", None),
        (BOTH, 61, 104, "FAILED", None),
        (BOTH, 105, 150, "COMPLETED", None),
    ],
    "ancient": [(BOTH, -90 * DAY, 130, "COMPLETED", None)],
    "lws-0": [(BOTH, 10, 30, "FAILED", None)],
    "replaced": [(BOTH, 10, 100, "FAILED", None)],
    "other/plain": [("N3.example.org", 10, 30, "COMPLETED", None)],
}


def restarts(k8s):
    """Gangs whose first pod is gone by the next scrape. Each has two nodes to itself, and all are over in an hour."""
    went, stopped = {"end": 30.5}, {"end": 32, "deleted": 30.5}
    k8s.gpu_hosts(f"{name}-{number}" for name in RESTARTS for number in range(3))

    def gang(name, kind="Job", first=went, second=stopped, back=33, onto=0, counts=(None, None), anew=True):
        owner = f"{name}-workers" if kind == "JobSet" else name
        if kind == "JobSet":
            for span in [(20, 32), (back - 0.5, 45)] if anew else [(20, 45)]:
                k8s.job(owner, *span, f"JobSet/{name}")

        def pod(turn, number, node, start, **fate):
            drawn = f"-{turn}" if kind in ("JobSet", "batch") else ""
            labels = {} if counts[turn] is None else {RESTART: str(counts[turn])}
            whose = f"{kind if kind.endswith('Job') else 'Job'}/{owner}"
            k8s.pod(f"{name}-{number}{drawn}", f"{name}-{node}", start, owner=whose, **fate, **labels)

        for number, fate in enumerate((first, second)):
            pod(0, number, number, 20, **fate)
            if back:
                pod(1, number, number or onto, back, end=44, ending="Completed", gone=46)

    gang("jobset", "JobSet")
    gang("volcano", onto=2, counts=(0, 1))
    gang("kubeflow", "PyTorchJob", second={"end": 35, "ending": "Error", "gone": 35.5}, back=None)
    k8s.pod("kubeflow-0", "kubeflow-0", 31, 40, owner="PyTorchJob/kubeflow", deleted=39)
    gang("glimpsed", "JobSet", {"end": 30.6, "ending": "Error", "deleted": 30.7, "gone": 31.5})
    gang("memory", "JobSet", {"end": 30.6, "ending": "OOMKilled", "deleted": 30.7, "gone": 31.5})
    gang("counted", "JobSet", back=40, counts=(9, 10))
    gang("gave-up", "batch", back=None)
    k8s.job_status("gave-up", "status_failed", 30.5, 50, reason="BackoffLimitExceeded")

    # A person deletes a pod, which stops at once and is replaced.
    gang("volcano-by-hand")
    gang("set-by-hand", "JobSet", second={"end": 40}, back=None, anew=False)
    k8s.pod("set-by-hand-0-1", "set-by-hand-0", 31, 40, owner="Job/set-by-hand-workers")
    k8s.job_status("set-by-hand-workers", "status_failed", 30.5, 45)
    gang("all-by-hand", "JobSet", second=went, anew=False)
    gang("ended-by-hand", "batch", went | {"policy": "Never"}, back=None)
    k8s.job_status("ended-by-hand", "status_failed", 30.5, 50, reason="BackoffLimitExceeded")

    gang("set-applied-again", "JobSet", second=went)
    gang("set-failed-by-hand", "JobSet", back=None, anew=False)
    k8s.job_status("set-failed-by-hand-workers", "status_failed", 30.5, 32, reason="BackoffLimitExceeded")

    gang("deadline", "batch", back=None)
    k8s.job_status("deadline", "status_failed", 30.5, 50, reason="DeadlineExceeded")
    gang("submitted-again", "JobSet", counts=(1, 0))
    gang("applied-again", "batch")
    gang("waited", back=40)
    gang("pod-deleted", "JobSet", stopped, {"end": 31.5})
    k8s.job_status("pod-deleted-workers", "status_failed", 30.5, 32)
    gang("suspended", "JobSet")
    k8s.job_status("suspended-workers", "status_suspended", 30.5, 32)
    gang("displaced", onto=2, counts=(0, 1))
    k8s.pod("urgent", "displaced-0", 31, namespace="other")
    gang("drained", onto=2, counts=(0, 1))
    k8s.node("drained-0", "cordoned", 29, 40)


RESTARTS = {
    **dict.fromkeys(("jobset", "volcano", "glimpsed", "counted", "gave-up"), "POD_GONE"),
    **dict.fromkeys(("set-applied-again", "set-failed-by-hand"), "POD_GONE"),
    **{"memory": "OUT_OF_MEMORY", "deadline": "TIMEOUT", "ended-by-hand": "CANCELLED"},
    **dict.fromkeys(("kubeflow", "volcano-by-hand", "set-by-hand", "all-by-hand"), "REQUEUED"),
    **dict.fromkeys(
        ("submitted-again", "applied-again", "waited", "pod-deleted", "suspended", "displaced", "drained"), "REQUEUED"
    ),
}


def made_series():
    made = Series()
    restarts(Cluster(HOUR + 1, made, honoured=False, site="restarts"))
    troubles(Cluster(END, made, site="new"))
    troubles(Cluster(END, made, old=True, replicas=2, honoured=False, site="old"))
    systems(Cluster(END, made, site="systems"))
    sparse = Cluster(END, made, away=(50, 130), without=["kube_pod_container_state_started"], site="sparse")
    sparse.gpu_hosts(["n1"])
    sparse.pod("outlasts", "n1", 10, 150, "Error")
    Cluster(END, made, site="slurm").gpu_hosts(["n1"])
    return made


address = module_server(made_series)


def settings_of(url, site, **more):
    return Settings(prometheus={"url": url, "match": {"site": site}, "telemetry": False, **more})


def pulled(folder, settings, *spans):
    store = Store.open(folder / "store", create=True)
    for first, last in spans or [(0, END)]:
        ingest(store, settings, start=at(first), end=at(last), again=True)
    # The store has only hashes of the ids, so they are named again by asking for each.
    names = {name if "/" in name else f"ml/{name}" for name in (*TROUBLES, *SYSTEMS, *RESTARTS, "outlasts")}
    ids = {stored: name for name in names for stored in read_pod_job(store, name)["job"]}
    return read_attempts(store, EARLIEST, LATEST).with_columns(pl.col("job").replace(ids))


def by_job(attempts):
    minutes = ((pl.col("start", "end") - START).dt.total_seconds() / 60).round(1)
    rows = attempts.select(pl.col("job").str.strip_prefix("ml/"), "hosts", minutes, "state", "failed_host")
    return rows.sort("start").rows_by_key("job")


@pytest.mark.parametrize("site", ["new", "old"])
def test_only_a_pods_own_failure_or_its_nodes_death_is_a_failure(address, tmp_path, site):
    attempts = pulled(tmp_path, settings_of(address, site))
    expected = TROUBLES | {"vanished": [("n[1-2]", 10, 30.2, "CANCELLED", None)]} if site == "old" else TROUBLES
    assert by_job(attempts) == expected
    assert set(attempts["gpus"]) == {16}


def test_no_deleted_pod_is_called_failed_even_if_its_controller_takes_it_so(address, tmp_path):
    attempts = by_job(pulled(tmp_path, settings := settings_of(address, "restarts"), (0, HOUR)))
    assert {name: tries[0][3] for name, tries in attempts.items()} == RESTARTS
    for name in ("volcano", "displaced"):
        assert by_job(find_job(settings.servers()[0], f"ml/{name}", at(HOUR))) == {name: attempts[name]}


def test_the_hosts_whose_gpus_a_pod_holds_are_no_spares(address, store, monkeypatch):
    monkeypatch.setattr(finding, "now", lambda: at(45))
    assert finding.held_names(store, settings_of(address, "restarts"), None) == ["displaced-0"]
    assert finding.held_names(store, settings_of(address, "slurm"), None) is None
    assert "N1.example.org" in busy_hosts(settings_of(address, "systems").servers()[0], at(20))


def test_each_systems_pods_make_a_gang_and_each_restart_an_attempt(address, tmp_path):
    assert by_job(pulled(tmp_path, settings_of(address, "systems"))) == SYSTEMS


@pytest.mark.long
@pytest.mark.parametrize(("site", "expected"), [("new", TROUBLES), ("systems", SYSTEMS)])
def test_overlapping_pulls_in_any_order_equal_one(address, tmp_path, site, expected):
    assert by_job(pulled(tmp_path, settings_of(address, site), (170, END), (0, 67), (50, 190))) == expected


def test_a_job_outlasts_a_gap_in_kube_state_metrics(address, tmp_path):
    assert by_job(pulled(tmp_path, settings_of(address, "sparse"))) == {"outlasts": [("n1", 10, 150, "FAILED", None)]}


def test_a_job_is_found_while_it_runs_or_as_soon_as_it_dies(address):
    def found(site, job, minute):
        return by_job(find_job(settings_of(address, site).servers()[0], job, at(minute)))

    assert found("old", "ml/bug", 40) == {"bug": [("n[1-2]", 10, None, "RUNNING", None)]}
    assert found("old", "ml/bug", 45.5) == {"bug": TROUBLES["bug"]}
    assert found("new", "hung", 100) == {"hung": TROUBLES["hung"]}
    running = ("N1.example.org,N3.example.org", 103, None, "RUNNING", None)
    assert found("systems", "ml/replaced", 120) == {"replaced": [*SYSTEMS["replaced"], running]}
    assert found("systems", "plain", 60).keys() == {"plain", "other/plain"}
    assert found("systems", 'ml"}/plain', 60) == found("systems", "ml/nothing", 60) == {}


def test_the_question_joins_what_is_stored_to_what_the_server_says_now(address, tmp_path, monkeypatch):
    pulled(tmp_path, settings := settings_of(address, "systems"), (0, HOUR))
    monkeypatch.setattr(finding, "now", lambda: at(120))
    find = partial(finding.find_job, Store.open(tmp_path / "store"), settings, at=None, as_of=None)
    assert find("ml/in-place")["state"].to_list() == ["FAILED", "FAILED", "FAILED", "RUNNING"]
    assert find("mpi").select("id", "state").rows() == [("mpi", "FAILED")]
    with pytest.raises(UnknownNameError, match="NAMESPACE/plain"):
        find("plain")


@pytest.mark.parametrize(
    ("site", "codes"),
    [
        ("new", {"jobs.ok"}),
        ("systems", {"jobs.ok", "jobs.hosts-unmatched", "jobs.restarts-uncounted"}),
        ("sparse", {"jobs.ok", "jobs.ungrouped"}),
        ("slurm", {"jobs.none"}),
    ],
)
def test_doctor_says_what_it_found(address, site, codes):
    found = diagnose(None, settings_of(address, site, first_pull="1d"), at(HOUR))
    assert {one.code for one in found if one.code.startswith("jobs.")} == codes


@pytest.mark.long
def test_a_server_without_pods_is_asked_once_and_a_poll_asks_nothing(address, tmp_path):
    asked = []

    def note(exchange):
        asked.append(exchange.path)
        exchange.forward()

    with gateway(address, note) as proxy:
        assert pulled(tmp_path / "slurm", settings_of(proxy.url, "slurm"), (0, HOUR)).is_empty()
        assert sum("kube_pod" in path for path in asked) == 1
        assert pulled(tmp_path, settings := settings_of(proxy.url, "new"), (0, HOUR)).height
        asked.clear()
        assert poll_sources(Store.open(tmp_path / "store"), settings, None, at(70)) == ([], [])
    assert {"kube_pod" in path for path in asked} == {False}


def test_a_server_that_refuses_these_queries_is_still_ingested(address, store):
    def refuse(exchange):
        if "count_values" in exchange.path:
            exchange.reply(400, b'{"status": "error", "error": "unsupported"}')
        else:
            exchange.forward()

    with gateway(address, refuse) as proxy:
        (pull,) = ingest(store, settings_of(proxy.url, "new"), start=at(0), end=at(HOUR))
    assert pull.end == at(HOUR)
    assert "jobs.unread" in {one.code for one in pull.diagnostics}


@pytest.mark.long
def test_pods_are_read_in_halves_from_a_server_with_a_low_limit(tmp_path):
    k8s = Cluster(2 * HOUR, site="busy")
    k8s.gpu_hosts(["n1"])
    for number in range(600):
        k8s.pod(f"short-{number}", "n1", number % 90, number % 90 + 2, "Completed")
    with prometheus(tmp_path, k8s.made.write(tmp_path / "series.om"), "--query.max-samples=3000") as url:
        attempts = pulled(tmp_path, settings_of(url, "busy"), (0, 2 * HOUR))
    assert attempts["state"].to_list() == ["COMPLETED"] * 600


@pytest.mark.long
def test_victoria_metrics_gives_the_same(tmp_path):
    with victoria_metrics(tmp_path, made_series()) as url:
        assert by_job(pulled(tmp_path / "new", settings_of(url, "new"))) == TROUBLES
        assert by_job(pulled(tmp_path / "systems", settings_of(url, "systems"))) == SYSTEMS
        restarted = by_job(pulled(tmp_path / "restarts", settings_of(url, "restarts"), (0, HOUR)))
        assert {name: tries[0][3] for name, tries in restarted.items()} == RESTARTS


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("llama-70b-x7k2p", "llama-70b"),
        ("nightly-29012345", "nightly"),
        ("sweep-3-9f8e7d6c", "sweep"),
        ("my-train", "my-train"),
    ],
)
def test_the_runs_of_one_program_share_a_base_name(name, base):
    assert Gang("", "ml", name).base_name == base
