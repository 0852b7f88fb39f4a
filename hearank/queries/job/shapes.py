"""What is asked about a job, and what is answered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, TypedDict

from hearank.advice.placement.swaps import Swap, SwapPlan
from hearank.advice.post_mortem import Event
from hearank.core import (
    DAY,
    Diagnostic,
    InputError,
    format_time,
    now,
)
from hearank.core.display import Displayed
from hearank.core.results import HIDDEN
from hearank.queries.fleet import refuse_future

_CLOCKS_DIFFER = timedelta(minutes=5)


class Attempt(TypedDict):
    cluster: Annotated[str | None, "If the record names it."]
    hosts: Annotated[str | None, "A host list. Null if it has not begun."]
    start: Annotated[datetime | None, "Null if it has not begun, or if only hosts were given."]
    end: Annotated[datetime | None, "Null while it runs."]
    state: Annotated[str, "Slurm's word, such as `RUNNING` or `NODE_FAIL`."]


class Suspect(TypedDict):
    host: Annotated[str, "One of the dead attempt's."]
    probability: Annotated[float, "That it killed it."]
    why: Annotated[str, "The evidence, in a few words."]


@dataclass(frozen=True)
class Death:
    attempt: Annotated[Attempt, "The one that died."]
    no_host: Annotated[float, "The chance that none of its hosts killed it."]
    why_no_host: Annotated[str, "What else may have."]


@dataclass(frozen=True)
class Job(Displayed):
    job: Annotated[str | None, "Its id. Null if only hosts were given."]
    state: Annotated[str, "Of its last attempt that ran, or else `PENDING`."]
    hosts: Annotated[list[str], "Of that attempt."]
    as_of: Annotated[datetime, "It uses only what happened before this time."]
    stale: Annotated[bool, "Whether its advice is as of a list that has expired."]
    simulated: Annotated[bool, "Whether any of its data is made up."]
    attempts: Annotated[list[Attempt], "Oldest first. A job that was requeued has several."]
    death: Annotated[Death | None, "The last attempt that died, even if it was run again. Null if none did."]
    suspects: Annotated[list[Suspect], "Of that death, the likeliest first."]
    events: Annotated[list[Event], "On the hosts, around that death, or else the job's end or now. Oldest first."]
    split: Annotated[
        list[list[str]], "If the first suspects can't be told apart: two groups of like odds, to try in turn."
    ]
    exclude: Annotated[list[str], "Keep the next try off these: likely suspects, and hosts to swap or not up."]
    hostlist: Annotated[str, "The same by Slurm's names, less any that a shell could misread."]
    outlook: Annotated[SwapPlan | None, "On its hosts, if it runs or only hosts were given."]
    swaps: Annotated[list[Swap], "To make together, at its next checkpoint."]
    diagnostics: Annotated[tuple[Diagnostic, ...], "What a reader must know, such as that evidence is lacking."]
    split_hostlists: Annotated[list[str], HIDDEN]
    repaired: Annotated[list[str], HIDDEN]  # since the death, or they would be in `exclude`
    not_up: Annotated[Mapping[str, str], HIDDEN]  # the status and its cause, of those in `exclude` that have one

    _rows = "suspects"

    @property
    def notes(self) -> Annotated[tuple[str, ...], "The diagnostics as texts."]:
        return tuple(map(str, self.diagnostics))


@dataclass(frozen=True)
class Question:
    job: str | None = None
    hosts: Sequence[str] | None = None  # in place of an id
    at: datetime | None = None  # when the job on those hosts died, or which attempt is meant
    as_of: datetime | None = None
    horizon: timedelta | None = None  # how much longer it will run
    candidates: Sequence[str] | None = None  # the hosts that spares may be

    def __post_init__(self) -> None:
        if bool(self.job) == bool(self.hosts):
            raise InputError("Give either a job's id or its hosts.")
        if self.as_of:
            refuse_future(self.as_of, DAY)
        if self.at and self.at > (latest := self.as_of or now()) + _CLOCKS_DIFFER:
            raise InputError(
                f"{format_time(self.at)} is in the future: it is now {format_time(latest)}. "
                "A time is UTC unless it has an offset, as in 2025-03-04T02:57-08:00."
            )
