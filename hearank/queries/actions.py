"""The work list."""

from datetime import datetime

from hearank.advice.actions import repairs_due
from hearank.advice.actions.burn_in import burn_in_note, burn_ins, candidates
from hearank.advice.actions.stakes import failure_stake
from hearank.core import DAY
from hearank.domain.actions import WorkList
from hearank.features.index import Index
from hearank.history.diagnostics.caveats import card_caveats, inventory_caveats
from hearank.queries.fleet import fleet_at
from hearank.queries.gpus import NO_CARDS
from hearank.queries.risks import Risks, host_risks, present
from hearank.queries.suspects import inspect_killers, recent_attempts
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
    actions = repairs_due(Index.of(history), settings, killers)
    found = [NO_CARDS] if history.cards.is_empty() else []
    found += [*inventory_caveats(history), *card_caveats(history), *risks.sources.diagnostics]
    if (hosts := candidates(history, risks.hosts, actions, budget)).height:
        attempts, days = recent_attempts(risks.store, history.as_of), risks.horizon_days
        stake = failure_stake(history, settings, risks.hosts.drop_nulls("rank"), days, attempts)
        age = (history.as_of - risks.as_of) / DAY
        chosen = list(burn_ins(hosts, days, stake, settings.actions.burn_in_hours, budget, age))
        actions += chosen
        found.append(burn_in_note(hosts, chosen, stake, budget))
    return WorkList(history.as_of, actions, history.simulated, tuple(found))
