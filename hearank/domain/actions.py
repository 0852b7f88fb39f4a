"""The work list: what hearank advises doing to a card, a slot or a host. It does none of it."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from hearank.core import Diagnostic
from hearank.core.display import Displayed
from hearank.core.results import as_document

# The gravest first.
Kind = Literal["return", "replace", "inspect", "reset", "burn-in"]
KINDS: tuple[Kind, ...] = get_args(Kind)
OF_A_CARD = "return", "replace"  # these take a card out
SLOW_PARTS = "slow"  # the rule that asks to inspect a slow host, and what an answer to that is stored under


def action_id(action: str, host: str, part: str) -> str:
    return hashlib.sha256("\0".join([action, host, part]).encode()).hexdigest()[:8]


@dataclass(frozen=True, kw_only=True)
class Action(Displayed):
    action: Annotated[Kind, "What to do."]
    host: Annotated[str | None, "Null for a rack or another group, which `slot` then names."]
    gpu: Annotated[str | None, "The card's UUID or serial, if it is about one whose name is known."] = None
    why: Annotated[str, "The evidence, in words."]
    slot: Annotated[str | None, "The card's place in its host."] = None
    serial: Annotated[str | None, "The card's, if it is known."] = None
    rule: Annotated[str, "The name of the rule that it meets."]
    source: Annotated[str, "Where that rule comes from."]
    evidence_at: Annotated[datetime, "The newest evidence. An answer hides the action until there is newer."]
    chance: Annotated[float | None, "Of evidence this strong, were nothing wrong."] = None
    hours: Annotated[int | None, "Of a burn-in."] = None
    failures_avoided: Annotated[float | None, "How many are expected to fall in that burn-in, and not in a job."] = None

    @property
    def subject(self) -> tuple[str, str]:
        """The host and the part that a mark is about. A card stays the same subject wherever it goes."""
        if self.rule == SLOW_PARTS:  # one for the host, whichever of its parts are slow today
            return self.host or "", SLOW_PARTS
        about_a_card = self.gpu and self.action in OF_A_CARD
        return "" if about_a_card else self.host or "", self.gpu or self.slot or ""

    @property
    def id(self) -> Annotated[str, "The same from day to day. `hearank actions done` takes it."]:
        return action_id(self.action, *self.subject)

    _displayed = as_document


class Actions(list[Action], Displayed):
    """The gravest first."""

    def _displayed(self) -> dict[str, Any]:
        keys = "id", "action", "host", "slot", "gpu", "why"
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
