"""Running a study on the store's history."""

import importlib
from dataclasses import replace
from datetime import datetime

from hearank.core import InputError, did_you_mean, now, parse_time
from hearank.core.executors import Executor, LocalExecutor
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import Store
from hearank.studies.question import Question
from hearank.studies.result import Study

_WALK_FORWARD = ("--step-days", "--retrain-days", "--ranker")
# The options that each takes, beyond its dates. A study is imported on first use, since some need PyTorch.
STUDIES = {
    "concentration": ("--step-days",),
    "predictability": (),
    **dict.fromkeys(("ablation", "horizon", "hybrid", "losses", "cold-start", "retraining"), _WALK_FORWARD),
}


def run_study(
    store: Store,
    settings: Settings,
    name: str,
    *,
    start: datetime | str | None = None,
    end: datetime | str | None = None,
    step_days: int | None = None,
    retrain_days: int | None = None,
    ranker: str | None = None,
    executor: Executor | None = None,
) -> Study:
    """Each study chooses the options that are left out, so as to take minutes even on a large fleet."""
    if name not in STUDIES:
        raise InputError(f"There is no study '{name}'.{did_you_mean(name, STUDIES)} Choose from: {', '.join(STUDIES)}.")
    for option, value in zip(_WALK_FORWARD, (step_days, retrain_days, ranker), strict=True):
        if value is not None and option not in STUDIES[name]:
            raise InputError(f"{option} does not apply to the {name} study. Leave it out.")
        if isinstance(value, int) and value < 1:
            raise InputError(f"{option} must be 1 or more, not {value}.")
    first, last = (None if time is None else parse_time(time) for time in (start, end))
    if first and last and first > last:
        raise InputError(f"--from {first.date()} is after --to {last.date()}. Swap them.")
    history, executor = load_history(store, settings, now()), executor or LocalExecutor()
    question = Question(history, settings.training, first, last, step_days, retrain_days, ranker, executor)
    study: Study = importlib.import_module(f"hearank.studies.{name.replace('-', '_')}").study(question)
    return replace(study, simulated=history.simulated)
