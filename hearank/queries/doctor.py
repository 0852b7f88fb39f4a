"""What is wrong with the sources, the store and the set-up, and how to mend it. It changes nothing."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from hearank.advice.actions.rules import load_rules
from hearank.core import DAY, Finding, HearankError, NotEnoughDataError, format_time
from hearank.domain.monitoring import GAPS, LOG_SOURCES, kind_of
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.risk_list import RiskList
from hearank.history.diagnostics.checks import check_gaps, check_history
from hearank.history.events.messages import load_line_filter
from hearank.history.events.policy import load_policy
from hearank.history.events.pulled import silence_caveat
from hearank.history.loading import load_evidence, load_history
from hearank.rankers.registry import check_ranker
from hearank.settings import Settings
from hearank.sources.protocol import Source
from hearank.sources.registry import configured_sources
from hearank.store import Store, clock, current, journal, lists, models, monitoring
from hearank.store.integrity import find_damage


def diagnose(store: Store | None, settings: Settings, at: datetime, url: str | None = None) -> list[Finding]:
    """`store` is None where there is none yet. A check that cannot finish is itself a finding."""
    findings: list[Finding] = []

    def check(name: str, look: Callable[[], Iterator[Finding]]) -> None:
        try:
            findings.extend(look())
        except HearankError as error:
            if not any(finding.message == str(error) for finding in findings):
                findings.append(Finding(name, "error", str(error)))

    check("settings", partial(_settings, settings))
    if url or settings.has_sources:
        for source in configured_sources(settings, url, partial(load_line_filter, settings.incidents)):
            check("connection", partial(_source, store, source, at))
    if not (url or settings.prometheus.configured):
        findings.append(Finding("connection", "ok", "No Prometheus is configured, so none was checked."))
    if store is None:
        message = "There is no store yet. Name yours with --store, or start one with `hearank ingest` or `import`."
        return [*findings, Finding("store", "warning", message)]
    for name, look in (("store", _files), ("clock", _clock), ("gaps", _gaps), ("jobs", _jobs)):
        check(name, partial(look, store, at))
    check("gaps", partial(_logs, store, settings, at))
    check("history", partial(_fleet, store, settings, at))
    return findings


def _settings(settings: Settings) -> Iterator[Finding]:
    load_policy(settings.incidents.policy)
    load_rules(settings.actions.rules)
    check_ranker(settings.training.ranker)
    yield Finding("settings", "ok", "The settings and the Xid policy are valid.")


def _source(store: Store | None, source: Source, at: datetime) -> Iterator[Finding]:
    read = monitoring.read_spans(store).get(source.name) if store else None
    return source.check(at, read[-1][1] if read else None)


def _files(store: Store, _: datetime) -> Iterator[Finding]:
    damage = find_damage(store)
    yield from (Finding("store", "error", message) for message in damage)
    if not damage:
        yield Finding("store", "ok", f"Nothing in {store.path} is damaged.")


def _clock(store: Store, _: datetime) -> Iterator[Finding]:
    if (found := clock.compare_clock(store)).latest:
        yield Finding("clock", "error" if found.behind else "warning", found.complaint())


def _gaps(store: Store, at: datetime) -> Iterator[Finding]:
    for source, spans in monitoring.read_spans(store).items():
        if kind_of(source) not in LOG_SOURCES:
            yield from check_gaps(source, spans, monitoring.read_gaps(store, source), at)


def _logs(store: Store, settings: Settings, at: datetime) -> Iterator[Finding]:
    spans, heard = monitoring.read_spans(store), monitoring.read_heard(store)
    for source, own in settings.log_sources.items():
        if not (read := spans.get(source)):
            yield Finding("gaps", "warning", f"{source} has not been read. Run `hearank ingest`.")
        elif at - read[-1][1] > DAY + UNOBSERVED_AFTER:
            message = (
                f"{source} was last read up to {format_time(read[-1][1])}. Run `hearank ingest` now, and then hourly."
            )
            yield Finding("gaps", "warning", message)
        elif silence := silence_caveat(source, read, heard.get(source, []), own):
            yield Finding("gaps", "warning", silence)
        else:
            yield from check_gaps(source, read, GAPS.to_frame(), at)  # an hour without a line is no gap


def _jobs(store: Store, at: datetime) -> Iterator[Finding]:
    for run in filter(None, (journal.last_run(store, job) for job in journal.TASKS)):
        if not run.ok:
            yield Finding(
                "jobs",
                "warning",
                f"The last `{run.job.replace('_', ' ')}`, at {format_time(run.finished)}, failed: {run.message}",
            )
    if pinned := models.pinned_model(store):
        yield Finding("jobs", "warning", f"{pinned} is pinned, so nothing is retrained until `hearank models unpin`.")
    if refreshed := current.read(store, at=at):
        yield from _current(refreshed, lists.list_times(store))
    try:
        risks = lists.latest_list(store, at)
    except NotEnoughDataError as error:
        yield Finding("list", "warning", str(error))
        return
    newest = f"The newest {'daily list' if refreshed else 'list'} is as of {format_time(risks.as_of)}"
    problems = [f"{newest}. {risks.warning}"] if risks.warning and risks.check != "confirmed" else []
    if risks.is_stale(at):
        problems.append(f"{newest}, and is stale. Check that `hearank run` runs nightly.")
    yield from [Finding("list", "warning", text) for text in problems] or [Finding("list", "ok", f"{newest}.")]


def _current(risks: RiskList, daily: list[datetime]) -> Iterator[Finding]:
    found = f"The current list is as of {format_time(risks.as_of)}"
    if daily and daily[-1] > risks.as_of:
        yield Finding("refresh", "ok", f"{found}. A daily list is newer, and is in service.")
    elif risks.held:
        yield Finding("refresh", "warning", f"{found}. {risks.warning}")
    else:
        yield Finding("refresh", "ok", f"{found}.")


def _fleet(store: Store, settings: Settings, at: datetime) -> Iterator[Finding]:
    return check_history(load_evidence(store, settings, at, xids=[]), load_history(store, settings, at), settings)
