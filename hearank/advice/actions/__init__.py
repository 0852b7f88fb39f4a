"""The day's work list."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from hearank.advice.actions.answers import latest_answers, open_actions
from hearank.advice.actions.burn_in import burn_ins
from hearank.advice.actions.offenders import offender_actions
from hearank.advice.actions.rules import load_rules, ruled_actions
from hearank.advice.actions.slow import slow_actions
from hearank.domain.actions import KINDS, OF_A_CARD, Action
from hearank.features.index import Index
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.fleet import History
from hearank.model.blame.listed import SUSPICION
from hearank.model.probation import not_burnt_in
from hearank.settings import Settings


def due_actions(
    index: Index,
    listed: pl.DataFrame,
    horizon_days: float,
    settings: Settings,
    budget: int | None = None,
    killers: Sequence[Action] = (),
) -> list[Action]:
    """The gravest first, without those that were answered since their newest evidence. `listed` is a list's rows."""
    history, options, actions = index.history, settings.actions, repairs_due(index, settings, killers)
    # A host that is to lose a card is burnt in after that.
    waiting = [action.host for action in actions if action.action in OF_A_CARD]
    passed = pl.concat([history.burn_ins, history.answers.filter(action="burn-in").select("host", "time")])
    hosts = (
        listed.drop(SUSPICION, strict=False)
        .drop_nulls("rank")
        .with_columns(pl.when(pl.col("probation_until") > history.as_of).then("probation_until"))
        .filter(~pl.col("host").is_in(waiting))
        .join(not_burnt_in(_troubles(history), passed).select("host", evidence="failed"), on="host")
    )
    return [*actions, *burn_ins(hosts.sort("rank"), horizon_days, options.burn_in_hours, budget)]


def repairs_due(index: Index, settings: Settings, killers: Sequence[Action] = ()) -> list[Action]:
    """All but the burn-ins, which rest on a list. An action that was answered stands in the way of no other."""
    history, answers = index.history, latest_answers(index.history)
    offenders = offender_actions(index, blamed_incidents(history, settings.fleet.gpus_per_host), settings)
    found = [
        *ruled_actions(history, load_rules(settings.actions.rules), answers),
        *open_actions([*offenders, *killers], answers),
    ]
    return sorted([*_one_a_part(sorted(found, key=_gravity)), *slow_actions(history)], key=_gravity)


def _gravity(action: Action) -> int:
    return KINDS.index(action.action)


def _one_a_part(actions: Iterable[Action]) -> Iterator[Action]:
    """Only the first of a kind for each part, and nothing more for a card that is to come out."""
    seen, leaving = set(), set()
    for action in actions:
        part = action.host, action.gpu or action.slot
        if (action.action, part) not in seen and part not in leaving:
            yield action
        seen.add((action.action, part))
        if action.action in OF_A_CARD and part[1]:
            leaving.add(part)


def _troubles(history: History) -> pl.DataFrame:
    """Each failure, and each time that a host was given a card."""
    swaps = history.swaps.select("host", start="time", end="time", open=False)
    return pl.concat([history.all_failures.select(swaps.columns), swaps])
