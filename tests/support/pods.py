"""Made-up series of kube-state-metrics, in the forms that its manual gives. Times are in minutes."""

import hashlib
import math

from tests.support.prometheus import TEMP, Series, at

GPU = "nvidia_com_gpu"
_REASONS = "Evicted", "NodeLost", "PreemptionByScheduler", "Shutdown"


class Cluster:
    """It is scraped each `step` from 0 to `end`, but for the stretch in which it is `away`.

    An `old` one is from before 2.20. Targets that are not `honoured` have labels that clash with the series' own.
    """

    def __init__(
        self, end, made=None, *, step=1, old=False, replicas=1, honoured=True, away=(0, 0), without=(), **labels
    ):
        self.made, self.end, self.step, self.away = made or Series(), end, step, away
        self._old, self._replicas, self._honoured, self._without, self._labels = (
            old,
            replicas,
            honoured,
            without,
            labels,
        )

    def add(self, metric, value, start, end, **labels):
        """The scrapes from `start` up to `end` show it."""
        for replica in range(self._replicas * (metric not in self._without)):
            target = {"instance": f"10.9.0.{replica}:8080"}
            if not self._honoured:
                target |= {"namespace": "monitoring", "pod": f"ksm-{replica}", "container": "ksm", "node": "cpu-1"}
            own = {f"exported_{name}" if name in target else name: label for name, label in labels.items()}
            for first, last in ((start, min(end, self.away[0])), (max(start, self.away[1]), min(end, self.end))):
                first = math.ceil(first / self.step) * self.step + replica * self.step / 4
                self.made.node(metric, value, first, last, self.step, **own, **target, **self._labels)

    def gpu_hosts(self, names, step=5, **labels):
        for name in names:
            self.made.add(TEMP, name, 50, 0, self.end, step, **labels, **self._labels)

    def node(self, name, state, start, end=math.inf):
        """`state` is `cordoned`, or the status of its Ready condition."""
        metric, labels = "kube_node_status_condition", {"condition": "Ready", "status": state}
        if state == "cordoned":
            metric, labels = "kube_node_spec_unschedulable", {}
        for value, first, last in ((0, start - 10, start), (1, start, end), (0, end, end + 10)):
            if first < math.inf:
                self.add(metric, value, first, last, node=name, **labels)

    def job(self, name, start, end, owner=None, completions=None, parallelism=None, namespace="ml"):
        kind, parent = owner.split("/") if owner else (None, None)
        labels = {"job_name": name, "namespace": namespace}
        self.add("kube_job_owner", 1, start, end, owner_kind=kind, owner_name=parent, **labels)
        self.add("kube_job_created", round(at(start).timestamp()), start, end, **labels)
        if completions:
            self.add("kube_job_spec_completions", completions, start, end, **labels)
            self.add("kube_job_spec_parallelism", parallelism, start, end, **labels)

    def job_status(self, name, metric, start, end, **labels):
        """It goes from 0 to 1 at `start`."""
        labels |= {"job_name": name, "namespace": "ml"}
        self.add(f"kube_job_{metric}", 0, start - 5, start, **labels)
        self.add(f"kube_job_{metric}", 1, start, end, **labels)

    def pod(
        self,
        name,
        node,
        start,
        end=math.inf,
        ending=None,
        *,
        owner=None,
        deleted=None,
        gone=None,
        restarts=(),
        reason=None,
        resource=GPU,
        policy=None,
        namespace="ml",
        **labels,
    ):
        """Its container has an `ending` such as `Error`. With none, the pod is gone at its `end`."""
        gone = gone or (end + 20 if ending else end)
        uid = hashlib.sha256(f"{name} {start} {namespace} {self._labels}".encode()).hexdigest()[:12]
        first = max(0, start)

        def add(metric, value, since=first, until=gone, **more):
            self.add(f"kube_pod_{metric}", value, since, until, namespace=namespace, pod=name, uid=uid, **more)

        def seconds(minutes):
            return round(at(minutes).timestamp())

        kind, owner_name = owner.split("/") if owner else (None, None)
        add("info", 1, first - self.step, first)
        add("info", 1, node=node)
        add("owner", 1, owner_kind=kind, owner_name=owner_name)
        add("start_time", seconds(start))
        add("container_resource_requests", 8, container="main", node=node, resource=resource)
        if policy:
            add("restart_policy", 1, type=policy)
        for label, value in labels.items():
            add(f"{label.split('_')[0]}s", 1, **{label: value})
        for began, until in zip([start, *restarts], [*restarts, gone], strict=True):
            add("container_state_started", seconds(began), max(0, began), until, container="main")
        phase = "Succeeded" if ending == "Completed" else "Failed"
        add("status_phase", 0, first, end, phase=phase)
        if ending:
            add("status_phase", 1, end, phase=phase)
            add("completion_time", seconds(end), end)
            add("container_status_terminated_reason", 1, end, container="main", reason=ending)
        if deleted:
            add("deletion_timestamp", seconds(deleted + 0.5), deleted)
        since = deleted or end
        if self._old:
            for one in _REASONS:
                add("status_reason", 0, first, since if one == reason else gone, reason=one)
        if reason in _REASONS:
            add("status_reason", 1, since, reason=reason)
        elif reason and not self._old:
            add("status_disruption_reason", 1, since, reason=reason)
