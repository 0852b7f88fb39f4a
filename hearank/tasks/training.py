"""Training a model, and deciding whether it may be served."""

import logging
from datetime import UTC, datetime
from typing import Any

import polars as pl

from hearank.core import Diagnostic, SettingsError, Subject, count_of, format_time, report, warn
from hearank.domain.enough import MIN_FAILURES, WHAT_LEARNING_TAKES
from hearank.evaluation.drift import fleet_profile
from hearank.evaluation.gate import BASELINES, caveats, judge
from hearank.evaluation.held_out import Trial
from hearank.history.diagnostics.caveats import target_caveats
from hearank.history.fleet import History
from hearank.model.fitting import TrainingSet, fit_model, groups_for
from hearank.rankers.registry import check_ranker, ranker_class
from hearank.settings import Settings
from hearank.settings.ranking import TrainingSettings
from hearank.store import Store, models
from hearank.store.models import ModelInfo
from hearank.tasks.runs import check_clock, exclusive_task
from hearank.tasks.surveying import fleet_for_task

log = logging.getLogger(__name__)
_MODEL, _IN_SERVICE = "the new model", "the recipe in service"


def train(store: Store, settings: Settings, as_of: datetime, ranker: str | None = None) -> ModelInfo:
    wanted = settings.training.model_copy(update={"ranker": ranker or settings.training.ranker})
    check_ranker(wanted.ranker)
    with exclusive_task(store, "train"):
        check_clock(store, as_of)
        return train_on(store, fleet_for_task(store, settings, as_of).history, wanted)


def train_on(store: Store, history: History, settings: TrainingSettings) -> ModelInfo:
    """Fit and save a model. If a rival is clearly better, the model is rejected and that rival is served."""
    current = models.serving_or_none(store, history.as_of)
    serving = _recipe_in_service(current, settings) if current else None
    rivals = _rivals(settings, serving)
    recipes = {_MODEL: settings, **rivals}
    groups = [group for recipe in recipes.values() for group in groups_for([recipe.ranker], recipe)]
    log.info("Training %s as of %s.", settings.ranker, format_time(history.as_of))
    _check_target(history, settings)
    training = TrainingSet.build(history, settings, list(dict.fromkeys(groups)))
    fitted = {role: fit_model(recipe.ranker, training, recipe) for role, recipe in recipes.items()}
    if fitted[_MODEL].name != settings.ranker:
        report(Diagnostic("failures.too-few", "info", Subject("fleet"), _why_untrained(training)))
    trials = {role: Trial.of(model.name, model.score, training, recipes[role]) for role, model in fitted.items()}
    metrics = {role: figures for role, trial in trials.items() if (figures := trial.quality())}
    incumbent = next((role for role, recipe in rivals.items() if recipe == serving), None)
    rejected_before = _was_rejected(store, settings, history.as_of)
    # The priors stand in where there is nothing to learn from, and so nothing to judge by either.
    met = {role: trials[role] for role in rivals if fitted[_MODEL].name == settings.ranker}
    verdict = judge(trials[_MODEL], met, incumbent if rejected_before else None)
    dates = pl.concat([training.learn["as_of"], training.held_out["as_of"]]).sort().to_frame()

    def save(role: str, text: str, *diagnostics: Diagnostic) -> ModelInfo:
        roles = {"model": role, "count": "count", "current": _IN_SERVICE}
        info = ModelInfo(
            ranker=fitted[role].name,
            as_of=history.as_of,
            created=datetime.now(UTC),
            accepted=role == (verdict.instead or _MODEL),
            verdict=text,
            data_from=dates.select(pl.min("as_of")).item(),
            data_until=dates.select(pl.max("as_of")).item(),
            failures=training.failures,
            features=list(fitted[role].features),
            settings=recipe_of(recipes[role]),
            metrics={key: metrics[whose] for key, whose in roles.items() if whose in metrics},
            fleet=fleet_profile(history),
            diagnostics=(*diagnostics, *caveats(fitted[role], trials[role], training, recipes[role].ranker)),
            baselines={name: metrics[name] for name in metrics if name not in (*roles.values(), _MODEL)},
            stands_in_for=None if role == _MODEL else settings.ranker,
        )
        return models.save_model(store, info, fitted[role].dump())

    if instead := verdict.instead:
        # The model in service sits out one rejection. After that it is renewed, so that it does not age for ever.
        stays = current and instead == incumbent and current.settings == recipe_of(rivals[instead])
        if rejected_before or not stays:
            note = _stand_in_note(fitted[instead].name, settings.ranker)
            save(instead, f'It stands in for {settings.ranker}, whose verdict was: "{verdict.text}"', note)
    # Saved last, since `run` tells from the newest model when it last tried, and with what settings.
    info = save(_MODEL, verdict.text)
    in_service = models.serving_model(store, history.as_of)
    report(*in_service.diagnostics)
    served = in_service.id
    if not info.accepted and served != info.id:
        remedy = f"{served} is served; `hearank models pin {info.id}` overrules that."
        warn("model.rejected", Subject("model", info.id), info.verdict, remedy)
    elif served == models.pinned_model(store) != info.id:
        message = f"{served} is pinned, so {info.id} is not served until `hearank models unpin`."
        warn("task.model-pinned", Subject("model", served), message)
    return info


