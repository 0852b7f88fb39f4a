"""The rows of a list: each host in service, with its risk, its reasons and the facts beside them."""

from datetime import datetime, timedelta

import polars as pl

from hearank.core import NotEnoughDataError, format_time
from hearank.core.executors import in_background
from hearank.domain.hazard import half_lives
from hearank.domain.records import TIME, metadata_columns
from hearank.domain.risk_list import LISTED_HOSTS
from hearank.features.index import INTERVAL, Index
from hearank.features.table import add_features
from hearank.history.incidents.merging import lazy_incidents
from hearank.history.observation.gaps import unobserved_hosts
from hearank.model.attribution import attribute
from hearank.model.fitting import Model
from hearank.model.probation import probation_ends
from hearank.model.reasons import NOTABLE_FACTOR, NOTHING_STANDS_OUT, short_reasons, worded
from hearank.settings import Settings

_MONTH = timedelta(days=30)
_HOSTS_WITH_REASONS = 20_000  # each cause costs a scoring pass, and no one asks why a host below these is there


def host_facts(index: Index, settings: Settings) -> pl.DataFrame:
    """A row for each host in service: what a reader would want to know beside its risk."""
    history, as_of, start = index.history, index.history.as_of, pl.col("start")
    interval_columns = ["in_service_from", "gpus", *metadata_columns(history.service_intervals)]
    hosts = index.in_service([as_of]).select(
        *index.names(),
        *(index.service_intervals.value(pl.col(name), INTERVAL).alias(name) for name in interval_columns),
    )
    incidents = (
        _incidents(history.failures)
        .group_by("host")
        .agg(
            incidents=pl.len(),
            incidents_30d=(start >= as_of - _MONTH).sum(),
            last_failure=start.last(),
            last_category=pl.last("category"),
            down_since=pl.when(pl.col("end").is_null()).then(start).first(ignore_nulls=True),
        )
    )
    incidents = incidents.join(_records_of_moves(index), on="host", how="full", coalesce=True)
    signs = history.warnings.filter(start >= as_of - _MONTH).group_by("host").len("signs_30d")
    unobserved = unobserved_hosts(history).select("host", unobserved_since="until", unobserved_source="source")
    gaps = index.gaps.known_at(as_of).filter(pl.col("until") > as_of - _MONTH).group_by("host").len("gaps_30d")
    killed = history.shared_blame.filter(pl.col("time") >= as_of - _MONTH).group_by("host").len("killed_30d")
    for more in (incidents, signs, unobserved, gaps, killed):
        hosts = hosts.join(more, on="host", how="left")
    # An outage that takes most hosts down is no reason to lose the list.
    cut_off = history.outages.filter("open").group_by("host").agg(outage_since=pl.min("start"), outage=pl.min("outage"))
    hosts = hosts.join(cut_off if 2 * cut_off.height < hosts.height else cut_off.clear(), on="host", how="left")
    return hosts.with_columns(
        pl.coalesce("down_since", "outage_since"),
        pl.col("incidents", "incidents_30d", "signs_30d").fill_null(0),
        pl.col("gpus").fill_null(settings.fleet.gpus_per_host),
    )


def listed_hosts(model: Model, horizon_days: int, index: Index, settings: Settings) -> pl.DataFrame:
    as_of, queries = index.history.as_of, index.current_queries()
    described = in_background(host_facts, index, settings)
    rows = model.predict(add_features(index, queries, model.spec))
    if (facts := described.result()).is_empty():
        raise NotEnoughDataError(
            f"No host is in service as of {format_time(as_of)}. Check --as-of, and the dates in the hosts table."
        )
    rows = _ranked(rows.join(facts.drop_nulls("outage"), on="host", how="anti"))
    reasons = _reasons(model, rows, facts, as_of)
    risks = rows.select("host", "rank", "probability", *model.fading_shares(rows))
    hosts = facts
    for more in (risks, reasons, probation_ends(risks, horizon_days, index.history, settings.probation)):
        hosts = hosts.join(more, on="host", how="left")
    otherwise = (
        pl.when(pl.col("rank").is_null())
        .then("down: " + pl.coalesce("outage of " + pl.col("outage"), "last_category"))
        .when(pl.col("rank") > _HOSTS_WITH_REASONS)
        .then(pl.lit("far down the list"))
        .otherwise(pl.lit(NOTHING_STANDS_OUT))
    )
    hosts = hosts.with_columns(pl.col("reason").fill_null(otherwise)).sort("rank", "host", nulls_last=True)
    return hosts.select(*LISTED_HOSTS, *metadata_columns(hosts), *half_lives(hosts)).cast(LISTED_HOSTS)


def _ranked(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort("score", "host", descending=[True, False]).with_columns(rank=pl.int_range(1, pl.len() + 1))


def host_reasons(model: Model, index: Index, settings: Settings, host: str) -> pl.DataFrame:
    """Each `cause` that notably moves one host's odds, with its `factor` and `reason`. The strongest is first."""
    rows = add_features(index, index.current_queries(), model.spec)
    strength = pl.col("factor").log().abs()
    notable = attribute(model, rows.filter(host=host), rows).filter(strength >= pl.lit(NOTABLE_FACTOR).log())
    return (
        worded(notable, host_facts(index, settings), index.history.as_of).sort(strength, descending=True).drop("host")
    )


def _records_of_moves(index: Index) -> pl.DataFrame:
    """What counts against each host that a card with a past has come to or left, and how much of it was `brought`."""
    now, record = int(index.history.as_of.timestamp()), index.record
    present = record.versions.slice(index.hosts.height).filter(pl.col("begins") <= now, now < pl.col("ends"))
    homes = index.failures.events.select("row", home="key")
    counted = record.timeline.events.join(present, on="key").filter((pl.col("opens") == 1) | (pl.col("one") == 0))
    time = pl.when(pl.col("one") == 1).then((pl.col("time") * 1_000_000).cast(TIME))
    return (
        counted.join(homes, on="row", how="left")
        .sort("time")
        .group_by(key="host")
        .agg(
            counted=pl.sum("one"),
            counted_30d=(time >= index.history.as_of - _MONTH).sum(),
            last_counted=time.last(),
            last_counted_category=pl.last("category"),
            brought=(pl.col("home") != pl.col("host")).sum(),
        )
        .join(index.hosts, on="key")
        .drop("key")
    )


def _incidents(failures: pl.DataFrame) -> pl.DataFrame:
    return lazy_incidents(failures).select("host", "start", "end", "category").collect()


def _reasons(model: Model, rows: pl.DataFrame, facts: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    return short_reasons(attribute(model, rows.head(_HOSTS_WITH_REASONS), rows), facts, as_of)
