"""Repeat offenders: cards to replace, and slots, hosts and racks to inspect."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import polars as pl

from hearank.advice.actions.chance import Window, host_rates
from hearank.advice.actions.wording import say_chance, say_time
from hearank.core import DAY, count_of
from hearank.domain.actions import BAD_SLOT, Action
from hearank.domain.installations import UNNAMED
from hearank.features.index import Index
from hearank.history.cards.ledger import host_sizes, with_stand_ins
from hearank.history.diagnostics.caveats import repeated_outages
from hearank.history.fleet import History
from hearank.history.status.waves import CRASH
from hearank.settings import Settings

WINDOWS = timedelta(days=90), timedelta(days=365)
# This many cards that fail in one slot need only be too many for all but this share of fleets to have such a slot.
SLOT_CARDS, SLOT_CARDS_RATE = 3, 0.25
_USUAL_SUCCESSION = 0.1  # a share of all cards
_WHOLE_FAULT_LASTS = timedelta(days=30)
_TEST = "hearank: a negative binomial test, with Benjamini and Hochberg's control of false discoveries"
_COUNT, _CHANCE = pl.col("count"), pl.col("chance")


def offender_actions(index: Index, incidents: pl.DataFrame, settings: Settings) -> Iterator[Action]:
    """`incidents` are from `ledger.blamed_incidents`. False discoveries are controlled among all parts at once."""
    history, rate = index.history, settings.actions.false_discovery_rate
    sizes = host_sizes(history, settings.fleet.gpus_per_host)
    rates = host_rates(index, sizes)
    incidents, installations = with_stand_ins(incidents, history)
    episodes = _episodes(incidents, history)
    windows = {length.days: Window.of(index, rates, episodes, installations, length) for length in WINDOWS}
    present = installations.filter(pl.col("until").is_null()).join(history.serving, on="host", how="semi")
    cards = _strongest({days: window.card_chances() for days, window in windows.items()}, ["card"])
    cards = cards.join(present.select("host", "slot", "serial", card="gpu"), on="card")
    slots = _strongest({days: window.slot_chances() for days, window in windows.items()}, ["host", "slot"])
    hosts = _strongest(
        {days: window.host_chances(_of_the_host(window.episodes, history)) for days, window in windows.items()},
        ["host"],
    )
    slots, hosts = (parts.join(history.serving, on="host", how="semi") for parts in (slots, hosts))

    # Cards that no source has named could have failed too, and so could their slots.
    all_cards = int(sizes.join(history.serving, on="host", how="semi")["size"].sum()) if present.height else 0
    tested = 2 * all_cards + history.serving.height
    bar = _bar(pl.concat([parts["chance"] for parts in (cards, slots, hosts)]), tested, rate)
    many_cards = (pl.col("cards") >= SLOT_CARDS) & (_CHANCE * all_cards <= SLOT_CARDS_RATE)
    slots = slots.filter((bar >= _CHANCE) | many_cards)
    cards = cards.filter(bar >= _CHANCE)
    for slot in slots.iter_rows(named=True):
        yield _inspect_slot(slot, episodes)
    recent = windows[WINDOWS[-1].days].episodes
    # A bad card seldom sits where another has failed too, unless on this fleet many cards do.
    followers = recent.join(present, on=["host", "slot"]).filter(pl.col("card") != pl.col("gpu"))["gpu"].n_unique()
    is_telling = followers <= _USUAL_SUCCESSION * all_cards
    for card in cards.iter_rows(named=True):
        yield from _replace_or_inspect(card, recent, slots, rate, trust_rivals=is_telling)
    explained = pl.concat([slots["host"], cards["host"]]).implode()
    for host in hosts.filter(bar >= _CHANCE, ~pl.col("host").is_in(explained)).iter_rows(named=True):
        yield _inspect_host(host, windows[host["days"]].episodes)
    yield from _whole_faults(incidents, history)
    yield from _groups(history)


def _episodes(incidents: pl.DataFrame, history: History) -> pl.DataFrame:
    """A part that fails again within a day is still in the same trouble. A new board starts its slots afresh."""
    part = ["host", "card", "slot"]
    start = pl.col("start")
    began = pl.when((start.diff() >= DAY).fill_null(True)).then(start).forward_fill().over(part)
    # One that goes on failing starts another episode each day, and so does each crash, since a boot came between.
    is_first = pl.struct(*part, "began", day=(start - pl.col("began")).dt.total_days()).is_first_distinct()
    episodes = (
        incidents.sort("start")
        .with_columns(began=began, newest=start.max().over(part))
        .filter(is_first | (pl.col("category") == CRASH))
    )
    boards = history.swaps.filter("whole").filter(pl.struct("host", "time").is_duplicated() | pl.col("slot").is_null())
    renewed = episodes.join(boards.group_by("host").agg(pl.max("time")), on="host", how="left", maintain_order="left")
    is_last = pl.struct(part).is_last_distinct()
    return renewed.filter(
        (pl.col("start") > pl.col("time")).fill_null(True) | pl.col("card").is_not_null()
    ).with_columns(ended_installation=is_last & pl.col("card_left"))


def _of_the_host(episodes: pl.DataFrame, history: History) -> pl.DataFrame:
    """Those on its present hardware. A slot's repeats may be its own fault or its card's.

    So each counts once, or as often as the host's third worst slot failed, which no bad card or two can explain.
    """
    place, has_card = pl.coalesce("slot", "card"), pl.col("card").is_not_null()
    present = _on_present_hardware(episodes, history).with_columns(nth=pl.int_range(pl.len()).over("host", place))
    is_shared = place.filter(has_card).n_unique().over("host", "nth") >= 3
    return present.filter(~has_card | (pl.col("nth") == 0) | is_shared).drop("nth")


def _on_present_hardware(incidents: pl.DataFrame, history: History) -> pl.DataFrame:
    # With no inventory, an interval begins only because its host failed.
    since = history.serving.group_by("host").agg(since=pl.when(history.has_inventory).then(pl.max("in_service_from")))
    return incidents.join(since, on="host").filter((pl.col("start") > pl.col("since")).fill_null(True))


def _strongest(by_window: dict[int, pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    """Each part's least likely window. Looking at several makes a low chance that much more likely."""
    every = pl.concat(parts.with_columns(days=days) for days, parts in by_window.items())
    return (
        # Sums in another order differ in their last digits, which must not choose between windows that hold the same.
        every.with_columns(_CHANCE.round_sig_figs(8))
        .sort("chance", "days")
        .unique(keys, keep="first")
        .with_columns(_CHANCE * len(by_window))
        .sort("chance", *keys)
    )


