"""How kept lists did once their horizon had passed, beside rankings that need no model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby, islice
from typing import Annotated, Any, TypedDict

import numpy as np
import polars as pl

from hearank.core import DAY, count_of
from hearank.core.arrays import Floats
from hearank.core.display import Displayed
from hearank.core.results import HIDDEN, As, Named
from hearank.domain.capture import CaptureCurve
from hearank.domain.records import TIME
from hearank.domain.risk_list import RiskList, share_of
from hearank.evaluation.as_seen import Warned
from hearank.evaluation.calibration import Decile, calibration_by_decile
from hearank.evaluation.intervals import Estimate, flatten
from hearank.evaluation.metrics import HIT_PERCENTS
from hearank.evaluation.outcomes import dates_at_once, weigh_observed
from hearank.evaluation.paired import Paired, standing
from hearank.features.index import NOW, Index
from hearank.features.labels import add_labels
from hearank.features.spec import FeatureSpec
from hearank.features.table import add_features
from hearank.history.fleet import History
from hearank.rankers.site_score import SiteScore
from hearank.settings.ranking import TrainingSettings

LIST = "list"
TOP = HIT_PERCENTS[0]
PUBLISHED_WITHIN = DAY
BIAS = (
    "Hosts that were avoided ran less load and may have failed less for it, "
    "so a list that people act on can look worse here than it is."
)
# A list's own columns hold what was known then, so the counting baselines gain nothing from late evidence.
_LIST_COLUMNS = ("host", "rank", "probability", "incidents", "last_failure")
_LABELS = {LIST: "This list", "count": "Failure count", "recency": "Most recent failure"}


@dataclass(frozen=True)
class Outcome:
    """What became of one list. It is small, so that years of them fit in memory."""

    as_of: datetime
    published: bool
    model: str
    horizon_days: int
    unknown_hosts: int  # listed, but by today's record not running then
    has_site_score: bool
    found: dict[str, Floats]  # for each ranking, the failing hosts within its top 0%, 1%, ... 100%
    failed: pl.DataFrame  # `host`, `start`, `rank`, `ranked` and `caught`
    risks: pl.DataFrame  # `probability`, `failed` and `weight`


@dataclass(frozen=True)
class Result:
    ranker: Annotated[str, "The ranking's short name."]
    label: Annotated[str, "Its name for people."]
    hits: Annotated[dict[int, Estimate], HIDDEN]  # for each of `HIT_PERCENTS`, the share of failing hosts within it
    curve: Annotated[Floats, HIDDEN]  # the same for 0%, 1%, ... 100%

    @property
    def top_5(self) -> Annotated[Estimate, Named("hit@5%"), "The share of failing hosts that were in its top 5%."]:
        return self.hits[5]

    @property
    def top_20(self) -> Annotated[Estimate, Named("hit@20%"), "The same for its top 20%."]:
        return self.hits[20]


@dataclass(frozen=True, kw_only=True)
class Lead(Estimate):
    over: Annotated[str, "The best baseline."]


class JudgedList(TypedDict):
    as_of: Annotated[datetime, "The list's time."]
    published: Annotated[bool, "Whether it was made in time for someone to act on it."]
    model: Annotated[str, "The id of its model."]
    failed: Annotated[int, "Its hosts that failed within the horizon."]


class Miss(TypedDict):
    host: Annotated[str, "Its host's name."]
    start: Annotated[datetime, "When the failure began."]
    category: Annotated[str | None, "Its cause."]
    best_rank: Annotated[int, "The host's highest place in the lists that covered it."]
    ranked: Annotated[int, "How many hosts that list ranked."]


_ByList = Annotated[pl.DataFrame, As(list[JudgedList]), Named("lists")]


@dataclass(frozen=True)
class Scorecard(Displayed):
    outcomes: Annotated[Sequence[Outcome], HIDDEN]  # oldest first
    results: Annotated[list[Result], Named("rankers"), "The list, and then the baselines."]
    lead: Annotated[Lead, "Of the list over the best baseline, in the top 5%, paired by date."]
    failures: Annotated[int, "Each once, however many lists' horizons it fell in."]
    missed: Annotated[pl.DataFrame, As(list[Miss]), "The failures whose host no list had in its top 5%, newest first."]
    deciles: Annotated[pl.DataFrame, As(list[Decile]), Named("calibration"), "Predicted beside observed, by risk."]
    simulated: Annotated[bool, "Whether any of its data is made up."]
    notes: Annotated[Sequence[str], "What a reader must know."]
    warned: Annotated[Warned | None, "How often the newest list had a host at its top when it failed."] = None

    _rows = "table"

    @property
    def first(self) -> Annotated[datetime, "The oldest list that was judged."]:
        return self.outcomes[0].as_of

    @property
    def last(self) -> Annotated[datetime, "The newest."]:
        return self.outcomes[-1].as_of

    @property
    def published(self) -> Annotated[int, "How many of them were made in time for someone to act on."]:
        return sum(outcome.published for outcome in self.outcomes)

    @property
    def backdated(self) -> Annotated[int, "How many were made afterwards."]:
        return len(self.outcomes) - self.published

    @property
    def rival(self) -> Result:
        return self[self.lead.over]

    def __getitem__(self, ranker: str) -> Result:
        return {result.ranker: result for result in self.results}[ranker]

    def subject(self) -> str:
        """Which lists were judged."""
        kinds = {"published list": self.published, "backdated list": self.backdated}
        first, last = self.first.date(), self.last.date()
        counted = " and ".join(count_of(number, kind) for kind, number in kinds.items() if number)
        return f"{counted}, {first}" + (f" to {last}" if last > first else "")

    def verdict(self) -> Annotated[str, "That lead, in words."]:
        if self.lead.low is None:
            return "That is too short a record to tell the list from a baseline."
        return f"In the top {TOP}%, the list {standing(self.lead)} the best baseline ({self.rival.label.lower()})."

    def by_list(self) -> Annotated[_ByList, "Each also has the failing hosts that each ranking caught, as `count@5%`."]:
        return pl.DataFrame(
            {name: getattr(outcome, name) for name in ("as_of", "published", "model")}
            | {"failed": outcome.failed.height}
            | {f"{name}@{top}%": found[top] for top in HIT_PERCENTS for name, found in outcome.found.items()}
            for outcome in self.outcomes
        )

    @property
    def table(self) -> pl.DataFrame:
        """A row a ranking, with the shares of failing hosts that it caught, and their intervals."""
        return pl.DataFrame(
            flatten(
                {"ranker": result.ranker, "label": result.label}
                | {f"hit@{top}%": hit for top, hit in result.hits.items()}
            )
            for result in self.results
        )

    def _displayed(self) -> dict[str, Any]:
        said = {"judged": self.subject(), "simulated": self.simulated, "verdict": self.verdict()}
        return said | {"caught": self.table, "missed": self.missed, "notes": self.notes}


def was_published(risks: RiskList) -> bool:
    """Made in time for someone to act on it, and not backdated with `--as-of`."""
    return risks.created - risks.as_of <= PUBLISHED_WITHIN


def judge_lists(
    lists: Iterable[RiskList], index: Index, target_of: Callable[[RiskList], Sequence[str]]
) -> tuple[list[Outcome], int]:
    """The outcomes, and how many lists were too little observed to have one. A list with no known host is left out.

    `target_of` gives the categories that a list was to predict.
    """
    outcomes, unobserved = [], 0
    for (horizon_days, target), alike in groupby(lists, lambda risks: (risks.horizon_days, target_of(risks))):
        slim = (replace(risks, hosts=risks.ranked.select(_LIST_COLUMNS)) for risks in alike)
        while batch := list(islice(slim, dates_at_once(index))):
            labelled = add_labels(index, index.queries([risks.as_of for risks in batch]), horizon_days, target)
            rows = add_features(index, labelled, FeatureSpec(SiteScore.groups))
            for risks in batch:
                known = rows.filter(as_of=risks.as_of).join(risks.hosts, on="host")
                if (judged := weigh_observed(known)).height:
                    outcomes.append(_outcome(risks, judged, unknown_hosts=risks.hosts.height - known.height))
                elif known.height:
                    unobserved += 1
    return outcomes, unobserved


def _outcome(risks: RiskList, rows: pl.DataFrame, unknown_hosts: int) -> Outcome:
    site = SiteScore.fit(rows, TrainingSettings())
    scores = {
        LIST: rows["probability"].to_numpy(),
        "count": rows["incidents"].to_numpy(),
        "recency": rows["last_failure"].dt.epoch("s").fill_null(0).to_numpy(),
        "health": site.score(rows),
    }
    failed, weight = rows["failed"].to_numpy(), rows["weight"].to_numpy()
    depths = np.array([share_of(round(weight.sum()), percent) for percent in range(101)], dtype=float)
    depths[-1] = weight.sum()  # the whole list, also where that is not a whole number of hosts
    start = (NOW + (pl.col("days") * DAY.total_seconds()).round().cast(pl.Int64)) * 1_000_000
    return Outcome(
        as_of=risks.as_of,
        published=was_published(risks),
        model=risks.model,
        horizon_days=int(risks.horizon_days),
        unknown_hosts=unknown_hosts,
        has_site_score=site.typical is not None,
        found={name: CaptureCurve.of(score, failed, weight).found_within(depths) for name, score in scores.items()},
        failed=rows.filter("failed").select(
            "host",
            "rank",
            start=start.cast(TIME),
            ranked=risks.hosts.height,
            caught=pl.col("rank") <= share_of(risks.hosts.height, TOP),
        ),
        risks=rows.group_by(pl.col("probability").round_sig_figs(3), "failed")
        .agg(pl.sum("weight"))
        .sort("probability", "failed"),
    )


def score_lists(outcomes: Sequence[Outcome], history: History, notes: Sequence[str]) -> Scorecard:
    """Pool the outcomes, of which one at least must have a failure."""
    eventful = [outcome for outcome in outcomes if outcome.failed.height]
    found = {name: np.array([outcome.found[name] for outcome in eventful]) for name in eventful[0].found}
    totals = found[LIST][:, -1]
    dates = pl.DataFrame({"as_of": [outcome.as_of for outcome in eventful], "failures": totals})
    by_date = {
        name: dates.with_columns(**{f"hit@{top}%": hits[:, top] for top in HIT_PERCENTS})
        for name, hits in found.items()
    }
    paired = Paired.of(by_date, max(outcome.horizon_days for outcome in eventful))
    scored = sum(outcome.has_site_score for outcome in outcomes)
    labels = _LABELS | {"health": "Site's health score" if scored else "Typical health rules"}
    results = {}
    for name, hits in found.items():
        shares = {top: paired.figure(name, f"hit@{top}%") for top in HIT_PERCENTS}
        results[name] = Result(name, labels[name], shares, hits.sum(axis=0) / totals.sum())
    rival, lead = paired.against_best(LIST, [name for name in found if name != LIST], f"hit@{TOP}%")
    failures = _distinct_failures(eventful, history)
    caveats = []
    if scored < len(outcomes):
        which = f"{len(outcomes) - scored:,} of these lists" if scored else "these lists"
        caveats.append(f"The site had no health score for {which}, so a typical site's rules stand in for it.")
    if unknown := max(outcome.unknown_hosts for outcome in outcomes):
        caveats.append(f"Up to {count_of(unknown, 'host')} a list were left out: renamed since, or not running then.")
    return Scorecard(
        outcomes=outcomes,
        results=list(results.values()),
        lead=Lead(**vars(lead), over=rival),
        failures=failures.height,
        missed=failures.filter(~pl.col("caught")).drop("caught"),
        deciles=calibration_by_decile(pl.concat(outcome.risks for outcome in outcomes)),
        simulated=history.simulated,
        notes=[*notes, *caveats],
    )


def _distinct_failures(outcomes: Sequence[Outcome], history: History) -> pl.DataFrame:
    """Each failure once, with its host's best place in the lists that covered it."""
    categories = history.failures.group_by("host", pl.col("start").dt.truncate("1s")).agg(pl.first("category"))
    return (
        pl.concat(outcome.failed for outcome in outcomes)
        .sort("rank", "ranked")
        .group_by("host", "start")
        .agg(best_rank=pl.first("rank"), ranked=pl.first("ranked"), caught=pl.any("caught"))
        .join(categories, on=["host", "start"], how="left")
        .select("host", "start", "category", "best_rank", "ranked", "caught")
        .sort("start", "host", descending=[True, False])
    )
