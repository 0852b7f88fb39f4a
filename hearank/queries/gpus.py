"""Each card's risk."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Annotated, Self

import polars as pl

from hearank.advice.cards import Card, card_risks
from hearank.core import Diagnostic, Subject
from hearank.core.results import HIDDEN, As, Named
from hearank.domain.hazard import horizon_in_days, over_horizon
from hearank.history.cards.ledger import blamed_incidents, host_sizes
from hearank.history.names.known import KnownHosts
from hearank.queries.fleet import fleet_at
from hearank.queries.risks import Risks, host_risks, present
from hearank.settings import Settings
from hearank.store import Store

NO_CARDS = Diagnostic(
    "cards.none",
    "warning",
    Subject("fleet"),
    "No GPU is known by UUID or serial.",
    "`hearank ingest` learns them, and so does `hearank import gpus`.",
)


@dataclass(frozen=True)
class CardList:
    as_of: Annotated[datetime, "It uses only what happened before this time."]
    horizon_days: Annotated[float, "How far ahead the probabilities look."]
    model: Annotated[str, "The id of the model in service."]
    simulated: Annotated[bool, "Whether any of its data is made up."]
    total: Annotated[int, "How many cards match."]
    cards: Annotated[pl.DataFrame, As(list[Card]), Named("gpus"), "Riskiest first."]
    known: Annotated[KnownHosts, HIDDEN]

    def page(self, host: str | None, offset: int = 0, limit: int | None = None) -> Self:
        rows = self.cards.filter(pl.col("host").is_in(self.known.find_all(host))) if host else self.cards
        return replace(self, total=rows.height, cards=rows.slice(offset, limit))


def list_cards(store: Store, settings: Settings, as_of: datetime | None = None, host: str | None = None) -> CardList:
    history = fleet_at(store, settings, as_of or present(store))
    blamed = blamed_incidents(history, settings.fleet.gpus_per_host)
    return card_list(host_risks(store, settings, history), blamed, settings).page(host)


def card_list(risks: Risks, blamed: pl.DataFrame, settings: Settings, horizon: timedelta | None = None) -> CardList:
    """Every card's figures, wherever they are shown, come from here. `blamed` is from `blamed_incidents`."""
    history, hosts = risks.history, risks.hosts.drop_nulls("probability")
    # A card whose host is down is the very one that people ask about.
    unranked = history.cards.filter(pl.col("until").is_null()).join(hosts, on="host", how="anti")
    if (down := unranked.join(history.serving, on="host", how="semi")).height:
        hosts = pl.concat([hosts, risks.if_back(down["host"].unique())], how="diagonal")
    days = horizon_in_days(horizon) if horizon else risks.horizon_days
    if days != risks.horizon_days:
        hosts = over_horizon(hosts, risks.horizon_days, days)
    sized = hosts.join(host_sizes(history, settings.fleet.gpus_per_host), on="host")
    cards, known = card_risks(history, blamed, sized), KnownHosts.of(history, settings.fleet.aliases)
    return CardList(history.as_of, days, risks.model_id, history.simulated, cards.height, cards, known)
