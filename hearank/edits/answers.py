"""Marking an action done or declined."""

from datetime import datetime

import polars as pl

from hearank.core import InputError
from hearank.domain.actions import Action
from hearank.history.fleet import History
from hearank.queries.actions import list_actions, work_list
from hearank.queries.fleet import fleet_at
from hearank.queries.risks import host_risks, present
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.corrections import add_correction
from hearank.tasks.ranking import published_directory
from hearank.tasks.work_list import ACTIONS_FILE, publish_work_list


def answer_action(
    store: Store, settings: Settings, action_id: str, *, done: bool, reason: str, as_of: datetime | None = None
) -> tuple[int, Action]:
    """Keep an action away until there is new evidence. Returns the correction's number, and the action."""
    history = fleet_at(store, settings, as_of or present(store))
    action, at = (
        _find(work_list(host_risks(store, settings, history), settings).actions, action_id, history),
        history.as_of,
    )
    host, part = action.subject
    if done and action.action == "burn-in":
        number = add_correction(store, "burn-in", host, at, at, reason)
    else:
        kind = "done" if done else "declined"
        number = add_correction(store, kind, host, at, at, reason, gpu=part, action=action.action)  # type: ignore[arg-type]
    if (published_directory(store, settings) / ACTIONS_FILE).exists():
        publish_work_list(store, settings, list_actions(store, settings))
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
