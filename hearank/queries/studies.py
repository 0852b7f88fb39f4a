"""Running a study on the store's history."""

import importlib
from dataclasses import replace
from typing import Any

from hearank.core import InputError, did_you_mean, now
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
    "probation": (),
    "repairs": (),
}


def run_study(store: Store, settings: Settings, name: str, **options: Any) -> Study:
    """`options` are those of `Question`. A study chooses any left out, so as to take minutes even on a large fleet."""
    if name not in STUDIES:
        raise InputError(f"There is no study '{name}'.{did_you_mean(name, STUDIES)} Choose from: {', '.join(STUDIES)}.")
    question = Question(
        load_history(store, settings, now()), settings.training, probation=settings.probation, **options
    )
    for option, value in zip(_WALK_FORWARD, (question.step_days, question.retrain_days, question.ranker), strict=True):
        if value is not None and option not in STUDIES[name]:
            raise InputError(f"{option} does not apply to the {name} study. Leave it out.")
        if isinstance(value, int) and value < 1:
            raise InputError(f"{option} must be 1 or more, not {value}.")
    if question.start and question.end and question.start > question.end:
        raise InputError(f"--from {question.start.date()} is after --to {question.end.date()}. Swap them.")
    study: Study = importlib.import_module(f"hearank.studies.{name.replace('-', '_')}").study(question)
    return replace(study, simulated=question.history.simulated)
