"""Keeping the fleet's state and its survey saved, so that a refresh costs only what has changed."""

from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import datetime

import polars as pl

from hearank.core import BusyError, NotEnoughDataError
from hearank.history.loading import StateKeeper, rebuild_state
from hearank.history.state import FleetState
from hearank.model.fitting import Model
from hearank.model.survey import Survey, past_digest, survey_time
from hearank.queries.fleet import check_hosts
from hearank.queries.suspects import survey_with_jobs
from hearank.settings import Settings
from hearank.store import Store, models
from hearank.store.directory import UnreadableError
from hearank.store.models import ModelInfo
from hearank.store.state import DamagedStateError, open_state, save_state
from hearank.store.telemetry import mark_damaged_telemetry

_FRAMES = [field.name for field in fields(Survey) if field.type is pl.DataFrame]


@dataclass(frozen=True)
class _Basis:
    """All that a survey was made from."""

    origin: str | None
    at: datetime
    past: list[int]
    model: dict[str, str]  # its files' digests


@dataclass
class Surveyor:
    """A process that stays keeps one, and so reads the saved state only when that has been replaced."""

    store: Store
    settings: Settings
    _keeper: StateKeeper = field(init=False, repr=False)
    _loaded: tuple[dict[str, str], Model] | None = field(default=None, init=False, repr=False)
    _last: tuple[_Basis, Survey] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self._keeper = StateKeeper(self.store, self.settings)

    def state_at(self, as_of: datetime) -> FleetState:
        state = self._keeper.state_at(as_of)
        check_hosts(state.recent)
        return state

    def model_of(self, info: ModelInfo) -> Model:
        if not (self._loaded and self._loaded[0] == info.files):
            self._loaded = info.files, Model.load(models.read_files(self.store, info))
        return self._loaded[1]

    def survey_of(self, state: FleetState, info: ModelInfo) -> Survey:
        at, model = survey_time(state.recent), self.model_of(info)
        days = info.settings["horizon_days"]
        if state.origin is None:
            return survey_with_jobs(self.store, self.settings, model, days, state)
        basis = _Basis(state.origin, at, past_digest(state, at), info.files)
        if not (self._last and self._last[0] == basis):
            self._last = None  # so that two are never held
            if (survey := self._saved(basis)) is None:
                survey = survey_with_jobs(self.store, self.settings, model, days, state)
                save_state(self.store, "survey", basis, {name: getattr(survey, name) for name in _FRAMES})
            self._last = basis, survey
        return self._last[1]

    def survey_ahead(self, as_of: datetime) -> None:
        """Do the work that a refresh at that time would otherwise wait for."""
        if info := models.serving_or_none(self.store, as_of):
            with suppress(NotEnoughDataError):
                if (state := self.state_at(as_of)).origin:
                    self.survey_of(state, info)

    def _saved(self, basis: _Basis) -> Survey | None:
        with suppress(DamagedStateError):
            if (saved := open_state(self.store, "survey", _Basis)) and saved.header == basis:
                return Survey(basis.at, *map(saved.frame, _FRAMES))
        return None


def fleet_for_task(store: Store, settings: Settings, as_of: datetime) -> FleetState:
    """For training and daily lists. It is always rebuilt, so that no cache outlasts a night or hides damage."""
    if settings.training.telemetry:
        with suppress(BusyError, UnreadableError), store.lock("ingest"):
            mark_damaged_telemetry(store)
    state = rebuild_state(store, settings, as_of)
    check_hosts(state.recent)
    return state
