"""The nightly run: ingest, train if due, rank, publish."""

import logging
from contextlib import suppress
from datetime import datetime, timedelta

from hearank.core import (
    DAY,
    EARLIEST,
    Diagnostic,
    HearankError,
    NotEnoughDataError,
    Subject,
    format_duration,
    format_time,
    now,
    warn,
)
from hearank.domain.risk_list import RiskList
from hearank.evaluation.drift import WHAT_DRIFT_MEANS, calibration_drift, feature_drift
from hearank.history.fleet import History
from hearank.history.observation.gaps import covered_until
from hearank.rankers.registry import check_ranker
from hearank.settings import Settings
from hearank.store import Store, clock, current, housekeeping, lists, models, monitoring
from hearank.store.sources import read_log_sources
from hearank.tasks.announcing import after_list
from hearank.tasks.ranking import published_directory, rank_fleet
from hearank.tasks.runs import Steps, check_clock, exclusive_task
from hearank.tasks.surveying import fleet_for_task
from hearank.tasks.sync import after_run, due_syncs
from hearank.tasks.training import recipe_of, train_on

log = logging.getLogger(__name__)
# Cron never starts at quite the same second, and that must not put training off by a day.
_SLACK = timedelta(hours=2)
# The hourly ingest may be running. A backfill is not waited out.
_WAIT_FOR_INGEST = timedelta(minutes=15)


def run_nightly(store: Store, settings: Settings, as_of: datetime, url: str | None = None) -> RiskList:
    """An old model on old data beats no list, so a step that fails stops no later one. It is raised at the end."""
    check_ranker(settings.training.ranker)
    with exclusive_task(store, "run"), Steps() as steps, steps.attempt():
        check_clock(store, as_of)
        if url or settings.has_sources:
            with steps.attempt("Ingest failed: "):
                _ingest(store, settings, as_of, url)
        state, drift = fleet_for_task(store, settings, as_of), []
        history = state.history
        with steps.attempt("The check for changes in the fleet failed: "):
            drift = _drift(store, history)
        if reason := _why_train(store, settings, as_of, drifted=bool(drift)):
            log.info("Training is due: %s.", reason)
            with steps.attempt("Training failed: "), exclusive_task(store, "train"):
                train_on(store, history, settings.training)
        with exclusive_task(store, "rank"):
            steps.result = risks = rank_fleet(store, settings, state, drift)
        # A backdated list must not move marks on today's cluster.
        if (newest := lists.list_times(store)[-1]) != as_of:
            warn(
                "list.backdated",
                Subject("list"),
                f"The list as of {format_time(newest)} is newer, so latest.json, the report and the cluster's marks "
                "stay as they are.",
            )
            if newest > now() and due_syncs(settings):
                raise HearankError("No sync was made, since this machine's clock is behind the newest list.")
        else:
            with steps.attempt():
                after_run(store, settings, current.newest_list(store), now())  # refreshes went on meanwhile
            with steps.attempt():
                after_list(store, settings, risks, history)
            with steps.attempt("Old lists were not deleted: "):
                _expire(store, settings, as_of)
    return risks


def _ingest(store: Store, settings: Settings, as_of: datetime, url: str | None) -> None:
    from hearank.tasks.ingest import ingest

    try:
        with store.lock("ingest", _WAIT_FOR_INGEST.total_seconds()):
            ingest(store, settings, url=url, end=as_of)
    except HearankError as error:
        raise HearankError(f"{error} {_data_held(store, settings, as_of)}") from error


def _data_held(store: Store, settings: Settings, as_of: datetime) -> str:
    """Prometheus and each log source are dated apart, so that a fresh one does not hide a stale one."""
    watermarks, logs = dict[str, datetime](), read_log_sources(store)
    for source, spans in monitoring.read_spans(store).items():
        if source not in logs or source in settings.log_sources:
            name = source if source in logs else "Prometheus"
            watermarks[name] = min(as_of, max(spans[-1][1], watermarks.get(name, EARLIEST)))
    if not watermarks:
        return "Nothing has been read from monitoring yet."
    until, stalest = min((until, name) for name, until in watermarks.items())
    data = f"data from {stalest}" if settings.log_sources else "data"
    return f"The store's {data} ends at {format_time(until)}, and is {format_duration(as_of - until)} old."


def _expire(store: Store, settings: Settings, as_of: datetime) -> None:
    if settings.retention.lists is None:
        return
    before = min(as_of - settings.retention.lists, clock.time_in_use_ago(store, settings.retention.lists))
    reader = current.ListReader(store)
    if trusted := reader.trusted(reader.manifest(as_of)).risks:  # which the next list is compared with
        before = min(before, trusted.as_of)
    times = lists.list_times(store)
    # Published files go first, since only their lists tell that they are ours.
    for day in {time.date() for time in times} - {time.date() for time in times if time >= before}:
        for suffix in ("json", "csv"):
            (published_directory(store, settings) / f"{day}.{suffix}").unlink(missing_ok=True)
    housekeeping.expire(store, before, models.pinned_model(store))


def _drift(store: Store, history: History) -> list[Diagnostic]:
    if (info := models.serving_or_none(store, history.as_of)) is None:
        return []
    findings = feature_drift(info.fleet, history)
    with suppress(NotEnoughDataError):
        past = lists.past_list(store, covered_until(history) - info.settings["horizon_days"] * DAY)
        if past.horizon_days == info.settings["horizon_days"]:
            findings += calibration_drift(past, history, info.settings["target"])
    drift = Diagnostic("model.drift", "warning", Subject("fleet"), " ".join(findings), WHAT_DRIFT_MEANS)
    return [drift] if findings else []


def _why_train(store: Store, settings: Settings, as_of: datetime, *, drifted: bool) -> str | None:
    if (serving := models.serving_or_none(store, as_of)) is None:
        return "there is no model"
    if serving.id == models.pinned_model(store):
        return None
    # From the last attempt, served or not, so that a recipe that was rejected is not tried again every night.
    last = models.list_models(store, as_of)[0]
    age = as_of - last.as_of
    if last.accepted and last.id != serving.id:
        return "the newest model is damaged"
    if last.settings != recipe_of(settings.training):
        return "the settings have changed"
    if age + _SLACK >= settings.training.retrain_after:
        return f"the model is {format_duration(age)} old"
    if last.ranker != settings.training.ranker:
        return "the last model had too little history"
    return "the fleet has changed since the model was trained" if drifted and age + _SLACK >= DAY else None
