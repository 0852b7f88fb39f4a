"""Recording that a card was swapped."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from hearank.core import InputError, count_of, format_time, now, some_of
from hearank.domain.cards import plain_name
from hearank.domain.installations import IS_NAMED, names_a_card
from hearank.edits.signing import signed
from hearank.history.cards.story import find_card
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.history.names.known import KnownHosts
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.clock import SKEW
from hearank.store.corrections import add_correction


@dataclass(frozen=True)
class RecordedSwap:
    number: int  # of the correction
    host: str
    left: pl.DataFrame  # the installations that it ended, of the cards that a source names
    maybe: pl.DataFrame  # if none, the host's cards whose index is unknown, and may be the one given


def record_swap(
    store: Store,
    settings: Settings,
    host: str,
    old: str | None,
    new: str | None,
    at: datetime,
    reason: str,
    author: str | None = None,
) -> RecordedSwap:
    """`old` is a slot or a card, or None for all of the host's cards."""
    if at > now() + SKEW:
        raise InputError(f"{format_time(at)} is in the future. Record a swap once it has been made.")
    history = load_history(store, settings)
    host = KnownHosts.of(history, settings.fleet.aliases).find(host)
    part = _part_taken_out(history, host, old, at) if old else ""
    put_in = _plain(new, history) if new else ""
    if put_in and len(put_in) < 4:
        raise InputError(f"{new!r} looks like a slot. Give --new the new card's UUID or serial, or leave it out.")
    there = history.until(at).cards.filter(pl.col("until").is_null(), (pl.col("since") < at).fill_null(True), host=host)
    in_that_slot = there.filter(pl.any_horizontal(pl.col("slot", "index") == part))["gpu"]
    if put_in and old and put_in in (_plain(old, history), *in_that_slot):
        raise InputError(f"{old} cannot replace itself. To record that it was reseated, use `hearank correct repair`.")
    number = add_correction(store, "swap", host, at, at, reason, gpu=part, new_gpu=put_in, author=signed(author))
    ended = load_history(store, settings).cards.filter(IS_NAMED, host=host, until=at).sort("slot", "gpu")
    left = ended.filter(pl.any_horizontal(pl.col("slot", "index", "gpu") == part)) if part else ended
    maybe = there.filter(IS_NAMED, pl.col("index").is_null(), left.is_empty() and part.isdigit())
    return RecordedSwap(number, host, left, maybe)


def _part_taken_out(history: History, host: str, typed: str, at: datetime) -> str:
    """Its slot, or the card itself if that has no known slot."""
    name = _plain(typed, history)
    # A source may have seen the swap before anyone records it.
    there = history.cards.filter(IS_NAMED, (pl.col("since") < at).fill_null(True), host=host).sort("since")
    if (card := there.filter(gpu=name)).height:
        gpu, slot, until = card.select("gpu", "slot", "until").row(-1)
        if until and until < at:
            raise InputError(f"{gpu} left {host} at {format_time(until)}, which is on record. Check --at.")
        return str(slot or gpu)
    if pl.select(names_a_card(pl.lit(name))).item() or name in history.cards["gpu"]:
        names = pl.col("gpu") if name.startswith("GPU-") else pl.coalesce("serial", "gpu")
        held = sorted(there.filter(pl.col("until").is_null()).select(names).to_series())
        cards = some_of(held, 8) or "none that is known"
        raise InputError(f"{typed} was not in {host} at {format_time(at)}. Its cards are: {cards}. Or give the slot.")
    slots = {*there["slot"].drop_nulls(), *there["index"].drop_nulls()}
    gpus = history.service_intervals.filter(host=host)["gpus"].drop_nulls().to_list()
    if name.isdigit() and gpus and name not in slots and int(name) > max(gpus):  # sites count from 0 or from 1
        raise InputError(f"{host} has no slot {typed!r}. It has {count_of(max(gpus), 'GPU')}.")
    if name not in slots and there["slot"].n_unique() >= max([2, *gpus]):
        raise InputError(f"{host} has no slot {typed!r}. Its slots are: {some_of(sorted(slots), 32)}.")
    return name


def _plain(typed: str, history: History) -> str:
    return find_card(history, typed) or str(pl.select(plain_name(pl.lit(typed.strip()))).item())
