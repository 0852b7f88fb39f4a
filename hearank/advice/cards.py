"""A host's risk, divided among its chassis and the cards in it."""

from datetime import datetime
from typing import Annotated, TypedDict

import polars as pl

from hearank.core import DAY
from hearank.domain.hazard import expected_failures
from hearank.domain.installations import IS_NAMED
from hearank.history.cards.blame import SLOT_MEMORY, numbered
from hearank.history.cards.named_cards import named_cards
from hearank.history.events.policy import load_policy
from hearank.history.events.signs import weigh_signs
from hearank.history.fleet import History

_HALF_LIFE_DAYS = 120
_PRIOR_INCIDENTS = 2  # what an even division among the parts is worth
_SIGN_WEIGHT = 0.2  # of an incident, for one ordinary sign and for each doubling from there


class Card(TypedDict):
    gpu: Annotated[str, "Its UUID, or else its serial."]
    serial: Annotated[str | None, "If it is known."]
    host: Annotated[str | None, "Null once it is in no host."]
    slot: Annotated[str | None, "Its PCI address, or else its index."]
    incidents: Annotated[int, "Those that are charged to it alone, in any host."]
    probability: Annotated[float | None, "Of a failure within the horizon."]
    share: Annotated[float | None, "Of its host's risk."]
    shared_incidents: Annotated[int, "Those that named other cards too."]
    signs: Annotated[int, "Days on which it gave a warning sign."]
    last_failure: Annotated[datetime | None, "When its newest incident began."]
    index: Annotated[str | None, "Its number in its last host."]
    last_host: Annotated[str, "The host that it is in, or was in last."]
    in_service_from: Annotated[datetime | None, "When it came there. Null for before the record."]
    in_service_until: Annotated[datetime | None, "When it left."]


def card_risks(history: History, incidents: pl.DataFrame, hosts: pl.DataFrame) -> pl.DataFrame:
    """A row for each card, riskiest first. One that is in no host has no probability, and comes last.

    `incidents` are from `ledger.blamed_incidents`, and `hosts` have a `probability` and a `size` in cards. `share` is
    the card's part of its host's expected failures.
    """
    left = 0.5 ** ((history.as_of - pl.col("start")) / (_HALF_LIFE_DAYS * DAY))
    faded = left.sum()
    own = (
        incidents.drop_nulls("card")
        .group_by(gpu="card")
        .agg(incidents=pl.len(), last_failure=pl.max("start"), weight=faded)
    )
    of_chassis = incidents.filter(pl.col("card").is_null()).group_by("host").agg(chassis=faded)
    failures = numbered(history.failures).join(incidents.filter(pl.col("card").is_null()), on="incident", how="semi")
    shared = named_cards(failures, history).group_by(gpu="card").agg(shared_incidents=pl.n_unique("incident"))
    policy = load_policy(history.rules.policy)
    signs = (
        named_cards(weigh_signs(history.warnings, history.readings, policy, per="gpu"), history)
        .group_by(gpu="card")
        .agg(
            signs=pl.col("start").dt.date().n_unique(),
            signs_weight=_SIGN_WEIGHT * (1 + left.dot("weight")).log(2),
        )
    )

    is_out = pl.col("until").is_not_null()
    cards = history.cards.filter(IS_NAMED).sort(~is_out, "until", "since").unique("gpu", keep="last")
    for more in (own, shared, signs):
        cards = cards.join(more, on="gpu", how="left")
    cards = cards.with_columns(
        pl.col("incidents", "shared_incidents", "signs", "weight", "signs_weight").fill_null(0),
        last_host="host",
        host=pl.when(~is_out).then("host"),
        slot=pl.when(~is_out).then("slot"),
    )
    cards = cards.join(of_chassis, on="host", how="left").join(
        hosts.select("host", "probability", "size"), on="host", how="left"
    )

    # A host's next failure falls on a part in proportion to its record, and to what all parts begin with.
    of_cards, record = (
        (incidents["card"].fill_null(incidents["slot"]).count() + 1) / (incidents.height + 2),
        pl.col("weight") + pl.col("signs_weight"),
    )
    weight = _first_incidents_weight(incidents, cards) * record.clip(upper_bound=1) + (record - 1).clip(lower_bound=0)
    at_first = _PRIOR_INCIDENTS * of_cards / pl.max_horizontal(pl.len().over("host"), "size")
    total = _PRIOR_INCIDENTS + weight.sum().over("host") + pl.col("chassis").fill_null(0)
    share = pl.when(pl.col("probability").is_not_null()).then((at_first + weight) / total)
    return (
        cards.with_columns(share=share, probability=1 - (-expected_failures(pl.col("probability")) * share).exp())
        .sort(pl.col("probability").round(12), "incidents", "gpu", descending=[True, True, False], nulls_last=True)
        .rename({"since": "in_service_from", "until": "in_service_until"})
        .select(*Card.__annotations__)
    )


def suspect_card(cards: pl.DataFrame, incidents: pl.DataFrame, host: str, slot: str | None) -> str | None:
    """Of one host's rows of `card_risks`, the card that has failed alone most often, if one stands out.

    `slot` is the host's `suspect_slot`. A card that has failed nowhere else is more likely its victim.
    """
    if slot:
        elsewhere = incidents.filter((pl.col("host") != host) | pl.col("slot").ne_missing(slot))["card"]
        cards = cards.filter(pl.col("gpu").is_in(elsewhere.implode()))
    failed = cards.filter(pl.col("incidents") > 0).sort("share", "incidents", descending=True, nulls_last=True)
    return failed["gpu"][0] if failed.height and 2 * failed["incidents"][0] > failed["incidents"].sum() else None


def suspect_slot(incidents: pl.DataFrame, host: str, as_of: datetime) -> str | None:
    """The slot that had most of the host's incidents within the year, unless one known card accounts for them."""
    recent = incidents.filter(pl.col("start") >= as_of - SLOT_MEMORY, host=host)
    slots = recent.drop_nulls("slot").group_by("slot").agg(pl.len(), cards=pl.col("card").drop_nulls().n_unique())
    return next(iter(slots.filter(pl.col("cards") != 1, pl.col("len") > max(recent.height / 2, 1))["slot"]), None)


def _first_incidents_weight(incidents: pl.DataFrame, cards: pl.DataFrame) -> float:
    """One incident says little of its card, unless this fleet's hosts keep failing on the same one."""
    blamed = incidents.drop_nulls("card")
    same, pairs = (
        blamed.group_by(keys).len().select((pl.col("len") * (pl.col("len") - 1.0) / 2).sum()).item()
        for keys in (["host", "card"], ["host"])
    )
    by_chance = min(cards["host"].n_unique() / max(cards["host"].count(), 1), 0.5)
    # Before any evidence, as if half of four pairs had agreed.
    agreement = ((same + 2) / (pairs + 4) - by_chance) / (1 - by_chance)
    return float(min(_PRIOR_INCIDENTS * max(agreement, 0.05), 1))
