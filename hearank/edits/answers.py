"""Marking an action done or declined."""

from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from hearank.advice.actions.identity import ids_of, once_known_as
from hearank.core import ConflictError, UnknownNameError
from hearank.domain.actions import Action, action_id, say_action, say_kind
from hearank.edits.signing import Made, signed
from hearank.history.fleet import History
from hearank.queries.actions import work_list
from hearank.queries.fleet import fleet_at
from hearank.queries.risks import host_risks, present
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.corrections import add_correction, read_corrections
from hearank.tasks.work_list import republish


class Answered(NamedTuple):
    made: Made
    action: str
    what: str  # the action and its subject, in words


def answer_action(
    store: Store,
    settings: Settings,
    typed_id: str,
    *,
    done: bool,
    reason: str,
    author: str | None = None,
    as_of: datetime | None = None,
) -> Answered:
    """Keep an action away until there is new evidence. Giving the answer that it has already changes nothing."""
    history, wanted = fleet_at(store, settings, as_of or present(store)), typed_id.strip().lower()
    due = work_list(host_risks(store, settings, history), settings).actions
    action = next((action for action in due if action.id == wanted), None)
    # A ticket from an earlier release has the id of the subject.
    action = action or next((action for action in due if action_id(action.action, *action.subject) == wanted), None)
    if not action:
        action = once_known_as(wanted, due, history) or _budgeted_burn_in(history, wanted)
        earlier = _last_answer(store, history, wanted)
        # These ids can stand for one action after another, so only the same words are the same answer.
        if earlier and not (action and earlier["reason"] != reason):
            return _repeated(earlier, done)
    if not action:
        raise UnknownNameError(
            f"No open action has the id {typed_id!r}. `hearank actions` lists the open ones, and "
            "`hearank correct list` those that were answered."
        )
    (host, part), at, author = action.subject, history.as_of, signed(author)
    if done and action.action == "burn-in":
        number = add_correction(store, "burn-in", host, at, at, reason, author=author)
    else:
        kind = "done" if done else "declined"
        number = add_correction(store, kind, host, at, at, reason, gpu=part, action=action.action, author=author)  # type: ignore[arg-type]
    republish(store, settings)
    return Answered(Made(number, author, reason), action.action, say_action(action))


def _budgeted_burn_in(history: History, wanted: str) -> Action | None:
    """Any host's may have been on a list with a budget."""
    for host in history.serving.select(pl.col("host").unique()).to_series():
        if action_id("burn-in", host, "") == wanted:
            return Action(action="burn-in", host=host, why="", rule="budget", source="", evidence_at=history.as_of)
    return None


def _last_answer(store: Store, history: History, wanted: str) -> dict[str, Any] | None:
    answers = read_corrections(store).filter(pl.col("kind").is_in(["done", "declined", "burn-in"]))
    answers = answers.with_columns(pl.coalesce("action", "kind"), pl.col("host", "gpu", "author").fill_null(""))
    newest_first = answers.reverse().iter_rows(named=True)
    return next(
        (row for row in newest_first if wanted in ids_of(row["action"], row["host"], row["gpu"], history)), None
    )


def _repeated(earlier: dict[str, Any], done: bool) -> Answered:
    made = Made(earlier["id"], earlier["author"], earlier["reason"], new=False)
    if done == (earlier["kind"] == "declined"):
        raise ConflictError(
            f"{made.author or 'Someone'} has marked this action as {'declined' if done else 'done'} ({made.reason}). "
            f"To answer otherwise, first undo correction {made.number}."
        )
    what = f"{say_kind(earlier['action'])} {earlier['host'] or earlier['gpu']}"
    return Answered(made, earlier["action"], what)
