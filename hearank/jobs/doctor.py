"""What is wrong with the sources, the store and the set-up, and how to mend it. It changes nothing."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

import polars as pl

from hearank.core.errors import HearankError, NotEnoughDataError
from hearank.core.findings import Finding
from hearank.core.spans import Span, unread_spans
from hearank.core.text import count_of, some_of
from hearank.core.times import DAY, LATEST, format_time
from hearank.history.caveats import record_caveats, target_caveats
from hearank.history.fleet import History
from hearank.history.identity import identity_problems
from hearank.history.loading import Evidence, load_evidence, load_history
from hearank.history.policy import load_policy
from hearank.rankers.registry import check_ranker
from hearank.settings import Settings
from hearank.settings.prometheus import ServerSettings
from hearank.sources.prometheus.checks import check_server
from hearank.store import Store, journal, lists, models, monitoring
from hearank.store.integrity import find_damage

_RECENT = 30 * DAY
# With fewer incidents than this, a learned ranker seldom does better than counting them.
_ENOUGH_INCIDENTS = 50
_JOBS = ("ingest", "train", "rank", "run")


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
    if url or settings.prometheus.configured:
        for server in settings.prometheus.resolve(url):
            check("connection", partial(_server, store, settings, server.model_copy(update={"retries": 0}), at))
    else:
        findings.append(Finding("connection", "ok", "No Prometheus is configured, so none was checked."))
    if store is None:
        message = "There is no store yet. Name yours with --store, or start one with `hearank ingest` or `import`."
        return [*findings, Finding("store", "warning", message)]
    for name, look in (("store", _files), ("gaps", _gaps), ("jobs", _jobs)):
        check(name, partial(look, store, at))
    check("history", partial(_fleet, store, settings, at))
    return findings


def _settings(settings: Settings) -> Iterator[Finding]:
    load_policy(settings.incidents.policy)
    check_ranker(settings.training.ranker)
    yield Finding("settings", "ok", "The settings and the Xid policy are valid.")


def _server(store: Store | None, settings: Settings, server: ServerSettings, at: datetime) -> Iterator[Finding]:
    read = monitoring.read_spans(store).get(server.key) if store else None
    return check_server(server, at, read[-1][1] if read else None, settings.prometheus.first_pull)


def _files(store: Store, _: datetime) -> Iterator[Finding]:
    damage = find_damage(store)
    yield from (Finding("store", "error", message) for message in damage)
    if not damage:
        yield Finding("store", "ok", f"Nothing in {store.path} is damaged.")


def _gaps(store: Store, at: datetime) -> Iterator[Finding]:
    for server, spans in monitoring.read_spans(store).items():
        whole: Span = (spans[0][0], spans[-1][1])
        if holes := unread_spans(whole, spans):
            first = " to ".join(map(format_time, holes[0]))
            message = f"{server} has {count_of(len(holes), 'unread span')}, the first {first}. Run `hearank ingest`."
            yield Finding("gaps", "warning", message)
        until = min(at, whole[1])
        gaps = monitoring.read_gaps(store, server).filter(pl.col("time").is_between(until - _RECENT, until))
        if not gaps.is_empty():
            message = (
                f"Monitoring gap: no host reported to {server} for about {gaps['minutes'].sum():,} minutes of the last "
                f"{_RECENT.days} days read, most lately in the hour before {format_time(gaps.item(-1, 'time'))}. "
                "That time counts as unobserved. Import kernel logs to cover it."
            )
            yield Finding("gaps", "warning", message)
        elif not holes:
            yield Finding("gaps", "ok", f"{server} has been read up to {format_time(whole[1])}, with no recent gap.")


def _jobs(store: Store, at: datetime) -> Iterator[Finding]:
    for run in filter(None, (journal.last_run(store, job) for job in _JOBS)):
        if not run.ok:
            yield Finding(
                "jobs", "warning", f"The last `{run.job}`, at {format_time(run.finished)}, failed: {run.message}"
            )
    if pinned := models.pinned_model(store):
        yield Finding("jobs", "warning", f"{pinned} is pinned, so nothing is retrained until `hearank models unpin`.")
    try:
        risks = lists.latest_list(store, at)
    except NotEnoughDataError as error:
        yield Finding("list", "warning", str(error))
        return
    newest = f"The newest list is as of {format_time(risks.as_of)}"
    if risks.is_stale(at):
        yield Finding("list", "warning", f"{newest}, and is stale. Check that `hearank run` runs nightly.")
    else:
        yield Finding("list", "ok", f"{newest}.")


def _fleet(store: Store, settings: Settings, at: datetime) -> Iterator[Finding]:
    known, history = load_evidence(store, settings, at, xids=[]), load_history(store, settings, at)
    until = history.monitored_until or at
    recent = known.sightings.filter(pl.col("last") >= until - _RECENT)
    yield from (Finding("host label", "warning", text) for text in identity_problems(recent, settings.fleet.aliases))
    yield from _inventory(known, history, until)
    missing = known.events.filter(pl.col("signal") == "gpu_missing", pl.col("start") >= until - _RECENT)
    if not missing.is_empty():
        message = f"Missing GPU: one went silent while its siblings reported, on {_some(missing)}."
        yield Finding("missing GPUs", "warning", f"{message} `hearank incidents --uncounted` says when.")
    caveats = (*record_caveats(history), *target_caveats(history, settings.training.target))
    yield from (Finding("record", "warning", text) for text in caveats)
    yield _enough_failures(history, settings)


def _inventory(known: Evidence, history: History, until: datetime) -> Iterator[Finding]:
    if not history.has_inventory:
        yield Finding(
            "inventory", "warning", "Only hosts that failed are known, if any. Run `hearank import hosts` or `ingest`."
        )
        return
    serving = history.spells.filter(pl.col("in_service_until").is_null())
    heard = history.last_seen.filter(pl.col("last_seen") >= until - DAY)
    problems = [
        (
            history.failures.join(history.spells, on="host", how="anti"),
            "There are failures of {} that no inventory has, so they get no rank. "
            "Add them to the hosts table, or to `fleet.aliases`.",
        )
    ]
    if not known.listed.is_empty():
        unlisted = heard.join(known.listed.filter(pl.col("in_service_until").fill_null(LATEST) > until), "host", "anti")
        problems.append((unlisted, "The hosts table lacks, or has retired, {} that monitoring sees. Update it."))
    if history.monitored_until:
        silent = serving.join(heard, on="host", how="anti")
        problems.append(
            (silent, "Monitoring has not heard for a day from {}. Check the exporter, and `fleet.aliases`.")
        )
    found = [Finding("inventory", "warning", text.format(_some(hosts))) for hosts, text in problems if hosts.height]
    yield from found or [Finding("inventory", "ok", f"{count_of(serving['host'].n_unique(), 'host')} in service.")]


def _enough_failures(history: History, settings: Settings) -> Finding:
    incidents = history.failures.filter("opens_incident")
    if settings.training.target:
        incidents = incidents.filter(pl.col("category").is_in(settings.training.target))
    days = (incidents.select(pl.max("start") - pl.min("start")).item() or 0 * DAY).days
    summary = f"{count_of(incidents.height, 'incident')} over {count_of(days, 'day')} to learn from."
    needed_days = 4 * settings.training.horizon_days
    if incidents.height >= _ENOUGH_INCIDENTS and days >= needed_days:
        return Finding("failures", "ok", summary)
    remedy = f"Learning needs about {_ENOUGH_INCIDENTS} over {needed_days} days. Import older tickets or kernel logs."
    return Finding("failures", "warning", f"Only {summary} {remedy}")


def _some(rows: pl.DataFrame) -> str:
    hosts = rows.get_column("host").unique().sort()
    return f"{count_of(hosts.len(), 'host')} ({some_of(hosts.to_list(), 3)})"
