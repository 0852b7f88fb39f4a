"""Which pods work together as one job. Owners tell that of most, so few sites need to allow any label."""

import re
from collections.abc import Mapping
from typing import NamedTuple

JOBSET = "label_jobset_sigs_k8s_io_jobset_name"
POD_GROUPS = ("label_kueue_x_k8s_io_pod_group_name", "annotation_scheduling_k8s_io_group_name")
RESTARTS = ("label_jobset_sigs_k8s_io_restart_attempt", "annotation_volcano_sh_job_retry_count")  # counts of them
PARENTS = ("JobSet", "MPIJob")  # whose Jobs are one gang
QUEUE = "queue"  # stands for the owner of a Job that has more pods to run than it runs at once

_SERVICES = {"replicaset", "replicationcontroller", "daemonset", "node"}
# What tells one run from the next: a count, a time, or the letters that Kubernetes draws, which have no vowel.
_SUFFIX = re.compile(r"([-.]([0-9]+|[bcdfghj-np-tv-xz24-9]{5}|(?=[a-f]*[0-9])[0-9a-f]{6,}))+$")


class Gang(NamedTuple):
    cluster: str
    namespace: str
    name: str

    @property
    def job(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def base_name(self) -> str:
        """What the runs of one program share."""
        return _SUFFIX.sub("", self.name)

    def is_jobset_of(self, labels: Mapping[str, str]) -> bool:
        """Of a pod with these labels. A JobSet's Jobs are not named as it is."""
        is_jobs = labels.get("owner_kind", "").lower() == "job"
        return is_jobs and self.name not in (labels["owner_name"], labels["pod"])


def gang_name(labels: Mapping[str, str], parent: tuple[str, str] | None) -> str | None:
    """Of a pod with these labels, whose owner's own owner has this kind and name. None if it is part of a service."""
    pod, kind, owner = labels["pod"], labels.get("owner_kind", "").lower(), labels.get("owner_name", "")
    group = next((labels[label] for label in POD_GROUPS if label in labels), None)
    if JOBSET in labels:
        return labels[JOBSET]
    if kind in _SERVICES:
        return None
    if kind == "statefulset":
        # A LeaderWorkerSet's leader is NAME-GROUP, and so is the StatefulSet of that leader's workers.
        return owner if re.search(r"-[0-9]+$", owner) else pod
    if parent:
        return pod if parent[0] == QUEUE else parent[1]
    # Volcano's kind is Job too, and Kubeflow's are PyTorchJob and the like.
    return owner if kind.endswith("job") else group or pod
