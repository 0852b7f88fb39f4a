"""Which of a dead job's hosts killed it."""

from datetime import datetime, timedelta

import polars as pl

from hearank.domain.attempts import ATTEMPTS
from hearank.domain.records import conform
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.model.blame.inference import WINDOW
from hearank.model.blame.listed import own_hazards
from hearank.model.blame.verdicts import Suspects, suspects_of
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.attempts import read_attempts, without_names

_HINDSIGHT = timedelta(days=7)


def job_suspects(
    store: Store, settings: Settings, history: History, attempt: pl.DataFrame, risks: RiskList | None
) -> Suspects:
    """`attempt` is one row of `ATTEMPTS`, which need not be on record, and may lack all but its `hosts` and `end`.

    It is taken to have died, whatever its state. `risks` is best the list that stood when it began.
    """
    attempt = conform(attempt, ATTEMPTS)
    end: datetime = attempt["end"][0]
    now = max(end, min(history.as_of, end + _HINDSIGHT))
    others = read_attempts(store, now - WINDOW, now + timedelta.resolution)
    if (stored := others.join(attempt, on=["job", "start", "hosts"], how="semi")).height:
        attempt = stored
    else:
        with store.reading(needs_format=7) as connection:
            attempt = without_names(connection, attempt)
    hazards = own_hazards(risks.hosts, risks.horizon_days) if risks else None
    return suspects_of(attempt, others, history, now, hazards, settings.fleet.aliases)
