"""Making the work list, and answering it."""

import json
from dataclasses import replace
from datetime import datetime

import polars as pl

from hearank.advice.actions import due_actions
from hearank.core import InputError, format_time, write_atomically
from hearank.domain.actions import Action, WorkList
from hearank.features.index import Index
from hearank.history.caveats import card_caveats, inventory_caveats, observation_caveats
from hearank.history.fleet import History
from hearank.jobs.cards import NO_CARDS, present, score_hosts
from hearank.jobs.ranking import published_directory
from hearank.jobs.runs import fleet_at
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.actions import read_work_list, save_work_list
from hearank.store.corrections import add_correction

ACTIONS_FILE = "actions.json"


def list_actions(
    store: Store, settings: Settings, as_of: datetime | None = None, budget: int | None = None
) -> WorkList:
    """`budget` is in host-hours of burn-in."""
    return work_list(store, settings, fleet_at(store, settings, as_of or present(store)), budget)


def work_list(store: Store, settings: Settings, history: History, budget: int | None = None) -> WorkList:
    index = Index.of(history)
    actions = due_actions(index, score_hosts(store, settings, index), settings, budget)
    notes = [NO_CARDS] if history.cards.is_empty() else []
    notes += [*inventory_caveats(history), *card_caveats(history), *observation_caveats(history)]
    return WorkList(history.as_of, actions, history.simulated, notes)


def publish_work_list(store: Store, settings: Settings, work: WorkList) -> None:
    save_work_list(store, work)
    content = json.dumps(work.document(), indent=1, default=format_time)
    write_atomically(published_directory(store, settings) / ACTIONS_FILE, content)


def answer_action(
    store: Store, settings: Settings, action_id: str, *, done: bool, reason: str, as_of: datetime | None = None
) -> tuple[int, Action]:
    """Keep an action away until there is new evidence. Returns the correction's number, and the action."""
    history = fleet_at(store, settings, as_of or present(store))
    action, at = _find(work_list(store, settings, history).actions, action_id, history), history.as_of
    host, part = action.subject
    if done and action.action == "burn-in":
        number = add_correction(store, "burn-in", host, at, at, reason)
    else:
        kind = "done" if done else "declined"
        number = add_correction(store, kind, host, at, at, reason, gpu=part, action=action.action)  # type: ignore[arg-type]
    if published := read_work_list(store):
        left = [other for other in published.actions if other.id != action.id or other.evidence_at > at]
        publish_work_list(store, settings, replace(published, actions=left))
    return number, action


def _find(actions: list[Action], action_id: str, history: History) -> Action:
    # Any host's burn-in may have been on a list with a budget.
    burn_ins = (
        Action(action="burn-in", host=host, why="", rule="budget", source="", evidence_at=history.as_of)
        for host in history.serving.select(pl.col("host").unique()).to_series()
    )
    for group in (actions, burn_ins):
        if found := next((action for action in group if action.id == action_id.strip().lower()), None):
            return found
    raise InputError(
        f"No open action has the id {action_id!r}. `hearank actions` lists the open ones, and `hearank correct list` "
        "those that were answered."
    )
