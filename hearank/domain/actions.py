"""The work list: what hearank advises doing to a card, a slot or a host. It does none of it."""

import hashlib
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args

from hearank.core.display import Displayed

# The gravest first.
Kind = Literal["return", "replace", "inspect", "reset", "burn-in"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, kw_only=True)
class Action(Displayed):
    action: Kind
    host: str | None  # None for a rack or another group, which `slot` then names
    gpu: str | None = None  # None if it is about no one card, or the card has no known name
    why: str
    slot: str | None = None
    serial: str | None = None
    rule: str
    source: str  # of the rule
    evidence_at: datetime  # the newest evidence. Marking it done or declined hides the action until there is newer
    chance: float | None = None  # of evidence this strong, were nothing wrong
    hours: int | None = None  # of a burn-in
    failures_avoided: float | None = None  # how many are expected to fall in it, and so not in a job

    @property
    def subject(self) -> tuple[str, str]:
        """The host and the part that a mark is about. A card stays the same subject wherever it goes."""
        about_a_card = self.gpu and self.action in ("return", "replace")
        return "" if about_a_card else self.host or "", self.gpu or self.slot or ""

    @property
    def id(self) -> str:
        """The same from day to day."""
        return hashlib.sha256("\0".join([self.action, *self.subject]).encode()).hexdigest()[:8]

    def record(self) -> dict[str, Any]:
        return {**asdict(self), "id": self.id}

    _displayed = record


class Actions(list[Action], Displayed):
    """The gravest first."""

    def _displayed(self) -> dict[str, Any]:
        keys = "id", "action", "host", "slot", "gpu", "why"
        return {"open": len(self), "actions": [{key: getattr(action, key) for key in keys} for action in self]}


@dataclass(frozen=True)
class WorkList:
    as_of: datetime
    actions: list[Action]
    simulated: bool = False
    notes: list[str] = field(default_factory=list)

    def document(self) -> dict[str, Any]:
        return {**vars(self), "actions": [action.record() for action in self.actions]}
