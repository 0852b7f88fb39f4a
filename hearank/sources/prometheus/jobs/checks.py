"""What a server can tell of Kubernetes jobs, and what would let it tell more."""

import re
from collections.abc import Iterator
from datetime import datetime

from hearank.core import HOUR, Diagnostic, Subject, count_of, some_of
from hearank.domain.liveness import Memory
from hearank.sources.prometheus.jobs import pods as series
from hearank.sources.prometheus.jobs.gangs import JOBSET, POD_GROUPS, RESTARTS, Gang
from hearank.sources.prometheus.jobs.reading import is_on_gpu_hosts, roster_of, unmatched
from hearank.sources.prometheus.liveness.catalogue import CONDITIONS
from hearank.sources.prometheus.scope import Scope

_NEEDED = (series.REQUESTS, series.INFO, series.START, series.PHASE)
_HELPFUL = {
    series.OWNER: "a gang's pods are each a job",
    series.CONTAINER_START: "restarts in place are unseen",
    CONDITIONS: "a dead node is not named",
}
_ALLOW_LISTS = (
    "--metric-labels-allowlist=pods=[kueue.x-k8s.io/pod-group-name,jobset.sigs.k8s.io/jobset-name,"
    "jobset.sigs.k8s.io/restart-attempt]",
    "--metric-annotations-allowlist=pods=[scheduling.k8s.io/group-name,volcano.sh/job-retry-count]",
)


def check_jobs(scope: Scope, at: datetime) -> Iterator[Diagnostic]:
    """Nothing is said of a server that knows no pods, since it may well watch Slurm."""
    names = {name.lower() for name in scope.client.metric_names((at - HOUR, at))}
    if not any(name.startswith("kube_pod_") for name in names):
        return
    url, subject, keep = scope.server.url, Subject("source", scope.server.key), "Have it keep what is missing."
    if lacking := [name for name in _NEEDED if name not in names]:
        message = f"{url} has no {some_of(lacking, len(lacking))}, so no Kubernetes job is read."
        yield Diagnostic("jobs.series-missing", "warning", subject, message, keep)
        return
    at = at.replace(microsecond=0)
    gangs = series.read_looks(scope, (at, at), HOUR)[at.timestamp()].gangs()
    roster = roster_of(scope.client, (at - HOUR, at), Memory())
    known = {gang: pods for gang, pods in gangs.items() if is_on_gpu_hosts(roster, pods)}
    pods = [pod for own in known.values() for pod in own]
    found = f"{url} has {count_of(len(known), 'Kubernetes job')} with GPUs in the last hour"
    if known:
        largest = max(sorted(known), key=lambda gang: len(known[gang])).job
        yield Diagnostic("jobs.ok", "ok", subject, f"{found}, of {count_of(len(pods), 'pod')}, such as {largest}.")
    elif not gangs:
        remedy = "A job's pods ask for nvidia.com/gpu or amd.com/gpu. A Deployment's or a DaemonSet's are no job."
        yield Diagnostic("jobs.none", "info", subject, f"{found}.", remedy)
    if strangers := {pod.labels["node"] for gang in gangs.keys() - known.keys() for pod in gangs[gang] if pod.gpus}:
        yield unmatched(scope.server, strangers)
    for name, loss in _HELPFUL.items():
        if name not in names:
            yield Diagnostic("jobs.series-missing", "info", subject, f"{url} has no {name}, so {loss}.", keep)

    is_counted = any(label in pod.labels for pod in pods for label in RESTARTS)
    if not is_counted and (unsure := sorted(gang.job for gang in known if _deletes_failed_pods(gang, known[gang][0]))):
        message = f"No label counts the restarts of {some_of(unsure, 3)}, so a failure and a deletion may look alike."
        remedy = f"Add these to kube-state-metrics' flags, and keep {series.JOB_CREATED}."
        yield Diagnostic("jobs.restarts-uncounted", "info", subject, message, remedy, _ALLOW_LISTS)

    is_labelled = any(label in pod.labels for pod in pods for label in (JOBSET, *POD_GROUPS))
    unsure = [
        gang.job
        for gang, own in sorted(known.items())
        for kind in [own[0].labels.get("owner_kind", "").lower()]
        if (
            series.JOB_OWNER not in names
            if kind == "job"
            else gang.name == own[0].labels["pod"] and kind != "statefulset"
        )
    ]
    if unsure and not is_labelled:
        message = f"No owner says whether {some_of(unsure, 3)} work with other pods, so each counts as a job."
        remedy = "If Kueue, Volcano or JobSet groups them, add these to kube-state-metrics' flags."
        yield Diagnostic("jobs.ungrouped", "info", subject, message, remedy, _ALLOW_LISTS)


def _deletes_failed_pods(gang: Gang, pod: series.Pod) -> bool:
    """A JobSet does, and so does Volcano, whose pods are JOB-TASK-INDEX."""
    is_volcanos = re.fullmatch(rf"{re.escape(gang.name)}-.+-[0-9]{{1,4}}", pod.labels["pod"])
    return gang.is_jobset_of(pod.labels) or (bool(is_volcanos) and pod.labels.get("owner_kind", "").lower() == "job")
