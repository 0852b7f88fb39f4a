"""Each card's risk."""

from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl

from hearank.advice.cards import Risks, card_risks
from hearank.core import NotEnoughDataError, now
from hearank.features.index import Index
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.fleet import History
from hearank.history.names.matching import all_aliases, find_host
from hearank.model.fitting import Model, TrainingSet, fit_model, groups_for
from hearank.model.listing import host_risks
from hearank.queries.fleet import fleet_at
from hearank.settings import Settings
from hearank.store import Store, current, lists, models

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
    risks = score_hosts(store, settings, Index.of(history))
    cards = card_risks(history, blamed_incidents(history, settings.fleet.gpus_per_host), risks.hosts)
    if host:
        cards = cards.filter(host=host_name(host, history, settings))
    return CardList(history.as_of, risks.horizon_days, risks.model, history.simulated, cards)


def present(store: Store) -> datetime:
    """Now, unless the newest list has expired. Then it is that list's time, as for `top`."""
    if not (lists.list_times(store) or current.read(store)):
        return now()
    newest = current.newest_list(store)
    return newest.as_of if newest.is_stale(now()) else now()


def score_hosts(store: Store, settings: Settings, index: Index) -> Risks:
    """By the model in service, or by the priors until there is one."""
    history, recipe = index.history, settings.training
    if info := models.serving_or_none(store, history.as_of):
        model, name, days = Model.load(models.read_files(store, info)), info.id, info.settings["horizon_days"]
    else:
        training = TrainingSet.build(history, recipe, groups_for([], recipe))
        model, name, days = fit_model("prior", training, recipe), "prior", recipe.horizon_days
    hosts = host_risks(model, days, index, settings)
    if index.in_service([history.as_of])["down"].any():
        # A card whose host is down is the very one that people ask about.
        back = history.failures.with_columns(end=pl.when("open").then(history.as_of).otherwise("end"), open=False)
        if_back = host_risks(model, days, Index.of(replace(history, failures=back)), settings)
        down = if_back.join(hosts, on="host", how="anti").with_columns(rank=pl.lit(None, pl.Int64))
        hosts = pl.concat([hosts, down])
    return Risks(hosts, days, name)


def host_name(typed: str, history: History, settings: Settings) -> str:
    known = {*history.service_intervals["host"], *history.cards["host"]}
    if not known:
        raise NotEnoughDataError("The store knows of no host. Add some with `hearank import hosts FILE`.")
    aliases = all_aliases(settings.fleet.aliases, history.service_intervals)
    return find_host(typed, known, aliases, f"No source names the host {typed!r}.")
