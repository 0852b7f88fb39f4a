"""Training a model, and deciding whether it may be served."""

import logging
from datetime import UTC, datetime
from typing import Any

import polars as pl

from hearank.core import SettingsError, format_time
from hearank.evaluation.drift import fleet_profile
from hearank.evaluation.gate import caveats, judge, quality
from hearank.history.caveats import target_caveats
from hearank.history.fleet import History
from hearank.jobs.runs import check_clock, exclusive_job, fleet_for_job
from hearank.modelling.model import MIN_FAILURES, TrainingSet, fit_model, groups_for
from hearank.rankers.registry import check_ranker
from hearank.settings import Settings
from hearank.settings.ranking import TrainingSettings
from hearank.store import Store, models
from hearank.store.models import ModelInfo

log = logging.getLogger(__name__)


def train(store: Store, settings: Settings, as_of: datetime, ranker: str | None = None) -> ModelInfo:
    wanted = settings.training.model_copy(update={"ranker": ranker or settings.training.ranker})
    check_ranker(wanted.ranker)
    with exclusive_job(store, "train"):
        check_clock(store, as_of)
        return train_on(store, fleet_for_job(store, settings, as_of), wanted)


def train_on(store: Store, history: History, settings: TrainingSettings) -> ModelInfo:
    """Fit and save a model. It is accepted unless a rival clearly outranks it on the held-out dates."""
    current = models.serving_or_none(store, history.as_of)
    recipes = {"model": settings, "count": settings.model_copy(update={"ranker": "count"})}
    if current and (recipe := _rival_recipe(current, settings)):
        recipes["current"] = recipe
    groups = [group for recipe in recipes.values() for group in groups_for([recipe.ranker], recipe)]
    log.info("Training %s as of %s.", settings.ranker, format_time(history.as_of))
    _check_target(history, settings)
    training = TrainingSet.build(history, settings, list(dict.fromkeys(groups)))
    fitted = {role: fit_model(recipe.ranker, training, recipe) for role, recipe in recipes.items()}
    predicted = {role: model.predict(training.held_out) for role, model in fitted.items()}
    metrics = {role: figures for role, rows in predicted.items() if (figures := quality(rows))}
    # The priors stand in where there is nothing to learn from, and so nothing to judge by either.
    accepted, verdict = judge(predicted if fitted["model"].name == settings.ranker else {})
    dates = pl.concat([training.learn["as_of"], training.held_out["as_of"]]).sort().to_frame()

    def save(role: str, *, accepted: bool, verdict: str, notes: list[str]) -> ModelInfo:
        info = ModelInfo(
            ranker=fitted[role].name,
            as_of=history.as_of,
            created=datetime.now(UTC),
            accepted=accepted,
            verdict=verdict,
            data_from=dates.select(pl.min("as_of")).item(),
            data_until=dates.select(pl.max("as_of")).item(),
            failures=training.failures,
            features=list(fitted[role].features),
            settings=recipe_of(recipes[role]),
            metrics=metrics and metrics | {"model": metrics[role]},
            fleet=fleet_profile(history),
            notes=notes,
        )
        return models.save_model(store, info, fitted[role].dump())

    if not accepted and current is None:
        note = f"Hosts are ranked by their failure count, which beat {settings.ranker} on recent dates."
        current = save("count", accepted=True, verdict="It stands in for a rejected model.", notes=[note])
    notes = caveats(fitted["model"], predicted["model"], training, settings.ranker)
    info = save("model", accepted=accepted, verdict=verdict, notes=notes)
    if current and not accepted:
        log.warning("%s %s is served instead; `hearank models pin %s` overrules that.", verdict, current.id, info.id)
    elif current and current.id == models.pinned_model(store) != info.id:
        log.warning("%s is pinned, so %s is not served until `hearank models unpin`.", current.id, info.id)
    return info


def recipe_of(settings: TrainingSettings) -> dict[str, Any]:
    """The settings that decide what a model is."""
    return settings.model_dump(mode="json", exclude={"device", "retrain_after"})


def _rival_recipe(current: ModelInfo, settings: TrainingSettings) -> TrainingSettings | None:
    """The serving model's recipe, if it is another. It is refitted, since that model saw the held-out dates."""
    theirs = {"ranker": current.ranker, "loss": current.settings["loss"], "telemetry": current.settings["telemetry"]}
    recipe = settings.model_copy(update=theirs)
    return None if recipe == settings or recipe.ranker == "count" else recipe


def _check_target(history: History, settings: TrainingSettings) -> None:
    unseen = list(target_caveats(history, settings.target))
    if unseen and len(unseen) == len(settings.target) and history.failures.height >= MIN_FAILURES:
        # Likelier a slip than a fleet that is spared, and the priors must not displace a trained model for that.
        raise SettingsError(f"{' '.join(unseen)} So there is nothing to learn: correct it, or leave it out.")
    for caveat in unseen:
        log.warning("%s", caveat)
