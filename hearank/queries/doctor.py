"""What is wrong with the sources, the store and the set-up, and how to mend it. It changes nothing."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial

from hearank.advice.actions.rules import load_rules
from hearank.core import Diagnostic, HearankError, NotEnoughDataError, Subject, format_time
from hearank.domain.monitoring import GAPS
from hearank.domain.risk_list import RiskList
from hearank.history.diagnostics.checks import check_gaps, check_history
from hearank.history.events.messages import load_line_filter
from hearank.history.events.policy import load_policy
from hearank.history.evidence import load_evidence
from hearank.history.loading import load_history
from hearank.history.observation.feeds import check_silent_hosts
from hearank.queries.sources import list_sources
from hearank.rankers.registry import check_ranker
from hearank.settings import Settings
from hearank.sources.protocol import Source
from hearank.sources.registry import configured_sources
from hearank.store import Store, clock, current, journal, lists, models, monitoring
from hearank.store.integrity import find_damage
from hearank.store.sources import read_log_sources

_STORE, _LIST = Subject("store"), Subject("list")


def diagnose(store: Store | None, settings: Settings, at: datetime, url: str | None = None) -> list[Diagnostic]:
    """`store` is None where there is none yet. A check that cannot finish gives an error, and the others go on."""
    found: list[Diagnostic] = []

    def check(look: Callable[[], Iterator[Diagnostic]], if_stopped: Diagnostic) -> None:
        try:
            found.extend(look())
        except HearankError as error:
            if str(error) not in map(str, found):
                found.append(replace(if_stopped, message=str(error)))

    check(partial(_settings, settings), Diagnostic("settings.invalid", "error", Subject("settings"), ""))
    if url or settings.has_sources:
        for source in configured_sources(settings, url, partial(load_line_filter, settings.incidents)):
            failed = Diagnostic("connection.failed", "error", Subject("source", source.name), "")
            check(partial(_source, store, source, at), failed)
    if not (url or settings.prometheus.configured):
        message = "No Prometheus is configured, so none was checked."
        found.append(Diagnostic("connection.ok", "ok", Subject("source"), message))
    if store is None:
        remedy = "Name yours with --store, or start one with `hearank ingest` or `import`."
        return [*found, Diagnostic("store.missing", "warning", _STORE, "There is no store yet.", remedy)]
    for look in (_files, _clock, _gaps, _tasks, _lists, _fleet):
        check(partial(look, store, settings, at), Diagnostic("store.unreadable", "error", _STORE, ""))
    return found


def _settings(settings: Settings) -> Iterator[Diagnostic]:
    load_policy(settings.incidents.policy)
    load_rules(settings.actions.rules)
    check_ranker(settings.training.ranker)
    yield Diagnostic("settings.ok", "ok", Subject("settings"), "The settings and the Xid policy are valid.")


def _source(store: Store | None, source: Source, at: datetime) -> Iterator[Diagnostic]:
    read = monitoring.read_spans(store).get(source.name) if store else None
    return source.check(at, read[-1][1] if read else None)


def _files(store: Store, settings: Settings, at: datetime) -> Iterator[Diagnostic]:
    damage = find_damage(store)
    yield from (Diagnostic("store.damaged", "error", _STORE, message) for message in damage)
    if not damage:
        yield Diagnostic("store.ok", "ok", _STORE, f"Nothing in {store.path} is damaged.")


def _clock(store: Store, settings: Settings, at: datetime) -> Iterator[Diagnostic]:
    if (found := clock.compare_clock(store)).latest:
        yield Diagnostic("clock.wrong", "error" if found.behind else "warning", _STORE, found.complaint())


def _gaps(store: Store, settings: Settings, at: datetime) -> Iterator[Diagnostic]:
    logs = read_log_sources(store)
    for source, spans in monitoring.read_spans(store).items():
        if source not in logs:
            yield from check_gaps(source, spans, monitoring.read_gaps(store, source), at)
        elif source in settings.log_sources:
            yield from check_gaps(source, spans, GAPS.to_frame(), at)  # an hour without a line is no gap


def _tasks(store: Store, settings: Settings, at: datetime) -> Iterator[Diagnostic]:
    for run in filter(None, (journal.last_run(store, task) for task in journal.TASKS)):
        if not run.ok:
            message = f"The last `{run.task.replace('_', ' ')}`, at {format_time(run.finished)}, failed: {run.message}"
            yield Diagnostic("task.failed", "warning", Subject("task", run.task), message)
    if pinned := models.pinned_model(store):
        message = f"{pinned} is pinned, so nothing is retrained until `hearank models unpin`."
        yield Diagnostic("task.model-pinned", "warning", Subject("model", pinned), message)


def _lists(store: Store, settings: Settings, at: datetime) -> Iterator[Diagnostic]:
    if refreshed := current.read(store, at=at):
        yield _current(refreshed, lists.list_times(store))
    try:
        risks = lists.latest_list(store, at)
    except NotEnoughDataError as error:
        yield Diagnostic("list.missing", "warning", _LIST, str(error))
        return
    newest = f"The newest {'daily list' if refreshed else 'list'} is as of {format_time(risks.as_of)}"
    problems = []
    if risks.warning and risks.check != "confirmed":
        message = f"{newest}. {risks.warning}"
        problems.append(Diagnostic("list.held" if risks.held else "list.doubtful", "warning", _LIST, message))
    if risks.is_stale(at):
        remedy = "Check that `hearank run` runs nightly."
        problems.append(Diagnostic("list.stale", "warning", _LIST, f"{newest}, and is stale.", remedy))
    yield from problems or [Diagnostic("list.ok", "ok", _LIST, f"{newest}.")]


def _current(risks: RiskList, daily: list[datetime]) -> Diagnostic:
    found = f"The current list is as of {format_time(risks.as_of)}."
    if daily and daily[-1] > risks.as_of:
        return Diagnostic("refresh.ok", "ok", _LIST, f"{found} A daily list is newer, and is in service.")
    if risks.held:
        return Diagnostic("refresh.held", "warning", _LIST, f"{found} {risks.warning}")
    return Diagnostic("refresh.ok", "ok", _LIST, found)


def _fleet(store: Store, settings: Settings, at: datetime) -> Iterator[Diagnostic]:
    history = load_history(store, settings, at)
    yield from list_sources(store, settings, history).diagnostics
    yield from check_silent_hosts(history)
    yield from check_history(load_evidence(store, settings, at, xids=[]), history, settings)
