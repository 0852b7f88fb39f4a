"""The day's work list."""

from collections.abc import Iterable, Iterator, Sequence

from hearank.advice.actions.answers import latest_answers, open_actions
from hearank.advice.actions.identity import one_a_host, under_first_names
from hearank.advice.actions.offenders import offender_actions
from hearank.advice.actions.rules import load_rules, ruled_actions
from hearank.advice.actions.slow import slow_actions
from hearank.domain.actions import KINDS, OF_A_CARD, Action
from hearank.features.index import Index
from hearank.history.cards.ledger import blamed_incidents
from hearank.settings import Settings


def repairs_due(index: Index, settings: Settings, killers: Sequence[Action] = ()) -> list[Action]:
    """All but the burn-ins, which rest on a list: the gravest first, without those that were answered.

    An action that was answered stands in the way of no other.
    """
    history, answers = index.history, latest_answers(index.history)
    offenders = offender_actions(index, blamed_incidents(history, settings.fleet.gpus_per_host), settings)
    found = [
        *ruled_actions(history, load_rules(settings.actions.rules), answers),
        *open_actions([*offenders, *killers], answers),
    ]
    due = under_first_names(one_a_host(_one_a_part(sorted(found, key=_gravity))), history)
    return sorted([*due, *slow_actions(history)], key=_gravity)


def _gravity(action: Action) -> tuple[int, bool]:
    return KINDS.index(action.action), not action.reboot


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
