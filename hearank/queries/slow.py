"""The cards and links that are degraded now, or were in a range."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from hearank.core import EARLIEST, HOUR, Diagnostic, InputError, Span, Subject, count_of, format_duration, now, some_of
from hearank.core.spans import unread_spans
from hearank.domain.slowdowns import IS_OPEN, Slowdown, worst_first
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.history.names.known import KnownHosts
from hearank.history.names.matching import match_names
from hearank.settings import Settings
from hearank.store import Store, monitoring
from hearank.store.degradation import read_unjudged

_BETWEEN_INGESTS = 2 * HOUR  # only they note what could be judged, and polls go on from there
_NEEDS = "That takes each GPU's clock and utilisation from Prometheus."


@dataclass(frozen=True)
class Slowdowns:
    """Its JSON is the rows alone."""

    as_of: datetime
    simulated: bool
    spells: pl.DataFrame  # of `Slowdown`
    diagnostics: tuple[Diagnostic, ...]  # on what could not be judged


def list_slowdowns(
    store: Store,
    settings: Settings,
    start: datetime | None = None,
    end: datetime | None = None,
    host: str | None = None,
) -> Slowdowns:
    """Those that last now, the slowest first. Or those that reach into a range, oldest first, as known at its end."""
    as_of = min(end or now(), now())
    if start and start > as_of:
        raise InputError("The range starts after it ends, or in the future. Give an earlier --from.")
    history = load_history(store, settings, as_of)
    if start or end:
        spells = history.slowdowns.filter(IS_OPEN | (pl.col("end") > (start or EARLIEST)))
    else:
        spells, start = worst_first(history.slowdowns.filter(IS_OPEN)), as_of
    known = KnownHosts.of(history, settings.fleet.aliases)
    asked = set(known.find_all(host)) if host else None
    if asked:
        spells = spells.filter(pl.col("host").is_in(asked))
    doubts = unjudged(store, history, start, known, asked)
    return Slowdowns(as_of, history.simulated, spells.select(*Slowdown.__annotations__), doubts)


def unjudged(
    store: Store, history: History, start: datetime | None, known: KnownHosts, asked: set[str] | None = None
) -> tuple[Diagnostic, ...]:
    return *_unjudged_time(store, history, start), *_unjudged_hosts(store, history, start, known, asked)


def _unjudged_time(store: Store, history: History, start: datetime | None) -> Iterator[Diagnostic]:
    """Finding nothing says something only of the time that was judged."""
    read = {source: spans for source, spans in monitoring.read_spans(store).items() if source in history.read_until}
    if not read and history.slowdowns.is_empty():
        message = f"No source gives what is needed to find slow cards. {_NEEDS}"
        yield Diagnostic("slow.unjudged", "warning", Subject("fleet"), message, "Run `hearank ingest --url URL`.")
    if not read:
        return
    judged, every = monitoring.read_judged(store), sorted(span for spans in read.values() for span in spans)
    wanted = min(start or every[0][0], history.as_of - timedelta.resolution), history.as_of
    if unread := unread_spans(wanted, _with_polls(every)):
        message = f"No source was read {_say(unread)}, so no card was judged then."
        if start == history.as_of:
            message = f"No source was read after {history.monitored_until:%Y-%m-%d %H:%M}, so this is as of then."
        yield Diagnostic("slow.unjudged", "warning", Subject("fleet"), message, "`hearank ingest` reads more.")
    for source, spans in sorted(read.items()):
        # An answer for now rests on the last that was read.
        asked = (history.read_until[source] - HOUR, history.as_of) if start == history.as_of else wanted
        covered = [*_with_polls(judged.get(source, [])), *unread_spans(asked, spans)]
        if holes := unread_spans(asked, covered):
            message = f"{source} gave nothing by which to find slow cards {_say(holes)}. {_NEEDS}"
            remedy = "See `hearank doctor`. If an earlier release read that time, run `hearank ingest --again`."
            yield Diagnostic("slow.unjudged", "warning", Subject("source", source), message, remedy)


def _unjudged_hosts(
    store: Store, history: History, start: datetime | None, known: KnownHosts, asked: set[str] | None
) -> Iterator[Diagnostic]:
    def of_interest(hosts: Iterable[str]) -> list[str]:
        return sorted({host for host in hosts if asked is None or host in asked})

    since = min(start or EARLIEST, history.monitored_until or EARLIEST) - _BETWEEN_INGESTS
    unseen = history.last_monitored.filter((pl.col("until") < since).fill_null(True))
    if history.read_until and (hosts := of_interest(unseen["host"])):
        message = f"No server saw {count_of(len(hosts), 'host')} then, so none judged them: {some_of(hosts, 3)}."
        yield Diagnostic("slow.unjudged", "warning", Subject("hosts", *hosts), message)
    names = read_unjudged(store, (since, history.as_of))
    renames = match_names(names, known.names.to_list(), known.aliases) if names else {}
    if hosts := of_interest(renames.get(name, name) for name in names):
        message = f"Cards of {some_of(hosts, 3)} gave no utilisation, as under MIG, so they were not judged."
        yield Diagnostic("slow.unjudged", "warning", Subject("hosts", *hosts), message)


def _with_polls(spans: list[Span]) -> list[Span]:
    return [(first, last + _BETWEEN_INGESTS) for first, last in spans]


def _say(spans: list[Span]) -> str:
    between = f"from {spans[0][0]:%Y-%m-%d %H:%M} to {spans[-1][1]:%Y-%m-%d %H:%M}"
    length = format_duration(sum((last - first for first, last in spans), timedelta()))
    return f"in {length} {between}" if spans[1:] else between
