"""Hosts' risks as of the evidence, for the questions about cards and actions that build on them."""

from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl

from hearank.core import NotEnoughDataError, now
from hearank.domain.records import TIME
from hearank.domain.risk_list import LISTED_HOSTS, RiskList
from hearank.features.index import KEY, Index
from hearank.features.table import add_features
from hearank.history.fleet import History
from hearank.history.observation.feeds import Sources
from hearank.history.state import FleetState
from hearank.model.fitting import Model, TrainingSet, fit_model, groups_for
from hearank.model.listing import listed_hosts
from hearank.queries.sources import list_sources
from hearank.queries.suspects import survey_with_jobs
from hearank.settings import Settings
from hearank.store import Store, current, models


@dataclass(frozen=True)
class Risks:
    history: History
    hosts: pl.DataFrame  # a list's rows
    horizon_days: float
    model_id: str
    model: Model
    sources: Sources
    store: Store
    as_of: datetime  # of the risks, which may be before the history's

    def if_back(self, hosts: pl.Series) -> pl.DataFrame:
        """The `probability` and the hazard's shape that each of these hosts would have if it were back in service."""
        end = pl.when("open").then(self.history.as_of).otherwise("end")
        index = Index.of(replace(self.history, failures=self.history.failures.with_columns(end=end, open=False)))
        queries = index.current_queries().filter(KEY.is_in(index.keyed(hosts.to_frame("host"))["key"].implode()))
        if queries.is_empty():
            return self.hosts.select("host", "probability").clear()
        rows = self.model.predict(add_features(index, queries, self.model.spec))
        return rows.select("host", "probability", *self.model.fading_shares(rows))


def present(store: Store) -> datetime:
    """Now, unless the newest list has expired. Then it is that list's time, as for `top`."""
    newest = _in_service(store, None)
    return newest.as_of if newest and newest.is_stale(now()) else now()


def host_risks(store: Store, settings: Settings, history: History) -> Risks:
    """Those of the list in service. If it lacks some of the evidence, they are those that a refresh would give.

    Until there is a model, they come from the priors.
    """
    recipe, sources = settings.training, list_sources(store, settings, history)
    if info := models.serving_or_none(store, history.as_of):
        model, name, days = Model.load(models.read_files(store, info)), info.id, info.settings["horizon_days"]
    else:
        training = TrainingSet.build(history, recipe, groups_for([], recipe))
        model, name, days = fit_model("prior", training, recipe), "prior", recipe.horizon_days
    if history.serving.is_empty():
        return Risks(history, LISTED_HOSTS.to_frame(), days, name, model, sources, store, history.as_of)
    listed = _in_service(store, history.as_of)
    if listed and listed.model == name and _is_up_to_date(listed, history):
        return Risks(history, listed.hosts, days, name, model, sources, store, listed.as_of)
    state = FleetState.of(history)
    hosts = listed_hosts(model, days, state, settings, survey_with_jobs(store, settings, model, days, state))
    return Risks(history, hosts, days, name, model, sources, store, history.as_of)


def _in_service(store: Store, at: datetime | None) -> RiskList | None:
    try:
        return current.newest_list(store, at)
    except NotEnoughDataError:
        return None


def _is_up_to_date(risks: RiskList, history: History) -> bool:
    # A held list is served with older risks.
    if risks.position is None or risks.position != history.position or risks.is_stale(history.as_of) or risks.held:
        return False
    # A backdated list leaves out evidence that the store already had.
    is_later = pl.any_horizontal(False, pl.col(TIME) > risks.as_of).any()
    frames = (part for part in vars(history).values() if isinstance(part, pl.DataFrame))
    return not any(frame.select(is_later).item() for frame in frames)
