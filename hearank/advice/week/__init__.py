"""The week in review: what failed, what was foreseen, what was done, what it cost, and what is due."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from hearank.advice.week.failures import Failures, Period
from hearank.advice.week.flagged import Flagged
from hearank.advice.week.work import Jobs, SlowParts, Work
from hearank.core import Diagnostic
from hearank.core.results import Named


@dataclass(frozen=True)
class Review:
    start: Annotated[datetime, Named("from"), "Seven days before its end."]
    end: Annotated[datetime, Named("to"), "It uses only what happened before this time."]
    simulated: Annotated[bool, "Whether any of its data is made up."]
    hosts: Annotated[int, "In service at its end."]
    data_until: Annotated[datetime, "How far the evidence is known to reach."]
    week: Annotated[Period, "Its totals."]
    earlier: Annotated[list[Period], "The same for the four weeks before, newest first."]
    failures: Annotated[Failures, "What failed."]
    flagged: Annotated[Flagged, "How many of those the lists foresaw."]
    slow: Annotated[SlowParts, "Degraded cards and links."]
    actions: Annotated[Work, "What was opened and closed, and what is due."]
    jobs: Annotated[Jobs | None, "What jobs lost. Null if none is on record for `report.days`."]
    diagnostics: Annotated[tuple[Diagnostic, ...], "Rollouts that are failing, and what could not be judged."]
