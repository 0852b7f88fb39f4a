"""The poll of a refresh: the newest evidence of failures, and nothing else.

An ingest may write at the same time, since each event has one identity whoever finds it. So this takes no lock, and
holds no ingest up.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial

from hearank.advice.actions.rules import signals_read
from hearank.core import Diagnostic, Span, format_time, parse_time
from hearank.domain.monitoring import SITE_SIGNAL, Down
from hearank.history.events.messages import load_line_filter
from hearank.history.events.policy import load_policy
from hearank.history.events.reasons import NOT_FAILURES
from hearank.history.observation.feeds import down_diagnostic
from hearank.queries.sources import down_sources
from hearank.settings import Settings
from hearank.sources.protocol import Request, Source
from hearank.sources.registry import configured_sources, impatient
from hearank.store import Store, journal, monitoring
from hearank.tasks.faults import follow_faults
from hearank.tasks.pulling import Pull, pull_source, uncovered_failures

_POLLED = "glanced_until"  # a fact: for each source, how far refreshes have looked
# Samples and lines arrive late, so each look goes back over this much of the last.
_OVERLAP = timedelta(minutes=5)  # for samples that reach the server late
_FARTHEST = timedelta(days=7)
_AT_ONCE = 16


def poll_sources(
    store: Store, settings: Settings, url: str | None, end: datetime
) -> tuple[list[Diagnostic], list[str]]:
    """What a list must say beyond what the store shows, and the errors. A source that fails or hangs stops no other."""
    read, looked = monitoring.read_spans(store), journal.read_fact(store, _POLLED) or {}
    sources = [
        source
        for source in configured_sources(impatient(settings), url, partial(load_line_filter, settings.incidents))
        # A log's first reading is long, and sets where its record begins, so that is left to an ingest.
        if source.sees_hosts or (settings.refresh.logs and source.name in read)
    ]
    signals = _urgent_signals(settings)

    requests = [
        Request(_start(read.get(one.name, []), looked.get(one.name), end), end, signals=signals) for one in sources
    ]

    def poll(source: Source, request: Request) -> Pull:
        return pull_source(store, settings, source, request) if request.span[0] < end else Pull(source.name)

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        pulls = list(pool.map(poll, sources, requests))
        # Afterwards, so that an error which only a log has is followed up at once.
        list(pool.map(partial(follow_faults, store, settings), sources, requests, pulls))
    if reached := {pull.server: format_time(pull.end) for pull in pulls if pull.end}:
        journal.write_fact(store, _POLLED, looked | reached)

    errors = {pull.server: pull.error for pull in uncovered_failures(sources, pulls) if pull.error}
    # The store shows neither a source that only --url names, nor today's failure to a list of the past.
    shown = down_sources(store, settings, end) if errors else {}
    unshown = [down_diagnostic(name, Down(end, end, why)) for name, why in errors.items() if name not in shown]
    warnings = [one for pull in pulls for one in pull.diagnostics if one.severity != "info"]
    return [*unshown, *warnings], list(errors.values())


def _start(read: Sequence[Span], polled: str | None, end: datetime) -> datetime:
    """A look that ended after `end` may have been made by a wrong clock, and is not relied on."""
    looks = [parse_time(polled)] if polled and parse_time(polled) <= end else []
    reached = [*looks, *(until for _, until in read[-1:])]
    return max([end - _FARTHEST, *(until - _OVERLAP for until in reached)])


def _urgent_signals(settings: Settings) -> frozenset[str]:
    """Those that may be a failure, as any Xid or health check may by its code, and those that actions rest on."""
    own = {SITE_SIGNAL + name: outcome for name, outcome in settings.prometheus.series_outcomes.items()}
    outcomes = load_policy(settings.incidents.policy).signals | own
    failures = (one for one, outcome in outcomes.items() if outcome not in NOT_FAILURES)
    return frozenset({"xid", "health_warn", *failures, *signals_read(settings.actions.rules)})
