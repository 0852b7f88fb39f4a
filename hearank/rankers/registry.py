"""The rankers by name. Each is imported on first use, so that no command pays for a library it does not need."""

import importlib

from hearank.core import InputError, did_you_mean
from hearank.rankers.protocol import Ranker

RANKERS = {
    "default": "corrected_rates.CorrectedRates",
    "mlp": "mlp.PaperNetwork",
    "lightgbm": "lambdarank.LambdaRank",
    "cox": "cox.Cox",
    "logistic": "logistic.Logistic",
    "svm": "svm.SupportVectors",
    "forest": "forest.SurvivalForest",
    "count": "count.Count",
    "weighted-count": "weighted_count.WeightedCount",
    "decayed-count": "decayed_count.DecayedCount",
    "health": "site_score.SiteScore",
    "prior": "prior.PriorRates",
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
