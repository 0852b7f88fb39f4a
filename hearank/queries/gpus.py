"""Each card's risk."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import polars as pl

from hearank.advice.cards import card_risks
from hearank.core import NotEnoughDataError
from hearank.domain.hazard import horizon_in_days, over_horizon
from hearank.history.cards.ledger import blamed_incidents, host_sizes
from hearank.history.fleet import History
from hearank.history.names.matching import all_aliases, find_host
from hearank.queries.fleet import fleet_at
from hearank.queries.risks import Risks, host_risks, present
from hearank.settings import Settings
from hearank.store import Store

NO_CARDS = "No GPU is known by UUID or serial. `hearank ingest` learns them, and so does `hearank import gpus`."


@dataclass(frozen=True)
class CardList:
    as_of: datetime
    horizon_days: float
    model: str
    simulated: bool
    cards: pl.DataFrame


def list_cards(store: Store, settings: Settings, as_of: datetime | None = None, host: str | None = None) -> CardList:
    history = fleet_at(store, settings, as_of or present(store))
    blamed = blamed_incidents(history, settings.fleet.gpus_per_host)
    found = card_list(host_risks(store, settings, history), blamed, settings)
    return replace(found, cards=found.cards.filter(host=host_name(host, history, settings))) if host else found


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
    return CardList(history.as_of, days, risks.model_id, history.simulated, card_risks(history, blamed, sized))


def host_name(typed: str, history: History, settings: Settings) -> str:
    known = {*history.service_intervals["host"], *history.cards["host"]}
    if not known:
        raise NotEnoughDataError("The store knows of no host. Add some with `hearank import hosts FILE`.")
    aliases = all_aliases(settings.fleet.aliases, history.service_intervals)
    return find_host(typed, known, aliases, f"No source names the host {typed!r}.")
