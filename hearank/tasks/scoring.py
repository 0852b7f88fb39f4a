"""Scoring every host in service."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

import polars as pl

from hearank.advice.list_impact import list_impact
from hearank.core import Diagnostic, Subject, now
from hearank.core.executors import in_background
from hearank.core.results import as_document
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.risk_list import RiskList, share_of
from hearank.domain.rollouts import Rollout
from hearank.history.diagnostics.caveats import inventory_caveats, record_caveats
from hearank.history.fleet import History
from hearank.history.state import FleetState
from hearank.model.listing import listed_hosts
from hearank.queries.sources import list_sources
from hearank.settings import Settings
from hearank.store import Store, lists, models
from hearank.tasks.surveying import Surveyor


def build_list(surveyor: Surveyor, state: FleetState, notes: Sequence[Diagnostic] = ()) -> RiskList:
    """The list that the model in service gives, unchecked and unsaved. Ranking and refreshing both make it here."""
    store, settings, history, as_of = surveyor.store, surveyor.settings, state.recent, state.recent.as_of
    info = models.serving_model(store, as_of)
    caveats, data_until = in_background(_caveats, store, settings, history), in_background(_data_until, history)
    model = surveyor.model_of(info)
    survey = surveyor.survey_of(state, info)
    hosts = listed_hosts(model, info.settings["horizon_days"], state, settings, survey)
    rollouts = tuple(Rollout(*row) for row in survey.rollouts.iter_rows())
    risks = RiskList(
        as_of=as_of,
        expires=as_of + settings.lists.valid_for,
        created=max([now(), *lists.list_times(store)]),  # so that a clock that is behind makes a backdated list
        model=info.id,
        horizon_days=info.settings["horizon_days"],
        hosts=hosts,
        data_until=data_until.result(),
        simulated=history.simulated,
        diagnostics=(
            *models.diagnostics_on(store, info, as_of),
            *notes,
            *(rollout.diagnostic() for rollout in rollouts),
            *caveats.result(),
            *_tie(hosts, settings.lists.percent),
        ),
        quality=info.metrics.get("model", {}),
        topology=history.topology,
        rollouts=rollouts,
        position=history.position,
    )
    risks.impact.extend(map(as_document, list_impact(risks, history, settings)))
    return risks


def _data_until(history: History) -> datetime | None:
    """A server that answers, but has long had no host's metrics, covers nothing since its last."""
    seen = {
        source: newest
        for source in history.read_until
        if (newest := history.observed.select(pl.col("until").filter(pl.col("source") == source).max()).item())
    }
    covered = {
        source: seen[source] if until - seen.get(source, until) > UNOBSERVED_AFTER else until
        for source, until in history.read_until.items()
    }
    looked_until = replace(history, read_until=covered).looked_until
    return max([*history.failures["start"].top_k(1), *history.outages["start"].top_k(1), *looked_until], default=None)


def _caveats(store: Store, settings: Settings, history: History) -> list[Diagnostic]:
    return [*list_sources(store, settings, history).diagnostics, *inventory_caveats(history), *record_caveats(history)]


def _tie(hosts: pl.DataFrame, percent: float) -> Iterator[Diagnostic]:
    risks = hosts["probability"].drop_nulls()
    cut = share_of(len(risks), percent)
    if cut < len(risks) and risks[cut - 1] == risks[cut]:
        tied = (risks == risks[cut]).sum()
        message = f"{tied:,} hosts tie at the edge of the top {percent:g}%, and stand in order of name."
        yield Diagnostic("list.tie", "info", Subject("list"), message)
