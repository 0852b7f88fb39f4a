"""Scoring a whole fleet is costly, so it is done about once an hour, in a survey.

Until the next, the hosts with news are scored again, and the others' hazards fade. Every list is made this way, so it
does not matter whether its survey was saved or has just been taken.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from hearank.core import DAY, NotEnoughDataError, floor_hour, format_time
from hearank.core.executors import in_background
from hearank.domain.hazard import half_lives
from hearank.domain.records import metadata_columns, moment
from hearank.features.decay import TOGETHER_SECONDS
from hearank.features.index import Index
from hearank.features.table import add_features, surveyed_features
from hearank.history.events.liveness import IS_REBOOT
from hearank.history.fleet import History, lulls_until
from hearank.history.state import FleetState
from hearank.model.attribution import attribute, ordinary_host
from hearank.model.facts import standing_facts, with_record
from hearank.model.fitting import Model
from hearank.model.reasons import FAR_DOWN, LAST_TOLD, NOTHING_STANDS_OUT, aged_reasons, short_reasons
from hearank.model.rollouts.watch import bad_rollouts
from hearank.settings import Settings

_LASTS = timedelta(minutes=75)  # an hourly ingest's survey serves until the next, even if that is a little late
_LIVELY = timedelta(seconds=TOGETHER_SECONDS)  # until then, it is unknown how much a failure says of its host
_HOSTS_WITH_REASONS = 20_000  # each cause costs a scoring pass, and no one asks why a host below these is there
_OF_ITS_RECORD = ("incidents", "last_failure", "last_told", "reason", "score")
_HOST, _START, _END = pl.col("host"), pl.col("start"), pl.col("end")
_SECOND, _INSTANT = timedelta(seconds=1), timedelta.resolution


@dataclass(frozen=True, eq=False)
class Survey:
    at: datetime
    hosts: pl.DataFrame  # each in service, with its facts, `reason`, `score` and the shape of its hazard
    features: pl.DataFrame  # each `host`'s that rest on the others
    ordinary: pl.DataFrame  # the features of a host that nothing sets apart
    links: pl.DataFrame  # each `host`, and each `other` that one of its cards has been in
    rollouts: pl.DataFrame  # the bad ones
    suspected: pl.DataFrame = field(default_factory=pl.DataFrame)  # of killing jobs, where those were looked at


def survey_time(history: History) -> datetime:
    """When the sources were last read, or else the hour. Whatever has shaken the fleet since calls for a new survey."""
    as_of = history.as_of
    read = max(history.looked_until, default=None)
    changes = (
        *history.service_intervals.select("in_service_from", "in_service_until"),
        *history.cards.select("since", "until"),
        *history.outages.select(_START + _INSTANT, "end"),
        history.site_scores["time"],
        history.attributes["known"],
    )
    shaken = (time + _SECOND - _INSTANT for column in changes if isinstance(time := column.max(), datetime))
    regular = read if read and as_of - read < _LASTS else floor_hour(as_of)
    return min(max([regular, *shaken]).replace(microsecond=0), as_of)


def take_survey(model: Model, state: FleetState, at: datetime, settings: Settings) -> Survey:
    history = state.for_scoring()
    index = Index.of(history.until(at) if at < history.as_of else history)
    if (queries := index.in_service([at])).is_empty():
        raise NotEnoughDataError(
            f"No host is in service as of {format_time(state.recent.as_of)}. "
            "Check --as-of, and the dates in the hosts table."
        )
    facts = in_background(lambda: with_record(standing_facts(index, settings), index))
    rollouts = in_background(bad_rollouts, index.history)
    surveyed = surveyed_features(index, queries, model.spec)  # of the hosts that are down too, which may come back
    rows = add_features(index, queries, model.spec, surveyed)
    ordinary = ordinary_host(model, rows.filter(~pl.col("down")))
    hosts = in_order(_scored(model, rows, facts.result(), ordinary, at))
    return Survey(at, hosts, surveyed.with_columns(rows["host"]), ordinary, _links(history.cards), rollouts.result())


def advance_survey(survey: Survey, model: Model, state: FleetState) -> pl.DataFrame:
    """The survey's `hosts`, as of the state's time."""
    history = state.recent
    if history.as_of == survey.at:
        return survey.hosts
    lively = _with_linked(_lively_hosts(history, survey.at), survey.links)
    is_lively = _HOST.is_in(lively.implode())
    carried = in_background(lambda: _carried(survey.hosts.filter(~is_lively), survey.at, history.as_of))
    if (standing := survey.hosts.filter(is_lively).drop(*_OF_ITS_RECORD, *half_lives(survey.hosts))).is_empty():
        return carried.result()
    is_needed = _HOST.is_in(_with_linked(lively, survey.links).implode())
    index = Index.of(state.for_scoring(is_needed))
    facts = in_background(with_record, standing, index)
    queries = index.in_service([history.as_of]).with_columns(index.names()).filter(is_lively)
    surveyed = queries.select("host").join(survey.features.filter(is_lively), "host", "left", maintain_order="left")
    rows = add_features(index, queries, model.spec, surveyed.drop("host"))
    return pl.concat([carried.result(), _scored(model, rows, facts.result(), survey.ordinary, history.as_of)])


def in_order(hosts: pl.DataFrame) -> pl.DataFrame:
    """Riskiest first, then by name, which `key` follows. It is quickest on rows that are nearly in order already."""
    # NumPy's stable sort is the one that gains by that, and it orders complex numbers by one part and then the other.
    places = (-hosts["score"]).fill_null(np.inf).to_numpy() + 1j * hosts["key"].to_numpy()
    return hosts[np.argsort(places, kind="stable")]


def past_digest(state: FleetState, at: datetime) -> list[int]:
    """Equal for states of one origin unless evidence from before a survey came after it."""
    history, since, until = state.recent, moment(state.recent_from), moment(at)
    bears = (until > _START) & ((since <= _START) | (since <= _END)) & (~IS_REBOOT | (until > _END))
    spans = history.observed.filter(~pl.col("monitored"), pl.col("since") < until)
    parts = (
        history.failures.lazy()
        .filter(bears)
        .select("host", "start", pl.when(until >= _END).then(_END), "source", "signal", "category", "gpu")
        .collect(),
        history.warnings.filter(until > _START).select("host", "start", "category", "gpu"),
        history.readings.filter(_START.is_between(since, until, "left")).select("host", "start", "gpu"),
        spans.with_columns(pl.col("until").clip(upper_bound=until)),
        lulls_until(history.lulls, at),
        history.absences.filter(_END.is_between(since, until)).select("host", "start", "end"),
    )
    weighed = history.degradation.filter(pl.col("time").is_between(since, moment(floor_hour(at))))
    slow = weighed.select(pl.count("cause")).collect().item() if history.slowdowns.height else 0
    return [slow, *(int(rows.hash_rows().sum()) if rows.height else 0 for rows in parts)]


def _scored(
    model: Model, rows: pl.DataFrame, facts: pl.DataFrame, ordinary: pl.DataFrame, as_of: datetime
) -> pl.DataFrame:
    """A host that is down has no score."""
    rows = rows.filter(~pl.col("down"), ~_HOST.is_in(facts.drop_nulls("outage")["host"].implode()))
    rows = rows.with_columns(score=model.score(rows)).sort("score", "host", descending=[True, False])
    reasons = short_reasons(attribute(model, rows.head(_HOSTS_WITH_REASONS), ordinary), facts, as_of)
    risks = rows.select(
        "host", "score", *model.fading_shares(rows), is_far=pl.int_range(pl.len()) >= _HOSTS_WITH_REASONS
    )
    otherwise = (
        pl.when(pl.col("score").is_null())
        .then("down: " + pl.coalesce("outage of " + pl.col("outage"), "last_category"))
        .when("is_far")
        .then(pl.lit(FAR_DOWN))
        .otherwise(pl.lit(NOTHING_STANDS_OUT))
    )
    hosts = facts.join(risks, on="host", how="left").join(reasons, on="host", how="left")
    standing = "key", "host", "in_service_from", "gpus", "gaps_30d", "outage", *metadata_columns(hosts)
    hosts = hosts.with_columns(pl.col("reason").fill_null(otherwise), last_told=LAST_TOLD)
    return hosts.select(*standing, *_OF_ITS_RECORD, *half_lives(hosts))


def _carried(hosts: pl.DataFrame, since: datetime, as_of: datetime) -> pl.DataFrame:
    return _faded(hosts, (as_of - since) / DAY).with_columns(aged_reasons(hosts, since, as_of))


def _faded(hosts: pl.DataFrame, days: float) -> pl.DataFrame:
    """Each part of a hazard is multiplied by what its half-life leaves of it. A score with no such parts stays."""
    if not (left := {name: 0.5 ** (days / half_life) for name, half_life in half_lives(hosts).items()}):
        return hosts
    kept = 1 - sum(hosts[name].to_numpy().astype(np.float64) * (1 - share) for name, share in left.items())
    # A score is the log-odds of at least one failure.
    expected = np.logaddexp(0, hosts["score"].fill_null(0).to_numpy()) * kept
    return hosts.with_columns(
        *(
            pl.Series(name, (hosts[name].to_numpy() * share / kept).round(4), pl.Float32, nan_to_null=True)
            for name, share in left.items()
        ),
        score=pl.Series(expected + np.log(-np.expm1(-expected)), nan_to_null=True),
    )


def _lively_hosts(history: History, since: datetime) -> pl.Series:
    return pl.concat(
        [
            history.failures["host"].filter(
                history.failures.select(pl.coalesce("end", "start") >= since - _LIVELY).to_series()
            ),
            *(signs["host"].filter(signs["start"] >= since) for signs in (history.warnings, history.readings)),
            history.shared_blame.filter(pl.col("time") >= since)["host"],
        ]
    )


def _links(cards: pl.DataFrame) -> pl.DataFrame:
    moved = cards.filter(pl.col("gpu").is_in(cards.drop_nulls("until")["gpu"].implode())).select("gpu", "host")
    pairs = moved.join(moved.rename({"host": "other"}), on="gpu").drop("gpu")
    return pairs.filter(pl.col("other") != _HOST).unique()


def _with_linked(hosts: pl.Series, links: pl.DataFrame) -> pl.Series:
    """A card's record goes with it."""
    return pl.concat([hosts, links.filter(_HOST.is_in(hosts.implode()))["other"]]).unique()
