"""The work list: what hearank advises doing to a card, a slot or a host. It does none of it."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, get_args

import polars as pl

from hearank.core import Diagnostic
from hearank.core.display import Displayed
from hearank.core.results import HIDDEN, as_document
from hearank.core.tables import as_frame

# The gravest first.
Kind = Literal["return", "replace", "inspect", "reset", "burn-in"]
KINDS: tuple[Kind, ...] = get_args(Kind)
OF_A_CARD = "return", "replace"  # these take a card out
SLOW_PARTS = "slow"  # the rule that asks to inspect a slow host, and what an answer to that is stored under
BAD_SLOT = "bad-slot"  # the rule that asks to inspect one slot, whatever else its host needs
# What people call a kind, where programs and the store have another word. An answer does not keep which reset it was.
SAID_KINDS = {"return": "RMA", "reset": "reset or reboot"}


def say_kind(kind: str) -> str:
    return SAID_KINDS.get(kind, kind)


def action_id(kind: str, host: str, part: str) -> str:
    return hashlib.sha256("\0".join([kind, host, part]).encode()).hexdigest()[:8]


@dataclass(frozen=True, kw_only=True)
class Action(Displayed):
    action: Annotated[Kind, "What to do, for programs. `return` is an RMA."]
    host: Annotated[str | None, "Null for a rack or another group, which `slot` then names."]
    gpu: Annotated[str | None, "The card's UUID or serial, if it is about one whose name is known."] = None
    why: Annotated[str, "The evidence, in words."]
    slot: Annotated[str | None, "The card's place in its host."] = None
    serial: Annotated[str | None, "The card's, if it is known."] = None
    rule: Annotated[str, "The name of the rule that it meets."]
    source: Annotated[str, "Where that rule comes from."]
    evidence_at: Annotated[datetime, "The newest evidence. An answer hides the action until there is newer."]
    chance: Annotated[float | None, "Of evidence this strong, were nothing wrong."] = None
    reboot: Annotated[bool, "Of a reset: whether it takes a reboot of the host."] = False
    hours: Annotated[int | None, "Of a burn-in."] = None
    failures_avoided: Annotated[float | None, "How many are expected to fall in that burn-in, and not in a job."] = None
    hours_saved: Annotated[float | None, "The host-hours that those failures would cost jobs."] = None
    first_name: Annotated[tuple[str, str] | None, HIDDEN] = None  # the host and slot that its card was first known by

    @property
    def is_of_the_host(self) -> bool:
        """Whether it is the host's one reset or inspection, whichever of its cards ask for it today."""
        return bool(self.host) and self.action in ("reset", "inspect") and self.rule not in (BAD_SLOT, SLOW_PARTS)

    @property
    def subject(self) -> tuple[str, str]:
        """The host and the part that an answer is stored under. A card stays the same subject wherever it goes."""
        if self.rule == SLOW_PARTS:  # one for the host, whichever of its parts are slow today
            return self.host or "", SLOW_PARTS
        about_a_card = self.gpu and self.action in OF_A_CARD
        return "" if about_a_card else self.host or "", self.gpu or self.slot or ""

    @property
    def id(self) -> Annotated[str, "The same from day to day. `hearank actions done` takes it."]:
        host, part = self.first_name or self.subject
        return action_id(self.action, host, "" if self.is_of_the_host else part)

    @property
    def task(self) -> Annotated[str, "What to do, for people: as `action`, but for `RMA` and `reboot`."]:
        if self.action == "reset":
            return "reboot" if self.reboot else "reset"
        return say_kind(self.action)

    _displayed = as_document


def say_action(action: Action) -> str:
    """Such as `RMA gpu-7, slot 3, GPU-0a1b`. A reboot is of the host, whichever card asks for it."""
    slot = f"slot {action.slot}" if action.host and action.slot else action.slot
    parts = [action.host] if action.reboot else [action.host, slot, action.gpu]
    return f"{action.task} {', '.join(filter(None, parts))}"


class Actions(list[Action], Displayed):
    """The gravest first."""

    def to_polars(self) -> pl.DataFrame:
        return as_frame(self, Action)

    def _displayed(self) -> dict[str, Any]:
        keys = "id", "task", "host", "slot", "gpu", "why"
        return {"open": len(self), "actions": [{key: getattr(action, key) for key in keys} for action in self]}


@dataclass(frozen=True)
class WorkList:
    as_of: Annotated[datetime, "It uses only what happened before this time."]
    actions: Annotated[list[Action], "The gravest first."]
    simulated: Annotated[bool, "Whether any of its data is made up."] = False
    diagnostics: Annotated[tuple[Diagnostic, ...], "What a reader must know."] = ()

    @property
    def notes(self) -> Annotated[list[str], "The diagnostics as texts."]:
        return list(map(str, self.diagnostics))
