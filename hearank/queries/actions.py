"""The work list."""

from datetime import datetime

from hearank.advice.actions import due_actions
from hearank.domain.actions import WorkList
from hearank.features.index import Index
from hearank.history.diagnostics.caveats import card_caveats, inventory_caveats
from hearank.queries.fleet import fleet_at
from hearank.queries.gpus import NO_CARDS
from hearank.queries.risks import Risks, host_risks, present
from hearank.queries.suspects import inspect_killers
from hearank.settings import Settings
from hearank.store import Store


def list_actions(
    store: Store, settings: Settings, as_of: datetime | None = None, budget: int | None = None
) -> WorkList:
    """`budget` is in host-hours of burn-in."""
    history = fleet_at(store, settings, as_of or present(store))
    return work_list(host_risks(store, settings, history), settings, budget)


def work_list(risks: Risks, settings: Settings, budget: int | None = None) -> WorkList:
    history = risks.history
    killers = inspect_killers(risks.store, settings, history, risks.hosts, risks.horizon_days)
    actions = due_actions(Index.of(history), risks.hosts, risks.horizon_days, settings, budget, killers)
    found = [NO_CARDS] if history.cards.is_empty() else []
    found += [*inventory_caveats(history), *card_caveats(history), *risks.sources.diagnostics]
    return WorkList(history.as_of, actions, history.simulated, tuple(found))