def _bar(chances: pl.Series, tested: int, rate: float) -> float:
    """The highest chance that Benjamini and Hochberg's procedure accepts. Parts that are left out have high ones."""
    ordered = chances.sort().to_list()
    return max((chance for place, chance in enumerate(ordered, 1) if chance <= rate * place / tested), default=-1)


def _replace_or_inspect(
    card: dict[str, Any], episodes: pl.DataFrame, bad_slots: pl.DataFrame, rate: float, *, trust_rivals: bool
) -> Iterator[Action]:
    """A card that has hardly failed outside one slot may be that slot's victim."""
    own = episodes.filter(card=card["card"])
    host, slot, there = own.group_by("host", "slot").len().sort("len", "host", "slot").row(-1)
    same_slot = (pl.col("host") == host) & (pl.col("slot") == pl.lit(slot, pl.String))
    in_slot = episodes.filter(same_slot).drop_nulls("card")
    if own.height - there > 1 or in_slot["card"].n_unique() < 2:
        yield _replace(card, own, rate)
    elif bad_slots.filter(same_slot).is_empty():
        counts = {"cards": in_slot["card"].n_unique(), "count": in_slot.height, "days": WINDOWS[-1].days}
        suspect = card | counts | {"host": host, "slot": slot}
        yield _inspect_slot(suspect, episodes) if trust_rivals else _replace(card, own, rate)


