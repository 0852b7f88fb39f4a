"""Which hosts kill jobs: for a survey, for the work list, and for one job that died."""

from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from hearank.advice.actions.killers import killer_actions
from hearank.domain.actions import Action
from hearank.domain.attempts import ATTEMPTS
from hearank.domain.records import conform
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.history.state import FleetState
from hearank.model.blame.inference import WINDOW, infer
from hearank.model.blame.listed import SUSPICION, own_hazards
from hearank.model.blame.verdicts import Suspects, suspected_hosts, suspects_of
from hearank.model.fitting import Model
from hearank.model.survey import Survey, survey_time, take_survey
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.attempts import read_newest_attempts, without_names

_HINDSIGHT = timedelta(days=2)
_MOST_OF_A_KIND = 25_000  # which bounds the work, while no flood of small jobs pushes out the large ones


def survey_with_jobs(store: Store, settings: Settings, model: Model, horizon_days: int, state: FleetState) -> Survey:
    """The survey that is due, with the hosts that are suspected as of its time."""
    survey = take_survey(model, state, survey_time(state.recent), settings)
    if (attempts := recent_attempts(store, survey.at)).is_empty():
        return survey
    chances = pl.Series(model.calibration.probability(survey.hosts["score"].to_numpy()), nan_to_null=True)
    hazards = own_hazards(survey.hosts.select("host", probability=chances), horizon_days)
    blame = infer(attempts, state.recent.until(survey.at), survey.at, hazards, settings.fleet.aliases)
    return replace(survey, suspected=suspected_hosts(blame, horizon_days))


def inspect_killers(
    store: Store, settings: Settings, history: History, listed: pl.DataFrame, horizon_days: float
) -> list[Action]:
    """`listed` are a list's rows. If that suspects no host, no job is read."""
    if SUSPICION not in listed or (attempts := recent_attempts(store, history.as_of)).is_empty():
        return []
    blame = infer(attempts, history, history.as_of, own_hazards(listed, horizon_days), settings.fleet.aliases)
    suspected = suspected_hosts(blame, horizon_days).join(listed, on="host", how="semi")
    return list(killer_actions(suspected, settings.actions.false_discovery_rate))


def job_suspects(
    store: Store, settings: Settings, history: History, attempt: pl.DataFrame, risks: RiskList | None
) -> Suspects:
    """`attempt` is one row of `ATTEMPTS`, which need not be on record, and may lack all but its `hosts` and `end`.

    It is taken to have died, whatever its state. `risks` is best the list that stood when it began.
    """
    attempt = conform(attempt, ATTEMPTS)
    end: datetime = attempt["end"][0]
    now = max(end, min(history.as_of, end + _HINDSIGHT))
    others = recent_attempts(store, now)
    if (stored := others.join(attempt, on=["job", "start", "hosts"], how="semi")).height:
        attempt = stored
    else:
        with store.reading(needs_format=7) as connection:
            attempt = without_names(connection, attempt)
    hazards = own_hazards(risks.hosts, risks.horizon_days) if risks else None
    return suspects_of(attempt, others, history, now, hazards, settings.fleet.aliases)


def recent_attempts(store: Store, now: datetime) -> pl.DataFrame:
    return read_newest_attempts(store, now - WINDOW, now, _MOST_OF_A_KIND)
