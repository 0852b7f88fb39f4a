"""All that a report shows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from hearank.advice.measured import MeasuredImpact
from hearank.advice.week import Review
from hearank.domain.actions import WorkList
from hearank.domain.risk_list import RiskList
from hearank.domain.tiers import Override
from hearank.evaluation.scorecard import Scorecard
from hearank.history.fleet import History
from hearank.history.observation.feeds import Sources


@dataclass(frozen=True)
class Grouping:
    """What `top --by FIELD` gives."""

    field: str
    domains: pl.DataFrame
    names: pl.Series  # of the domain of each of the list's hosts
    is_place: bool  # as a rack or a switch is, and a lot is not
    wider: Sequence[str]  # the network's levels above it, narrowest first


@dataclass(frozen=True)
class LateJobs:
    """The jobs that ended in the last `days`."""

    days: int
    ended: int
    died: int
    # Some of those, newest first: each `job`, its `end`, `state` and `size`, and its hosts that were `struck` just then
    # or are `suspected`.
    deaths: pl.DataFrame
    suspected: pl.DataFrame  # each `host` that the list suspects of killing jobs, with its `rank` and `why`


@dataclass(frozen=True)
class Report:
    """A part that is a text says why there is none."""

    risks: RiskList
    previous: RiskList | None
    earlier: Iterable[RiskList]  # for each host's risk over time; oldest first, and gone through once
    history: History  # as of the report, which may be later than the list
    scorecard: Scorecard | str
    work: WorkList | str
    cards: pl.DataFrame | None  # the rows of `gpus`
    groupings: Sequence[Grouping]
    blamed: pl.DataFrame  # the history's incidents, from `blamed_incidents`
    measured: MeasuredImpact | str
    week: Review | str
    jobs: LateJobs
    comparable: Sequence[str]  # the fields that `compare` can go by
    answers: Sequence[Mapping[str, str]]  # for a page with no server to ask: questions, each with its `html`
    sources: Sources
    failed_tasks: Mapping[str, str]  # each whose last run failed, with the reason
    overrides: Mapping[str, Override]
    pins: pl.DataFrame  # the `time`, `host`, `action`, `tier`, `detail` and `author` of each change to those
    corrections: pl.DataFrame
    undoings: pl.DataFrame
    slurm_names: Sequence[str]  # of the list's hosts
    stale: bool
    of_the_past: bool  # asked for with an as-of time, so the reader's clock says nothing about it
