"""Why one host stands where it does."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from hearank.advice.cards import suspect_among, suspect_slot
from hearank.core import DAY, InputError, NotEnoughDataError
from hearank.core.display import Displayed
from hearank.domain.cards import plain_name
from hearank.domain.installations import names_a_card
from hearank.domain.risk_list import RiskList, host_records
from hearank.features.index import Index
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.cards.story import find_card, incidents_with_cards, moves_of, places_of, unknown_card
from hearank.history.fleet import History
from hearank.history.incidents.merging import merge_incidents
from hearank.history.loading import load_history
from hearank.history.names.matching import all_aliases, find_host, match_names
from hearank.model.fitting import Model
from hearank.model.listing import host_reasons
from hearank.queries.fleet import fleet_at
from hearank.queries.gpus import card_list
from hearank.queries.risks import host_risks, present
from hearank.settings import Settings
from hearank.store import Store, current, lists, models

_TREND_DAYS = (28, 14, 7, 1, 0)
_OF_THE_LIST = "as_of", "expires", "model", "simulated", "horizon_days"
_OF_THE_HOST = (
    "host",
    "rank",
    "probability",
    "down_since",
    "unobserved_since",
    "unobserved_source",
    "metadata",
    "probation_until",
)


@dataclass(frozen=True)
class Explanation(Displayed):
    host: str
    as_of: datetime
    expires: datetime
    model: str
    simulated: bool
    horizon_days: float
    rank: int | None  # None while the host is down
    ranked: int
    probability: float | None
    fleet_probability: float | None  # the mean over ranked hosts
    down_since: str | None
    unobserved_since: str | None
    metadata: dict[str, str]
    reasons: list[dict[str, Any]]  # `cause`, `reason`, and the `factor` that it puts on the odds; strongest first
    trend: list[dict[str, Any]]  # `as_of`, `rank` and `probability` in earlier lists
    incidents: list[dict[str, Any]]
    hardware_changes: list[datetime]
    notes: tuple[str, ...]
    unobserved_source: str | None = None
    probation_until: str | None = None
    gpus: list[dict[str, Any]] = field(default_factory=list)  # the cards in it, as `gpus` lists them
    suspect: str | None = None  # the card that most of its risk is due to, if there is one
    suspect_slot: str | None = None  # one that has failed with card after card
    # `time`, `slot`, `gpu`, and whether the card `came` or left, the `other_host`, and its `incidents` by then
    moves: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class CardExplanation:
    gpu: str
    serial: str | None
    as_of: datetime
    simulated: bool
    model: str
    horizon_days: float
    host: str | None  # None once it is in no host
    slot: str | None
    rank: int | None  # among the `ranked` cards
    ranked: int
    probability: float | None
    share: float | None  # of its host's risk
    places: list[dict[str, Any]]
    incidents: list[dict[str, Any]]  # all that name it, each with the `suspect` that it is charged to


def explain(
    store: Store, settings: Settings, name: str, as_of: datetime | None = None, horizon: timedelta | None = None
) -> Explanation | CardExplanation:
    """`name` is a host's, or else a card's UUID or serial."""
    try:
        return explain_host(store, settings, name, as_of, horizon)
    except (InputError, NotEnoughDataError):
        history = load_history(store, settings, as_of or present(store))
        if gpu := find_card(history, name):
            return _explain_card(store, settings, history, gpu, horizon)
        if pl.select(names_a_card(plain_name(pl.lit(name)))).item() and name not in history.service_intervals["host"]:
            raise unknown_card(history, name) from None
        raise


def explain_host(
    store: Store, settings: Settings, host: str, as_of: datetime | None = None, horizon: timedelta | None = None
) -> Explanation:
    risks = current.newest_list(store, as_of).over(horizon)
    # The rank and its reasons are the list's. The cards and the incidents are as of the question, as on the page.
    history = fleet_at(store, settings, max(as_of or present(store), risks.as_of))
    index = Index.of(history.until(risks.as_of))
    host = _listed_name(risks, host, index, settings)
    model = Model.load(models.read_files(store, models.find_model(store, risks.model)))
    (listed,) = host_records(risks.hosts.filter(host=host))
    blamed = blamed_incidents(history, settings.fleet.gpus_per_host)
    cards = card_list(host_risks(store, settings, history), blamed, settings, horizon).cards.filter(host=host)
    own = incidents_with_cards(history, blamed, [host]).drop("lines", "whole")
    incidents = pl.concat([own, merge_incidents(history.outages.filter(host=host))], how="diagonal")
    changes = [
        *history.service_intervals.filter(host=host)["in_service_from"][1:],
        *history.swaps.filter(host=host)["time"],
    ]
    slot = suspect_slot(blamed, host, history.as_of)
    # A card that has failed nowhere but in such a slot is more likely its victim.
    elsewhere = blamed.filter((pl.col("host") != host) | pl.col("slot").ne_missing(slot))["card"]
    return Explanation(
        **{name: getattr(risks, name) for name in _OF_THE_LIST},
        **{name: listed[name] for name in _OF_THE_HOST},
        notes=tuple(map(str, risks.diagnostics_on([host]))),
        ranked=risks.ranked.height,
        fleet_probability=risks.hosts.select(pl.mean("probability")).item(),
        reasons=host_reasons(model, index, settings, host).to_dicts(),
        trend=_trend(store, risks, host, horizon),
        incidents=incidents.sort("start").drop("host").to_dicts(),
        hardware_changes=sorted(set(changes)),
        gpus=cards.to_dicts(),
        suspect=suspect_among(cards.filter(pl.col("gpu").is_in(elsewhere.implode())) if slot else cards),
        suspect_slot=slot,
        moves=moves_of(history, blamed, host).to_dicts(),
    )


def _explain_card(
    store: Store, settings: Settings, history: History, gpu: str, horizon: timedelta | None
) -> CardExplanation:
    places, blamed = places_of(history, gpu), blamed_incidents(history, settings.fleet.gpus_per_host)
    found = card_list(host_risks(store, settings, history), blamed, settings, horizon)
    card = found.cards.with_columns(rank=pl.col("probability").rank("ordinal", descending=True)).row(
        by_predicate=pl.col("gpu") == gpu, named=True
    )
    incidents = incidents_with_cards(history, blamed, places["host"].to_list()).filter(
        pl.col("cards").list.contains(gpu)
    )
    return CardExplanation(
        **{name: card[name] for name in ("gpu", "serial", "host", "slot", "rank", "probability", "share")},
        as_of=history.as_of,
        simulated=history.simulated,
        model=found.model,
        horizon_days=found.horizon_days,
        ranked=found.cards["probability"].count(),
        places=places.select("host", "slot", "since", "until").to_dicts(),
        incidents=incidents.drop("lines", "whole").to_dicts(),
    )


def _listed_name(risks: RiskList, typed: str, index: Index, settings: Settings) -> str:
    listed, day = set(risks.hosts["host"]), risks.as_of.date()
    aliases = all_aliases(settings.fleet.aliases, index.history.service_intervals)
    if host := match_names([typed], listed, aliases).get(typed):
        return host
    known = {*listed, *index.hosts["host"], *index.history.failures["host"]}
    find_host(typed, known, aliases, f"The list of {day} has no host '{typed}' in service.")
    raise InputError(
        f"'{typed}' has no rank, since the inventory did not have it in service on {day}. "
        "If it was, add it with `hearank import hosts`. `hearank incidents --host` shows its failures."
    )


def _trend(store: Store, risks: RiskList, host: str, horizon: timedelta | None) -> list[dict[str, Any]]:
    """The host's place in the daily lists nearest to a few days back."""
    if not (times := [time for time in lists.list_times(store) if time <= risks.as_of]):
        return []
    nearest = {min((abs(time - (risks.as_of - days * DAY)), time) for time in times)[1] for days in _TREND_DAYS}
    earlier = {past.as_of: past for past in (lists.latest_list(store, time) for time in sorted(nearest))}
    return [
        {"as_of": time, **row}
        for time, past in earlier.items()
        for row in past.over(horizon).hosts.filter(host=host).select("rank", "probability").to_dicts()
    ]