def recipe_of(settings: TrainingSettings) -> dict[str, Any]:
    """The settings that decide what a model is."""
    return settings.model_dump(mode="json", exclude={"device", "retrain_after"})


def _recipe_in_service(current: ModelInfo, settings: TrainingSettings) -> TrainingSettings:
    """It is refitted, since that model saw the held-out dates. A fixed rule takes no settings."""
    own = ("loss", "telemetry") if ranker_class(current.ranker).needs_failures else ()
    return settings.model_copy(update={"ranker": current.ranker} | {name: current.settings[name] for name in own})


def _rivals(settings: TrainingSettings, serving: TrainingSettings | None) -> dict[str, TrainingSettings]:
    """In order of preference, which the one in service heads. Who asks for a fixed rule is not offered others."""
    names = BASELINES if ranker_class(settings.ranker).needs_failures else ("count",)
    rivals = {name: settings.model_copy(update={"ranker": name}) for name in names}
    if serving is None or serving == settings:
        return rivals
    return {serving.ranker if serving.ranker in rivals else _IN_SERVICE: serving} | rivals


def _was_rejected(store: Store, settings: TrainingSettings, as_of: datetime) -> bool:
    """Whether the last attempt was of this recipe, and was rejected. Training twice as of one time is one attempt."""
    last = next((info for info in models.list_models(store, as_of) if info.as_of < as_of), None)
    return last is not None and not last.accepted and last.settings == recipe_of(settings)


def _stand_in_note(served: str, rejected: str) -> Diagnostic:
    message = f"Hosts are ranked by {served}, since {rejected} did worse on past dates."
    return Diagnostic("model.stand-in", "warning", Subject("model"), message, "`hearank models` says how.")


def _check_target(history: History, settings: TrainingSettings) -> None:
    unseen = list(target_caveats(history, settings.target))
    if unseen and len(unseen) == len(settings.target) and history.failures.height >= MIN_FAILURES:
        # Likelier a slip than a fleet that is spared, and the priors must not displace a trained model for that.
        raise SettingsError(f"{' '.join(map(str, unseen))} So there is nothing to learn: correct it, or leave it out.")
    report(*unseen)


def _why_untrained(training: TrainingSet) -> str:
    if training.failures >= MIN_FAILURES:
        return "Nearly every host on record failed, so there are no healthy ones to compare with."
    usable = f"about {count_of(training.failures, 'usable failure')}" if training.failures else "no usable failure"
    return f"The history has {usable}. {WHAT_LEARNING_TAKES}"
