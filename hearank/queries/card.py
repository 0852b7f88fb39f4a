"""Where one card has been, and how it stands."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated

import polars as pl

from hearank.core.display import Displayed
from hearank.core.results import rows_of
from hearank.domain.slowdowns import Plotted
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.cards.story import BlamedIncident, Place, incidents_of_card, places_of
from hearank.history.degradation import newest_slowdowns
from hearank.history.fleet import History
from hearank.queries.gpus import card_list
from hearank.queries.risks import host_risks
from hearank.settings import Settings
from hearank.store import Store


@dataclass(frozen=True)
class CardExplanation(Displayed):
    gpu: Annotated[str, "The card's UUID, or else its serial."]
    serial: Annotated[str | None, "If it is known."]
    as_of: Annotated[datetime, "It uses only what happened before this time."]
    simulated: Annotated[bool, "Whether any of its data is made up."]
    model: Annotated[str, "The id of the model in service."]
    horizon_days: Annotated[float, "How far ahead the probability looks."]
    host: Annotated[str | None, "Null once it is in no host."]
    slot: Annotated[str | None, "Its PCI address, or else its index."]
    rank: Annotated[int | None, "Its place in `hearank gpus`."]
    ranked: Annotated[int, "How many cards have a rank."]
    probability: Annotated[float | None, "Of a failure within the horizon."]
    share: Annotated[float | None, "Of its host's risk."]
    places: Annotated[list[Place], "Where it has been, oldest first."]
    incidents: Annotated[list[BlamedIncident], "All that name it, oldest first."]
    slowdowns: Annotated[list[Plotted], "Its slowdowns: those that last, and the newest 10 others."]


def explain_card(
    store: Store, settings: Settings, history: History, gpu: str, horizon: timedelta | None
) -> CardExplanation:
    blamed = blamed_incidents(history, settings.fleet.gpus_per_host)
    found = card_list(host_risks(store, settings, history), blamed, settings, horizon)
    rank = pl.when(pl.col("probability").is_not_null()).then(pl.int_range(1, pl.len() + 1))
    card = found.cards.with_columns(rank=rank).row(by_predicate=pl.col("gpu") == gpu, named=True)
    return CardExplanation(
        **{name: card[name] for name in ("gpu", "serial", "host", "slot", "rank", "probability", "share")},
        as_of=history.as_of,
        simulated=history.simulated,
        model=found.model,
        horizon_days=found.horizon_days,
        ranked=found.cards["probability"].count(),
        places=rows_of(places_of(history, gpu), Place),
        incidents=rows_of(incidents_of_card(history, blamed, gpu), BlamedIncident),
        slowdowns=newest_slowdowns(history, card=gpu),
    )
