"""The work list."""

from datetime import datetime

from hearank.advice.actions import due_actions
from hearank.domain.actions import WorkList
from hearank.features.index import Index
from hearank.history.diagnostics.caveats import card_caveats, inventory_caveats, observation_caveats
from hearank.history.fleet import History
from hearank.queries.fleet import fleet_at
from hearank.queries.gpus import NO_CARDS, present, score_hosts
from hearank.settings import Settings
from hearank.store import Store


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
