"""Gathering one card's record for its vendor."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import polars as pl

from hearank.advice.actions.offenders import offender_actions
from hearank.advice.actions.rules import load_rules, ruled_actions
from hearank.core import now, write_atomically
from hearank.domain.records import EVENTS, METADATA_PREFIX, metadata_columns
from hearank.features.index import Index
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.cards.story import card_events, find_card, incidents_with_cards, places_of, unknown_card
from hearank.history.degradation import newest_slowdowns
from hearank.queries.fleet import fleet_at
from hearank.report.evidence import Evidence, render_evidence
from hearank.settings import Settings
from hearank.store import Store


def write_evidence(store: Store, settings: Settings, typed: str, out: Path, as_of: datetime | None = None) -> Evidence:
    evidence = gather_evidence(store, settings, typed, as_of)
    write_atomically(out, render_evidence(evidence))
    return evidence


def gather_evidence(store: Store, settings: Settings, typed: str, as_of: datetime | None = None) -> Evidence:
    history = fleet_at(store, settings, as_of or now())
    if (gpu := find_card(history, typed)) is None:
        raise unknown_card(history, typed)
    places, blamed = places_of(history, gpu), blamed_incidents(history, settings.fleet.gpus_per_host)
    incidents = incidents_with_cards(history, blamed, places["host"].to_list()).filter(
        pl.col("cards").list.contains(gpu)
    )
    # A card is usually sent back after it has been taken out, so it is judged as it was until then.
    last_installation = (pl.col("gpu") == gpu) & pl.col("until").eq_missing(places["until"][-1])
    judged = replace(history, cards=history.cards.with_columns(pl.when(~last_installation).then("until")))
    # A closed ticket counts only against a card that is known to be in a slot, and whoever asks has this one in hand.
    in_hand = judged.cards.with_columns(slot=pl.coalesce("slot", pl.when(pl.col("gpu") == gpu).then(pl.lit(""))))
    actions = [
        *ruled_actions(replace(judged, cards=in_hand), load_rules(settings.actions.rules)),
        *offender_actions(Index.of(judged), blamed, settings),
    ]
    # A counter's rise may be a failure too, and then it is shown among both.
    counted = history.all_failures.filter(pl.col("signal") != "xid", source="prometheus")
    others = pl.concat(kind.select(list(EVENTS)) for kind in (counted, history.warnings, history.readings))
    interval = (
        history.service_intervals.filter(host=places["host"][-1])
        .tail(1)
        .select(metadata_columns(history.service_intervals))
    )
    return Evidence(
        gpu=gpu,
        serial=places["serial"].drop_nulls().first(),  # type: ignore[arg-type]
        as_of=history.as_of,
        simulated=history.simulated,
        metadata={column.name.removeprefix(METADATA_PREFIX): column[0] for column in interval if column.count()},
        places=places,
        incidents=incidents,
        slowdowns=newest_slowdowns(history, card=gpu),
        signs=card_events(others, history, gpu),
        actions=[action for action in actions if action.gpu == gpu and action.action in ("return", "replace")],
    )
