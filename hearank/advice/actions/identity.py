"""What keeps an action's id, and so its alert and its ticket, the same while more is learnt of the trouble."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from hearank.domain.actions import OF_A_CARD, SLOW_PARTS, Action, action_id
from hearank.domain.cards import plain_name
from hearank.history.cards.named_cards import SINCE, named_cards
from hearank.history.fleet import History


def one_a_host(actions: Iterable[Action]) -> list[Action]:
    """A host's resets become one, and so do its inspections. The first leads, so give the gravest first."""
    alike = defaultdict(list)
    for action in actions:
        alike[action.id].append(action)
    return [_together(*some) for some in alike.values()]


def _together(first: Action, *others: Action) -> Action:
    if not others:
        return first
    why = " ".join(map(_with_its_part, (first, *others)))
    newest = max(action.evidence_at for action in (first, *others))
    return replace(first, gpu=None, slot=None, serial=None, why=why, evidence_at=newest)


def _with_its_part(action: Action) -> str:
    part = f"Slot {action.slot}" if action.slot else action.gpu
    return f"{part}: {action.why}" if part else action.why


def under_first_names(actions: Sequence[Action], history: History) -> list[Action]:
    """A card that was told of by its slot or serial before any source gave its UUID keeps the id that it had then."""
    cards = [action.gpu for action in actions if action.gpu and action.action in OF_A_CARD]
    if not cards:
        return list(actions)
    names, taken = _first_names(cards, history), {action.id for action in actions}

    def renamed(action: Action) -> Action:
        name = names.get(action.gpu or "") if action.action in OF_A_CARD else None
        return replace(action, first_name=name) if name and action_id(action.action, *name) not in taken else action

    return list(map(renamed, actions))


def _first_names(cards: list[str], history: History) -> dict[str, tuple[str, str]]:
    """Only a slot's first card takes its name. A later one is another ticket, and was named as it went in."""
    hosts = history.cards.filter(pl.col("gpu").is_in(cards))["host"].implode()
    there = pl.col("host").is_in(hosts)
    is_first = pl.struct("host", "slot").is_first_distinct() & pl.col("slot").is_not_null()
    places = (
        history.cards.filter(there).sort(SINCE, "gpu").select("host", "index", "serial", card="gpu", first=is_first)
    )
    kinds = history.all_failures, history.warnings, history.readings
    events = pl.concat(kind.filter(there).select("host", "start", "category", "gpu") for kind in kinds)
    name = plain_name(pl.col("gpu"))
    by_serial = (name == pl.col("serial")).fill_null(False)
    told = (
        named_cards(events, history)
        .filter(pl.col("card").is_in(cards))
        .sort("start", "gpu", nulls_last=True)
        .unique("card", keep="first")
        .join(places, on=["host", "card"])
        .filter(name.ne_missing(pl.col("card")), by_serial | pl.col("first"))
        .select(
            "card",
            host=pl.when(by_serial).then(pl.lit("")).otherwise("host"),
            name=pl.when(by_serial | (name == pl.col("index"))).then(name).otherwise("slot"),
        )
    )
    return {card: (host, slot) for card, host, slot in told.iter_rows()}


def ids_of(kind: str, host: str, part: str, history: History) -> set[str]:
    """Every id that an action with this subject may have, or had in an earlier release."""
    ids = {action_id(kind, host, part)}
    if kind not in OF_A_CARD:
        return ids | ({action_id(kind, host, "")} if part != SLOW_PARTS else set())
    for there, serial, *slots in history.cards.filter(gpu=part).select("host", "serial", "slot", "index").iter_rows():
        names = [("", serial), *((there, slot) for slot in slots), (there, "")]
        ids |= {action_id(kind, *name) for name in names if name[1] is not None}
    return ids | ({action_id(kind, host, "")} if host else set())


def once_known_as(wanted: str, due: Sequence[Action], history: History) -> Action | None:
    """The one action that had this id before later evidence named its card otherwise.

    After a swap in its host, the id may have been that of the card that left.
    """
    unswapped = (one for one in due if one.action in OF_A_CARD and one.host not in history.swaps["host"])
    found = [one for one in unswapped if wanted in ids_of(one.action, *one.subject, history)]
    return found[0] if len(found) == 1 else None
