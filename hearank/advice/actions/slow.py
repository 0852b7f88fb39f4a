"""One inspection for each slow host. It keeps its id whichever of the host's cards and links are degraded."""

from collections.abc import Iterator
from datetime import datetime

import polars as pl

from hearank.core import some_of
from hearank.domain.actions import SLOW_PARTS, Action
from hearank.domain.slowdowns import IS_OPEN, WORDINGS, say_part, say_spell, worst_first
from hearank.history.degradation import with_cards
from hearank.history.fleet import History


def slow_actions(history: History) -> Iterator[Action]:
    """The slowest first. One that was declined stays away until another spell begins."""
    if (spells := history.slowdowns.filter(IS_OPEN)).is_empty():
        return
    answered = dict(history.answers.filter(gpu=SLOW_PARTS).group_by("host").agg(pl.max("time")).iter_rows())
    spells = with_cards(spells, history)
    cards = history.cards.join(spells, left_on=["host", "gpu"], right_on=["host", "card"], how="semi")
    serials = dict(cards.select("gpu", "serial").iter_rows())
    for own in worst_first(spells.join(history.serving, on="host", how="semi")).partition_by("host"):
        worst, newest = own.row(0, named=True), max(own["found"])
        if worst["host"] in answered and answered[worst["host"]] >= newest:
            continue
        gpu, slot = (worst["card"], worst["slot"]) if own["gpu"].n_unique() == 1 else (None, None)
        yield Action(
            action="inspect",
            host=worst["host"],
            gpu=gpu,
            slot=slot,
            serial=serials.get(gpu),
            why=" ".join(_advice(alike, history.as_of) for alike in own.partition_by("cause")),
            rule=SLOW_PARTS,
            source="hearank: a comparison with its peers under the same load",
            evidence_at=newest,
        )


def _advice(alike: pl.DataFrame, as_of: datetime) -> str:
    worst, *others = alike.iter_rows(named=True)
    names = some_of(sorted(map(say_part, others)), 7)
    shared = f" The same goes for {names}, so begin with what they share." if others else ""
    return f"{say_spell(worst, as_of)}. {WORDINGS[worst['cause']].check}.{shared}"
