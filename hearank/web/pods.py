"""What a pod wants from its host, and the advice that both extenders give it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import numpy as np
from fastapi import Request, Response
from msgspec import Meta, Struct, field, json

from hearank.schedulers.scoring import NEUTRAL, Levels, Preference
from hearank.settings.schedulers import ExtenderSettings
from hearank.web.context import Served, watcher_of

PREFER_ANNOTATION = "hearank/prefer"
REJECTION = "hearank: the host is down or among the likeliest to fail"

MAX_NODES = 100_000

NodeName = Annotated[str, Meta(max_length=253)]  # as in Kubernetes
FEW_ENOUGH = Meta(max_length=MAX_NODES)


class PodMetadata(Struct, rename="camel"):
    annotations: dict[str, str] | None = None
    creation_timestamp: datetime | None = None


class PodSpec(Struct):
    priority: int | None = None


class Pod(Struct):
    metadata: PodMetadata = field(default_factory=PodMetadata)
    spec: PodSpec = field(default_factory=PodSpec)


def _preference(pod: Pod, priority: int, preemptible: bool, settings: ExtenderSettings) -> Preference:
    asked = (pod.metadata.annotations or {}).get(PREFER_ANNOTATION, "").strip().lower()
    if asked in list(Preference):
        return Preference(asked)
    if priority >= settings.important_priority:
        return Preference.SAFE
    if priority <= settings.preemptible_priority or preemptible:
        return Preference.RISKY
    return Preference.ANY


@dataclass(frozen=True)
class Advice:
    """An extender's view of one pod. With no list or a stale one it has no opinion, and it never fails."""

    served: Served | None
    preference: Preference
    settings: ExtenderSettings

    @classmethod
    def on(cls, request: Request, pod: Pod, priority: int | None, *, preemptible: bool = False) -> "Advice":
        settings = watcher_of(request).settings.serve.extender
        return cls(Served.to(request), _preference(pod, priority or 0, preemptible, settings), settings)

    def scores(self, names: Sequence[str]) -> Levels:
        if self.served and not self.served.stale and self.preference is not Preference.ANY:
            return self.served.snapshot.scorer.scores(names, self.preference)
        return np.full(len(names), NEUTRAL)

    def rejects(self, names: Sequence[str]) -> list[bool]:
        if self.served and not self.served.stale and self.settings.filter and self.preference is Preference.SAFE:
            return self.served.snapshot.scorer.shunned(names)
        return [False] * len(names)

    def reply(self, answer: Struct | bytes) -> Response:
        content = answer if isinstance(answer, bytes) else json.encode(answer)
        headers = self.served.headers() if self.served else None
        return Response(content, media_type="application/json", headers=headers)
