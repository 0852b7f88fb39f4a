"""What a pod wants from its host, and the advice that both extenders give it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field

from hearank.domain.status import NEUTRAL
from hearank.schedulers.scoring import Preference, Scorer
from hearank.settings.schedulers import ExtenderSettings

PREFER_ANNOTATION = "hearank/prefer"
REJECTION = "hearank: the host is down or among the likeliest to fail"
# Whole GPUs, NVIDIA's MIG slices and shares, Volcano's vGPUs, and other makers' accelerators.
GPU_RESOURCE = re.compile(r"gpu|/mig-|/gaudi")

NodeName = Annotated[str, Meta(max_length=253)]  # as in Kubernetes
NODE_LIMIT = Meta(max_length=100_000)


class PodMetadata(Struct, rename="camel"):
    annotations: dict[str, str] | None = None
    labels: dict[str, str] | None = None
    creation_timestamp: datetime | None = None


class Resources(Struct):
    requests: dict[str, str | float] | None = None
    limits: dict[str, str | float] | None = None


class Container(Struct):
    resources: Resources = field(default_factory=Resources)

    @property
    def has_gpus(self) -> bool:
        asked = (self.resources.requests or {}) | (self.resources.limits or {})
        return any(GPU_RESOURCE.search(name) and amount not in (0, "0") for name, amount in asked.items())


class Claim(Struct):
    name: str = ""


class PodSpec(Struct, rename="camel"):
    priority: int | None = None
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resource_claims: list[Claim] | None = None

    @property
    def has_gpus(self) -> bool:
        """A claim does not say what it is for, so each is taken to be for a GPU."""
        containers = [*(self.containers or ()), *(self.init_containers or ())]
        return bool(self.resource_claims) or any(container.has_gpus for container in containers)


class Pod(Struct):
    metadata: PodMetadata = field(default_factory=PodMetadata)
    spec: PodSpec = field(default_factory=PodSpec)


@dataclass(frozen=True)
class Adviser:
    """Has no opinion, and so never stops a pod, unless it has the scorer of a fresh list."""

    scorer: Scorer | None
    settings: ExtenderSettings
    now: datetime

    def preference(self, pod: Pod, priority: int | None = None, *, preemptible: bool = False) -> Preference:
        """`priority` replaces the pod's own."""
        asked = (pod.metadata.annotations or {}).get(PREFER_ANNOTATION, "").strip().lower()
        if asked in list(Preference):
            return Preference(asked)
        if pod.spec.containers and not pod.spec.has_gpus:
            return Preference.ANY
        if priority is None:
            priority = pod.spec.priority or 0
        if priority >= self.settings.important_priority:
            return Preference.SAFE
        if priority <= self.settings.preemptible_priority or preemptible:
            return Preference.RISKY
        return Preference.ANY

    def scores(self, names: Sequence[str], preference: Preference) -> list[int]:
        return self.scorer.scores(names, preference) if self.scorer else [NEUTRAL] * len(names)

    def rejects(self, names: Sequence[str], preference: Preference) -> set[str]:
        if self.scorer and self.settings.filter and preference in (Preference.SAFE, Preference.NOT_RISKY):
            return self.scorer.refused(names)
        return set()
