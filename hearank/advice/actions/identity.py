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
    """A card that was told of by its slot before any source named it keeps the id that it had then."""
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
    firsts = history.cards.filter(there).sort(SINCE, "gpu").unique(["host", "slot"], keep="first").drop_nulls("slot")
    kinds = history.all_failures, history.warnings, history.readings
    events = pl.concat(kind.filter(there).select("host", "start", "category", "gpu") for kind in kinds)
    name = plain_name(pl.col("gpu"))
    told = (
        named_cards(events, history)
        .filter(pl.col("card").is_in(cards))
        .sort("start", "gpu", nulls_last=True)
        .unique("card", keep="first")
        .join(firsts.select("host", "index", "serial", card="gpu"), on=["host", "card"])
        .filter(name.ne_missing(pl.col("card")), (name != pl.col("serial")).fill_null(True))
        .select("card", "host", pl.when(name == pl.col("index")).then(name).otherwise("slot"))
    )
    return {card: (host, slot) for card, host, slot in told.iter_rows()}


def ids_of(kind: str, host: str, part: str, history: History) -> set[str]:
    """Every id that an action with this subject may have, or had in an earlier release."""
    ids = {action_id(kind, host, part)}
    if kind not in OF_A_CARD:
        return ids | ({action_id(kind, host, "")} if part != SLOW_PARTS else set())
    places = history.cards.filter(gpu=part).select("host", "slot", "index").iter_rows()
    return ids | {action_id(kind, there, name) for there, *names in places for name in names if name}
