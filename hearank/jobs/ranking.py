"""Scoring every host in service, and keeping and publishing the list."""

import logging
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from hearank.advice.outlook import list_impact
from hearank.core.errors import NotEnoughDataError
from hearank.core.text import count_of
from hearank.core.times import format_time, now
from hearank.domain.records import metadata_columns
from hearank.domain.risk_list import LISTED_HOSTS, RiskList, share_of
from hearank.features.index import SPELL, Fleet
from hearank.features.table import add_features
from hearank.history.caveats import inventory_caveats, record_caveats
from hearank.history.fleet import History
from hearank.history.merging import merge_incidents
from hearank.jobs.runs import exclusive_job, fleet_for_job, is_simulated
from hearank.modelling.attribution import attribute
from hearank.modelling.model import Model
from hearank.modelling.reasons import NOTHING_STANDS_OUT, short_reasons
from hearank.publish.exports import export_list
from hearank.settings import Settings
from hearank.store import Store, lists, models

log = logging.getLogger(__name__)
_MONTH = timedelta(days=30)
_UNOBSERVED_AFTER = timedelta(hours=6)
_HOSTS_WITH_REASONS = 20_000  # each cause costs a scoring pass, and no one asks why a host below these is there


def rank(store: Store, settings: Settings, as_of: datetime) -> RiskList:
    with exclusive_job(store, "rank"):
        return rank_fleet(store, settings, fleet_for_job(store, settings, as_of), as_of)


def rank_fleet(store: Store, settings: Settings, fleet: Fleet, as_of: datetime, notes: Sequence[str] = ()) -> RiskList:
    info, history = models.serving_model(store, as_of), fleet.history
    hosts = _listed_hosts(Model.load(models.read_files(store, info)), fleet, as_of, settings)
    risks = RiskList(
        as_of=as_of,
        expires=as_of + settings.lists.valid_for,
        created=now(),
        model=info.id,
        horizon_days=info.settings["horizon_days"],
        hosts=hosts,
        data_until=_data_until(history),
        simulated=is_simulated(store),
        notes=(*info.notes, *notes, *_caveats(history, hosts, as_of, settings.lists.percent)),
        quality=info.metrics.get("model", {}),
    )
    risks.impact.extend(list_impact(risks, history, settings))
    lists.save_list(store, risks)
    later = [time for time in lists.list_times(store) if time > as_of]
    export_list(risks, published_directory(store, settings), settings.lists.percent, later)
    log.info("Ranked %s as of %s with %s.", count_of(risks.ranked.height, "host"), format_time(as_of), info.id)
    for note in risks.notes:
        log.warning("%s", note)
    return risks


def published_directory(store: Store, settings: Settings) -> Path:
    return settings.lists.directory or store.path / "published"


def host_facts(fleet: Fleet, as_of: datetime, settings: Settings) -> pl.DataFrame:
    """A row for each host in service: what a reader would want to know beside its risk."""
    history, start = fleet.history, pl.col("start")
    spell_columns = ["in_service_from", "gpus", *metadata_columns(history.spells)]
    hosts = fleet.in_service([as_of]).select(
        *fleet.names(), *(fleet.spells.value(pl.col(name), SPELL).alias(name) for name in spell_columns)
    )
    incidents = (
        merge_incidents(history.failures)
        .group_by("host")
        .agg(
            incidents=pl.len(),
            incidents_30d=(start >= as_of - _MONTH).sum(),
            last_failure=start.last(),
            last_category=pl.last("category"),
            down_since=start.filter(pl.col("end").is_null()).first(),
        )
    )
    signs = history.warnings.filter(start >= as_of - _MONTH).group_by("host").len("signs_30d")
    silent = history.last_seen.filter(pl.col("last_seen") < (history.monitored_until or as_of) - _UNOBSERVED_AFTER)
    for more in (incidents, signs, silent.rename({"last_seen": "unobserved_since"})):
        hosts = hosts.join(more, on="host", how="left")
    return hosts.with_columns(
        pl.col("incidents", "incidents_30d", "signs_30d").fill_null(0),
        pl.col("gpus").fill_null(settings.fleet.gpus_per_host),
    )


def _listed_hosts(model: Model, fleet: Fleet, as_of: datetime, settings: Settings) -> pl.DataFrame:
    facts = host_facts(fleet, as_of, settings)
    if facts.is_empty():
        raise NotEnoughDataError(
            f"No host is in service as of {format_time(as_of)}. Check --as-of, and the dates in the hosts table."
        )
    rows = model.predict(add_features(fleet, fleet.queries([as_of]), model.spec))
    rows = rows.sort("score", "host", descending=[True, False]).with_columns(rank=pl.int_range(1, pl.len() + 1))
    reasons = short_reasons(attribute(model, rows.head(_HOSTS_WITH_REASONS), rows), facts, as_of)
    hosts = facts.join(rows.select("host", "rank", "probability"), on="host", how="left").join(
        reasons, on="host", how="left"
    )
    otherwise = (
        pl.when(pl.col("rank").is_null())
        .then("down: " + pl.col("last_category"))
        .when(pl.col("rank") > _HOSTS_WITH_REASONS)
        .then(pl.lit("far down the list"))
        .otherwise(pl.lit(NOTHING_STANDS_OUT))
    )
    hosts = hosts.with_columns(pl.col("reason").fill_null(otherwise)).sort("rank", "host", nulls_last=True)
    return hosts.select(*LISTED_HOSTS, *metadata_columns(hosts)).cast(LISTED_HOSTS)


def _data_until(history: History) -> datetime | None:
    last_failure = history.failures.select(pl.max("start")).item()
    return max(filter(None, (last_failure, history.monitored_until)), default=None)


def _caveats(history: History, hosts: pl.DataFrame, as_of: datetime, percent: float) -> Iterator[str]:
    yield from inventory_caveats(history, as_of)
    yield from record_caveats(history, as_of)
    if silent := hosts["unobserved_since"].count():
        yield f"{count_of(silent, 'host')} stopped reporting, so the record may lack failures of theirs."
    risks = hosts["probability"].drop_nulls()
    cut = share_of(len(risks), percent)
    if cut < len(risks) and risks[cut - 1] == risks[cut]:
        tied = (risks == risks[cut]).sum()
        yield f"{tied:,} hosts tie at the edge of the top {percent:g}%, and stand in order of name."
