"""What happened to one card, and to the cards of one host."""

from datetime import datetime
from typing import Annotated, TypedDict

import polars as pl

from hearank.core import InputError, UnknownNameError, did_you_mean, some_of
from hearank.domain.cards import plain_name
from hearank.domain.installations import IS_NAMED
from hearank.domain.records import EVENTS
from hearank.history.cards.blame import numbered
from hearank.history.cards.named_cards import SINCE, named_cards
from hearank.history.fleet import History
from hearank.history.incidents.merging import Incident, lazy_incidents, merge_incidents


class BlamedIncident(Incident):
    cards: Annotated[list[str], "The cards that it names, by UUID or serial."]
    suspect: Annotated[str | None, "The one that it is charged to."]


class Place(TypedDict):
    host: Annotated[str, "The host that the card was in."]
    slot: Annotated[str | None, "Its PCI address there, or else its index."]
    since: Annotated[datetime | None, "Null for before the record."]
    until: Annotated[datetime | None, "Null while it is there."]


class Move(TypedDict):
    gpu: Annotated[str | None, "The card, if its name is known."]
    slot: Annotated[str | None, "Its place in this host."]
    time: Annotated[datetime, "When it moved."]
    came: Annotated[bool, "False if it left."]
    other_host: Annotated[str | None, "That it came from or left for."]
    incidents: Annotated[int, "That it had had by then."]


def find_card(history: History, typed: str) -> str | None:
    """The card that a UUID or a serial means, in any letter case."""
    names = [typed.strip().lower(), pl.select(plain_name(pl.lit(typed.strip()))).item().lower()]
    meant = pl.any_horizontal(pl.col("gpu", "serial").str.to_lowercase().is_in(names))
    found = history.cards.filter(IS_NAMED, meant)["gpu"].unique().sort().to_list()
    if len(found) > 1:
        raise InputError(f"{typed} is the serial of a board with several GPUs. Give one's UUID: {some_of(found, 8)}.")
    return found[0] if found else None


def unknown_card(history: History, typed: str) -> UnknownNameError:
    names = pl.concat([history.cards["gpu"], history.cards["serial"].drop_nulls()]).unique()
    if (begun := names.filter(names.str.to_lowercase().str.starts_with(typed.lower())).sort()).len():
        return UnknownNameError(f"Give a GPU's whole UUID or serial. {typed!r} begins: {some_of(begun.to_list(), 3)}.")
    # Comparing with every name of a large fleet would take minutes.
    near = names.filter(names.str.contains_any([typed[:10], typed[-6:]], ascii_case_insensitive=True)).sort().head(200)
    return UnknownNameError(
        f"No GPU has the UUID or serial {typed!r}.{did_you_mean(typed, near)} `hearank gpus` lists them."
    )


def places_of(history: History, gpu: str) -> pl.DataFrame:
    return history.cards.filter(gpu=gpu).sort(SINCE)


def incidents_with_cards(history: History, blamed: pl.DataFrame, hosts: list[str]) -> pl.DataFrame:
    """These hosts' merged incidents, each with the `cards` that it names, and the `suspect` that it is charged to.

    `blamed` are the ledger's. Each also has its `lines`: the events that it is made of.
    """
    failures = numbered(history.failures).filter(pl.col("host").is_in(hosts))
    named = named_cards(failures, history).group_by("incident").agg(cards=pl.col("card").drop_nulls().unique().sort())
    lines = failures.group_by("incident", maintain_order=True).agg(lines=pl.struct(list(EVENTS)))
    merged = lazy_incidents(failures.drop("incident")).collect().hstack(lines)
    return (
        merged.join(named, on="incident", how="left")
        .join(blamed.select("incident", "whole", suspect="card"), on="incident", how="left")
        .with_columns(pl.col("cards").fill_null([]))
        .sort("start", "host")
        .drop("incident")
    )


def incidents_of_host(history: History, blamed: pl.DataFrame, host: str) -> pl.DataFrame:
    """With those that were part of an outage, which name no card."""
    own, shared = incidents_with_cards(history, blamed, [host]), merge_incidents(history.outages.filter(host=host))
    return pl.concat([own, shared], how="diagonal").with_columns(pl.col("cards").fill_null([])).sort("start")


def incidents_of_card(history: History, blamed: pl.DataFrame, gpu: str) -> pl.DataFrame:
    hosts = places_of(history, gpu)["host"].to_list()
    return incidents_with_cards(history, blamed, hosts).filter(pl.col("cards").list.contains(gpu))


def hardware_changes(history: History, host: str) -> list[datetime]:
    """When the host began a new service interval, or had a card swapped."""
    intervals, swaps = history.service_intervals.filter(host=host), history.swaps.filter(host=host)
    return sorted({*intervals["in_service_from"][1:], *swaps["time"]})


def card_events(events: pl.DataFrame, history: History, gpu: str) -> pl.DataFrame:
    """Those of the events that name a card, oldest first."""
    there = events.filter(pl.col("host").is_in(places_of(history, gpu)["host"].implode()))
    return named_cards(there.select(list(EVENTS)), history).filter(card=gpu).sort("start", "signal", "detail")


def moves_of(history: History, blamed: pl.DataFrame, host: str) -> pl.DataFrame:
    """Each card that `came` to a host from another or left it, with the `incidents` that it had had by that `time`."""
    cards = history.cards.filter(pl.col("gpu").is_in(history.cards.filter(host=host)["gpu"].implode()))
    neighbour = {step: pl.col("host").shift(step).over("gpu") for step in (1, -1)}
    installations = cards.sort(SINCE).with_columns(before=neighbour[1], after=neighbour[-1]).filter(host=host)
    came = installations.drop_nulls("before").select("gpu", "slot", time="since", came=True, other_host="before")
    left = installations.drop_nulls("until").select("gpu", "slot", time="until", came=False, other_host="after")
    moves = pl.concat([left, came]).filter(pl.col("other_host").ne_missing(host))
    earlier = moves.join(blamed, left_on="gpu", right_on="card").filter(pl.col("start") <= pl.col("time"))
    counts = earlier.group_by("gpu", "time", "came").len("incidents")
    counted = moves.join(counts, on=["gpu", "time", "came"], how="left").with_columns(pl.col("incidents").fill_null(0))
    return counted.with_columns(pl.when(IS_NAMED).then("gpu")).sort("time", "came", "slot")
