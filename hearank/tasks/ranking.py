"""Scoring every host in service, and keeping and publishing the list."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import polars as pl

from hearank.advice.documents import as_document
from hearank.advice.list_impact import list_impact
from hearank.core import StoreError, count_of, format_time, now
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.risk_list import RiskList, share_of
from hearank.features.index import Index
from hearank.history.diagnostics.caveats import inventory_caveats, record_caveats
from hearank.history.fleet import History
from hearank.model.fitting import Model
from hearank.model.listing import listed_hosts
from hearank.publish.exports import export_list
from hearank.settings import Settings
from hearank.store import Store, current, lists, models
from hearank.tasks.checking import check_list
from hearank.tasks.runs import check_clock, exclusive_task, fleet_for_task

log = logging.getLogger(__name__)


def rank(store: Store, settings: Settings, as_of: datetime) -> RiskList:
    with exclusive_task(store, "rank"):
        check_clock(store, as_of)
        return rank_fleet(store, settings, fleet_for_task(store, settings, as_of))


def rank_fleet(store: Store, settings: Settings, history: History, notes: Sequence[str] = ()) -> RiskList:
    risks = _keep(store, build_list(store, settings, history, notes), history)
    _displace_current(store, risks.as_of)
    publish(store, settings, risks)
    log.info(
        "Ranked %s as of %s with %s.", count_of(risks.ranked.height, "host"), format_time(risks.as_of), risks.model
    )
    for note in risks.notes:
        log.warning("%s", note)
    return risks


def build_list(store: Store, settings: Settings, history: History, notes: Sequence[str] = ()) -> RiskList:
    """The list that the model in service gives, unchecked and unsaved. Ranking and refreshing both make it here."""
    as_of = history.as_of
    info = models.serving_model(store, as_of)
    model = Model.load(models.read_files(store, info))
    hosts = listed_hosts(model, info.settings["horizon_days"], Index.of(history), settings)
    risks = RiskList(
        as_of=as_of,
        expires=as_of + settings.lists.valid_for,
        created=max([now(), *lists.list_times(store)]),  # so that a clock that is behind makes a backdated list
        model=info.id,
        horizon_days=info.settings["horizon_days"],
        hosts=hosts,
        data_until=_data_until(history),
        simulated=history.simulated,
        notes=(*models.notes_on(store, info, as_of), *notes, *_caveats(history, hosts, settings.lists.percent)),
        quality=info.metrics.get("model", {}),
        topology=history.topology,
    )
    risks.impact.extend(map(as_document, list_impact(risks, history, settings)))
    return risks


def publish(store: Store, settings: Settings, risks: RiskList) -> None:
    later = [time for time in lists.list_times(store) if time > risks.as_of]
    export_list(risks, published_directory(store, settings), settings.lists.percent, later)


def published_directory(store: Store, settings: Settings) -> Path:
    return settings.lists.directory or store.path / "published"


def _keep(store: Store, risks: RiskList, history: History) -> RiskList:
    """Check and save the list, unless the store has it already."""
    with suppress(StoreError):  # there is none of this time, or it is damaged
        if (kept := lists.read_list(store, risks.as_of)).says_the_same_as(risks):
            return kept
    risks = check_list(store, risks, history)
    if (revision := lists.save_list(store, risks)) > 1:
        log.warning(
            "This is revision %d of the list as of %s. The first is kept, and the scorecard goes on judging it.",
            revision,
            format_time(risks.as_of),
        )
    return risks


def _displace_current(store: Store, as_of: datetime) -> None:
    """Of two lists of one time, the one made last is in service."""
    with suppress(StoreError):  # it is damaged, or a refresh is about to replace it
        if current.read_time(store) == as_of:
            with store.lock("refresh"):
                current.discard(store)


def _data_until(history: History) -> datetime | None:
    """A server that answers, but has long had no host's metrics, covers nothing since its last."""
    seen = dict(history.observed.filter("monitored").group_by("source").agg(pl.max("until")).iter_rows())
    covered = {
        source: seen[source] if until - seen.get(source, until) > UNOBSERVED_AFTER else until
        for source, until in history.read_until.items()
    }
    looked_until = replace(history, read_until=covered).looked_until
    return max([*history.all_failures["start"].top_k(1), *looked_until], default=None)


def _caveats(history: History, hosts: pl.DataFrame, percent: float) -> Iterator[str]:
    yield from inventory_caveats(history)
    yield from record_caveats(history)
    risks = hosts["probability"].drop_nulls()
    cut = share_of(len(risks), percent)
    if cut < len(risks) and risks[cut - 1] == risks[cut]:
        tied = (risks == risks[cut]).sum()
        yield f"{tied:,} hosts tie at the edge of the top {percent:g}%, and stand in order of name."
