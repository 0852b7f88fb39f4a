"""The fleet as of a time: from the saved state if that can be advanced, and otherwise from all of the evidence."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from hearank.core import LATEST
from hearank.core.diagnostics import collecting
from hearank.history.advancing import advance
from hearank.history.deriving import derive_history
from hearank.history.evidence import load_evidence
from hearank.history.fleet import History
from hearank.history.saving import Header, save_fleet
from hearank.history.state import FleetState
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.state import DamagedStateError, Saved, open_state


def load_history(store: Store, settings: Settings, as_of: datetime = LATEST) -> History:
    """The fleet as it was known at `as_of`. By default, with all the evidence, whatever its date. It writes nothing."""
    state = _advanced(open_state(store, "fleet", Header), store, settings, as_of)
    return state.history if state else derive_history(store, settings, as_of)[0]


def load_events(store: Store, settings: Settings, as_of: datetime = LATEST) -> pl.DataFrame:
    """The events of every source as they were known at `as_of`, each with the policy's `verdict`."""
    return load_evidence(store, settings, as_of).events


@dataclass
class StateKeeper:
    """For tasks, which save the state whenever they have had to rebuild it. It stays open from one call to the next."""

    store: Store
    settings: Settings
    _saved: Saved[Header] | None = field(default=None, init=False, repr=False)

    def state_at(self, as_of: datetime) -> FleetState:
        if state := _advanced(self._saved, self.store, self.settings, as_of):
            return state
        self._saved = open_state(self.store, "fleet", Header)  # an ingest may have saved a newer one
        if state := _advanced(self._saved, self.store, self.settings, as_of):
            return state
        self._saved = None
        return rebuild_state(self.store, self.settings, as_of)


def rebuild_state(store: Store, settings: Settings, as_of: datetime) -> FleetState:
    """One that lacks damaged or unreadable evidence is not saved, since mending a file enters no log."""
    with collecting() as troubles:
        history, known = derive_history(store, settings, as_of)
    return FleetState.of(history) if troubles else save_fleet(store, settings, history, known)


def _advanced(saved: Saved[Header] | None, store: Store, settings: Settings, as_of: datetime) -> FleetState | None:
    with suppress(DamagedStateError):
        return advance(saved, store, settings, as_of) if saved else None
    return None