def _replace(card: dict[str, Any], own: pl.DataFrame, rate: float) -> Action:
    named = not card["card"].startswith(UNNAMED)
    which = "This card" if named or not card["slot"] else f"The card in slot {card['slot']}"
    hosts = own["host"].unique().to_list()
    places = f" in {len(hosts)} hosts" if hosts[1:] else "" if hosts == [card["host"]] else f" in {hosts[0]}"
    only_here = own.select("host", "slot").unique().rows() == [(card["host"], card["slot"])]
    doubt = " All were in this slot: if the next card fails there too, suspect the slot." if only_here else ""
    return Action(
        action="replace",
        host=card["host"],
        gpu=card["card"] if named else None,
        slot=card["slot"],
        serial=card["serial"] if named else None,
        why=f"{which} failed {_how_often(card)}{places}, last at {say_time(own['newest'].sort()[-1])}. "
        f"{_by_chance(card)}. Of the cards named this way, up to {rate:.0%} may only be unlucky.{doubt}",
        rule="repeat-offender",
        source=_TEST,
        evidence_at=own["newest"].sort()[-1],
        chance=card["chance"],
    )


def _inspect_slot(slot: dict[str, Any], episodes: pl.DataFrame) -> Action:
    newest = episodes.filter(host=slot["host"], slot=slot["slot"])["newest"].sort()[-1]
    return Action(
        action="inspect",
        host=slot["host"],
        slot=slot["slot"],
        why=f"Slot {slot['slot']} failed {_how_often(slot)}, with {slot['cards']} different cards, so suspect "
        f"the slot: its riser, power and cooling. {_by_chance(slot)}.",
        rule=BAD_SLOT,
        source=_TEST,
        evidence_at=newest,
        chance=slot["chance"],
    )


def _inspect_host(host: dict[str, Any], episodes: pl.DataFrame) -> Action:
    own = episodes.filter(host=host["host"])
    # Failures from before a slot's card was first seen are charged to no card.
    slots = own.filter(pl.col("card").is_null()).drop_nulls("slot").group_by("slot").len()
    slot = next(iter(slots.filter(2 * pl.col("len") > own.height)["slot"]), None)
    where = f"mostly in slot {slot}" if slot else "and no one card accounts for that"
    return Action(
        action="inspect",
        host=host["host"],
        slot=slot,
        why=f"This host failed {_how_often(host)}, {where}. {_by_chance(host)}.",
        rule="bad-host",
        source=_TEST,
        evidence_at=own["newest"].sort()[-1],
        chance=host["chance"],
    )


def _how_often(part: dict[str, Any]) -> str:
    return f"on {part['count']} occasions in {part['days']} days"


def _by_chance(part: dict[str, Any]) -> str:
    return f"The chance of that by bad luck alone is {say_chance(part['chance'])}"


def _whole_faults(incidents: pl.DataFrame, history: History) -> Iterator[Action]:
    faults = (
        _on_present_hardware(incidents.filter("whole"), history)
        .group_by("host")
        .agg(pl.len(), pl.max("start"))
        .filter(pl.col("start") >= history.as_of - _WHOLE_FAULT_LASTS)
    )
    for host, times, newest in faults.sort("len", "host", descending=[True, False]).iter_rows():
        yield Action(
            action="inspect",
            host=host,
            why=f"{count_of(times, 'fault')} took all its GPUs at once, last at {say_time(newest)}, so suspect "
            "the host: its power, baseboard and PCIe switches.",
            rule="all-cards-at-once",
            source="hearank: cards do not fail together by chance",
            evidence_at=newest,
        )


def _groups(history: History) -> Iterator[Action]:
    for group, newest, why in repeated_outages(history):
        yield Action(
            action="inspect",
            host=None,
            slot=group,
            why=str(why),
            rule="repeated-outages",
            source="hearank: hosts do not fail together by chance",
            evidence_at=newest,
        )
