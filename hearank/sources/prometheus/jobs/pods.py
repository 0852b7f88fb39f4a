"""What became of the pods that asked for GPUs. The server sums up each one's samples, so an answer has a row a pod."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from hearank.core import HOUR, Span
from hearank.sources.connection import TooLargeError
from hearank.sources.prometheus.client import Series
from hearank.sources.prometheus.jobs.gangs import JOBSET, PARENTS, POD_GROUPS, QUEUE, RESTARTS, Gang, gang_name
from hearank.sources.prometheus.liveness.roster import grouping
from hearank.sources.prometheus.scope import FILTER, Scope

REQUESTS, INFO, OWNER = "kube_pod_container_resource_requests", "kube_pod_info", "kube_pod_owner"
START, PHASE, COMPLETION = "kube_pod_start_time", "kube_pod_status_phase", "kube_pod_completion_time"
CONTAINER_START, DELETION = "kube_pod_container_state_started", "kube_pod_deletion_timestamp"
DISRUPTION, JOB_OWNER, JOB_CREATED = "kube_pod_status_disruption_reason", "kube_job_owner", "kube_job_created"

# Whole, shared or sliced, or named for the model. Network cards and GPU memory are resources of these vendors too.
_GPUS = 'resource=~"(?i)(nvidia|amd)_com_(gpu(_shared)?|(mig_|(g?[abhlv]|t|mi)[0-9]).*)"'
_FINISHED = 'phase=~"(?i)Succeeded|Failed"'
# An MPIJob's workers only wait for commands. It is their launcher that fails or succeeds, and it asks for no GPU.
_LAUNCHERS = ('owner_kind=~"(?i)MPIJob"', 'owner_name=~".+-launcher(-[0-9]+)?"')
# Prometheus renames these where the scraped target has them too.
_RENAMED = ("namespace", "pod", "node", "container")
_EXPORTED = "exported_"
_OF_CLUSTERS = ("heard", "dating_containers")
_PODS_AN_ANSWER = 20_000
_HALVINGS = [f".*[{digits}].{{{place}}}" for place in (0, 1) for digits in ("0-7", "0-389ab", "014589cd", "02468ace")]


@dataclass(slots=True)
class Pod:
    """Times are in epoch seconds."""

    labels: dict[str, str] = field(default_factory=dict)
    gpus: dict[str, float] = field(default_factory=dict)  # of each container that has any
    starts: dict[str, set[float]] = field(default_factory=dict)  # of each container's runs
    endings: dict[tuple[str, str], float] = field(default_factory=dict)  # samples, by container and phase or reason
    reasons: set[str] = field(default_factory=set)  # in lower case, as `endings` are
    started: float | None = None
    seen: float | None = None  # when it was last there and unfinished, up to a minute early
    completed: float | None = None
    deleted: float | None = None  # when it was first seen to be on its way out
    samples_deleted: float = 0
    restarted_for_memory: float = 0
    is_never_restarted: float = 0


@dataclass
class Look:
    """The pods of a stretch of time."""

    pods: defaultdict[str, Pod] = field(default_factory=lambda: defaultdict(Pod))
    parents: dict[tuple[str, str, str], tuple[str, str]] = field(default_factory=dict)  # of Jobs: its kind and name
    heard: dict[str, float] = field(default_factory=dict)  # each cluster's last sample of any pod, if that is recent
    dating_containers: set[str] = field(default_factory=set)  # the clusters that say when containers start

    def gangs(self) -> dict[Gang, list[Pod]]:
        found = defaultdict(list)
        for pod in self.pods.values():
            labels = pod.labels
            if {"namespace", "pod", "node"} <= labels.keys():
                home = labels["cluster"], labels["namespace"]
                is_jobs = labels.get("owner_kind", "").lower() == "job"
                if name := gang_name(labels, self.parents.get((*home, labels["owner_name"])) if is_jobs else None):
                    found[Gang(*home, name)].append(pod)
        return {gang: pods for gang, pods in found.items() if any(pod.gpus for pod in pods)}


class Queries:
    """Each sums up the `length` before its time. Replicas of kube-state-metrics merge, since a pod is its uid."""

    def __init__(self, scope: Scope, length: timedelta, matchers: Sequence[str] = ()) -> None:
        self._scope, self._matchers, self._length = scope, matchers, f"{length.total_seconds():.0f}s"
        # Finished pods may be left lying for weeks.
        self._unless_old = f" unless on (uid) ({self._select(PHASE, _FINISHED)} offset {self._length} == 1)"
        self._gpus = f"({self._over('last', REQUESTS, _GPUS)} > 0)"

    def count(self) -> str:
        """Of all pods, since the server goes through them all. It has no value unless some ask for GPUs."""
        pods = f"count(count by (uid) ({self._over('last', REQUESTS)}))"
        return f"{pods} and on () count({self._gpus}{self._unless_old})"

    def facts(self) -> Iterator[tuple[str, str]]:
        """The field of `Pod` or `Look` that each fills, and the query."""
        over, select, length = self._over, self._select, self._length
        launchers = " or ".join(over("last", OWNER, one) for one in _LAUNCHERS)
        wanted = f"(({self._gpus} or {launchers}) and on (uid) {over('last', START)}{self._unless_old})"

        def each(merge: str, query: str, *labels: str) -> str:
            return f"{merge} by {self._by('uid', *labels)} ({query}) and on (uid) {wanted}"

        described = " or ".join(over("last", name) for name in (INFO, OWNER))
        names = "namespace", "pod", "node", "owner_kind", "owner_name"
        yield "labels", each("count", described, *names)
        for metric in ("kube_pod_labels", "kube_pod_annotations"):
            own = [label for label in (JOBSET, *POD_GROUPS, *RESTARTS) if label.split("_")[0] in metric]
            yield "labels", each("count", " or ".join(over("last", metric, f'{one}!=""') for one in own), *own)
        yield "gpus", each("sum", f"max by {self._by('uid', 'container', 'resource')} ({self._gpus})", "container")
        yield "started", each("max", over("last", START))
        yield "starts", each("min", over("min", CONTAINER_START), "container")
        yield "starts", each("max", over("max", CONTAINER_START), "container")
        # With `by`, Prometheus 2 loses labels after a subquery's first step.
        fresh = f'count_values without () ("start", {select(CONTAINER_START)} > time() - 300)'
        yield "starts", each("max", f"max_over_time(({fresh})[{length}:1m])", "container", "start")
        unfinished = f"timestamp({select(START)}) unless on (uid) ({select(PHASE, _FINISHED)} == 1)"
        yield "seen", each("max", f"max_over_time(({unfinished})[{length}:1m])")
        yield "completed", each("max", over("max", COMPLETION))
        # Its value is when the grace period ends, which tells only of a deletion from before the look.
        yield "deleted", each("min", over("min", DELETION))
        yield "deleted", each("min", f"min_over_time(timestamp({select(DELETION)})[{length}:15s])")
        yield "samples_deleted", each("sum", over("count", DELETION))
        ended = f"({over('sum', PHASE, _FINISHED)} or {over('sum', 'kube_pod_container_status_terminated_reason')}) > 0"
        yield "endings", each("sum", ended, "container", "phase", "reason")
        # Before kube-state-metrics 2.20, every reason has a series, and most are 0.
        reasons = " or ".join(f"{over('max', name)} == 1" for name in ("kube_pod_status_reason", DISRUPTION))
        yield "reasons", each("max", reasons, "reason")
        last_reason = select("kube_pod_container_status_last_terminated_reason", 'reason=~"(?i)OOMKilled"')
        yield "restarted_for_memory", each("max", last_reason)
        yield "is_never_restarted", each("max", over("last", "kube_pod_restart_policy", 'type=~"(?i)Never"'))

        owners = (
            f'label_replace({each("count", over("last", OWNER), "owner_name")}, "job_name", "$1", "owner_name", "(.*)")'
        )
        by = self._by("namespace", "job_name", "owner_kind", "owner_name")

        def of_jobs(metric: str, *matchers: str) -> str:
            return f"max by {by} (last_over_time({self._scope.beside(metric + FILTER, matchers)}[{length}]))"

        queues = f"{of_jobs('kube_job_spec_completions')} > {of_jobs('kube_job_spec_parallelism')}"
        parents = of_jobs(JOB_OWNER, f'owner_kind=~"(?i){"|".join(PARENTS)}"')
        yield "parents", f"({queues} or {parents}) and on (job_name) {owners}"
        yield "heard", f"max by {self._by()} (timestamp({self._scope.beside(START + FILTER)}))"
        yield (
            "dating_containers",
            f"count by {self._by()} (last_over_time({self._scope.beside(CONTAINER_START + FILTER)}[{length}]))",
        )

    def _select(self, metric: str, *matchers: str) -> str:
        return self._scope.beside(metric + FILTER, [*matchers, *self._matchers])

    def _over(self, function: str, metric: str, *matchers: str) -> str:
        return f"{function}_over_time({self._select(metric, *matchers)}[{self._length}])"

    def _by(self, *labels: str) -> str:
        return grouping(self._scope, [*labels, *(_EXPORTED + label for label in labels if label in _RENAMED)])


def read_looks(
    scope: Scope, hours: Span, length: timedelta, pods: float = 0, matchers: Sequence[str] = ()
) -> dict[float, Look]:
    """One for each hour of a span, by the time at which it ends. A look has at most so many `pods`, if that is known.

    Pods are halved by their uids until they are few enough, and the server's limits allow it.
    """
    looks: defaultdict[float, Look] = defaultdict(Look)

    def read(number: int, shard: list[str]) -> Series:
        fact, query = list(Queries(scope, length, [*matchers, *shard]).facts())[number]
        is_last = len(shard) == len(_HALVINGS) or fact in _OF_CLUSTERS
        if is_last or pods <= _PODS_AN_ANSWER << len(shard):
            try:
                return scope.client.steps(query, *hours, HOUR)
            except TooLargeError:
                if is_last:
                    raise
        return [one for way in "=!" for one in read(number, [*shard, f'uid{way}~"{_HALVINGS[len(shard)]}"'])]

    for number, (fact, _) in enumerate(Queries(scope, length).facts()):
        # A pod's labels from before it had a node, which may be the target's own, give way to its later ones.
        for one in sorted(read(number, []), key=lambda one: _EXPORTED + "node" in one["metric"]):
            labels = own_labels(scope, one["metric"])
            if "owner_kind" in labels:
                labels.pop("node", None)
            for time, value in one["values"]:
                _note(looks[float(time)], fact, labels, float(value))
    return looks


def read_held_nodes(scope: Scope, at: datetime) -> list[tuple[str, str]] | None:
    """The cluster and name of each node on which a pod holds GPUs, even for a service. None if it knows no pods."""
    requests, finished = scope.beside(REQUESTS + FILTER, [_GPUS]), scope.beside(PHASE + FILTER, [_FINISHED])
    by = grouping(scope, ["node", _EXPORTED + "node"])
    held = f"count by {by} (({requests} > 0) unless on (uid) ({finished} == 1))"
    if not (series := scope.client.instant(f"{held} or count({scope.beside(REQUESTS + FILTER)})", at)):
        return None
    nodes = (own_labels(scope, one["metric"]) for one in series)
    return [(labels["cluster"], labels["node"]) for labels in nodes if "node" in labels]


def own_labels(scope: Scope, metric: dict[str, str]) -> dict[str, str]:
    """As kube-state-metrics gave them, and the `cluster`, which is empty if no label names one."""
    labels = {name.lower(): value for name, value in metric.items()}
    labels |= {name: labels.pop(_EXPORTED + name) for name in _RENAMED if _EXPORTED + name in labels}
    return labels | {"cluster": labels.get((scope.server.cluster_label or "").lower(), "")}


def _note(look: Look, fact: str, labels: dict[str, str], value: float) -> None:
    if fact == "heard":
        look.heard[labels["cluster"]] = value
    elif fact == "dating_containers":
        look.dating_containers.add(labels["cluster"])
    elif fact == "parents":
        job = labels["cluster"], labels.get("namespace", ""), labels["job_name"]
        if "owner_name" in labels or job not in look.parents:
            look.parents[job] = labels.get("owner_kind", QUEUE), labels.get("owner_name", "")
    elif "uid" in labels:
        _note_of_pod(look.pods[labels["uid"]], fact, labels, value)


def _note_of_pod(pod: Pod, fact: str, labels: dict[str, str], value: float) -> None:
    container = labels.get("container", "")
    match fact:
        case "labels":
            pod.labels |= labels
        case "gpus":
            pod.gpus[container] = value
        case "starts":
            pod.starts.setdefault(container, set()).add(float(labels.get("start", value)))
        case "endings":
            word = labels.get("phase") or labels.get("reason", "")
            pod.endings["" if "phase" in labels else container, word.lower()] = value
        case "reasons":
            pod.reasons.add(labels.get("reason", "").lower())
        case "deleted":
            pod.deleted = min(value, pod.deleted or value)
        case _:
            setattr(pod, fact, value)
