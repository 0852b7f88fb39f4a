"""The rankers by name. Each is imported on first use, so that no command pays for a library it does not need."""

import importlib

from hearank.core.errors import InputError
from hearank.core.text import did_you_mean
from hearank.rankers.protocol import Ranker

RANKERS = {
    "default": "default.CorrectedRates",
    "mlp": "mlp.PaperNetwork",
    "lightgbm": "lambdarank.LambdaRank",
    "cox": "cox.Cox",
    "logistic": "linear.Logistic",
    "svm": "linear.SupportVectors",
    "forest": "forest.SurvivalForest",
    "count": "counting.Count",
    "weighted-count": "counting.WeightedCount",
    "decayed-count": "counting.DecayedCount",
    "health": "health.HealthScore",
    "prior": "rates.PriorRates",
}


def check_ranker(name: str) -> None:
    if name not in RANKERS:
        raise InputError(
            f"There is no ranker '{name}'.{did_you_mean(name, RANKERS)} Choose from: {', '.join(RANKERS)}."
        )


def ranker_class(name: str) -> type[Ranker]:
    check_ranker(name)
    module, _, attribute = RANKERS[name].partition(".")
    found: type[Ranker] = getattr(importlib.import_module(f"hearank.rankers.{module}"), attribute)
    return found
