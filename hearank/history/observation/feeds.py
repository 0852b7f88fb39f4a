"""Whether each source still feeds the store. Lists go on being made when none does, and would otherwise look fresh."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

import polars as pl

from hearank.core import DAY, Span, count_of, format_duration
from hearank.domain.monitoring import LOG_SOURCES, kind_of
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.records import FROM_METRICS
from hearank.history.events.pulled import silence_caveat
from hearank.history.fleet import History
from hearank.history.observation.gaps import FILES, last_observed
from hearank.settings import Settings

# A site may pull only once a night.
READ_WITHIN = DAY + UNOBSERVED_AFTER
# Files that state no span cannot tell a quiet fleet from an export that has stopped.
_FILES_QUIET_FOR = timedelta(days=7)
_MOST_UNOBSERVED = 0.1

State = Literal["ok", "behind", "silent", "partial", "unused"]


@dataclass(frozen=True)
class Feed:
    source: str
    read_until: datetime | None  # for files, the end of the last span that was stated
    newest_data: datetime | None
    hosts: int = 0  # that it was the last to observe
    unobserved_hosts: int = 0  # of those
    state: State = "ok"
    problem: str | None = None


def feeds_of(
    history: History, read: Mapping[str, Sequence[Span]], heard: Mapping[str, Sequence[Span]], settings: Settings
) -> list[Feed]:
    """As of the history's time. `read` and `heard` are the store's spans, by source."""
    at, servers = history.as_of, settings.prometheus.resolve() if settings.prometheus.configured else []
    configured = {*(server.key for server in servers), *settings.log_sources}
    read, heard = _until(read, at), _until(heard, at)
    read_until = {source: spans[-1][1] for source, spans in read.items()} | dict(history.read_until)
    monitored = history.observed.filter("monitored").group_by("source").agg(pl.max("until"))
    newest = dict(monitored.iter_rows()) | {source: spans[-1][1] for source, spans in heard.items()}
    pulled = [Feed(source, read_until.get(source), newest.get(source)) for source in sorted({*read_until, *configured})]

    source = pl.when(pl.col("source").is_in(list(read_until))).then("source").otherwise(pl.lit(FILES))
    last = last_observed(history).drop_nulls("source").group_by(source)
    counts = {name: rest for name, *rest in last.agg(pl.len(), (pl.col("until") < at - UNOBSERVED_AFTER).sum()).rows()}
    feeds = []
    for feed in (*pulled, *_files(history)):
        hosts, unobserved = counts.get(feed.source, (0, 0))
        feed = replace(feed, hosts=hosts, unobserved_hosts=unobserved)
        if not (hosts or feed.source in configured or not pulled):
            feed = replace(feed, state="unused")
        elif found := next(_troubles(feed, at, read, heard, settings), None):
            feed = replace(feed, state=found[0], problem=found[1])
        feeds.append(feed)
    return feeds


def _until(spans: Mapping[str, Sequence[Span]], at: datetime) -> dict[str, list[Span]]:
    cut = {source: [(start, min(end, at)) for start, end in own if start < at] for source, own in spans.items()}
    return {source: own for source, own in cut.items() if own}


def _files(history: History) -> Iterator[Feed]:
    stated = history.observed.filter(pl.col("source").str.starts_with("import "), ~pl.col("monitored"))["until"]
    starts = history.all_failures.filter(~pl.col("source").is_in([*FROM_METRICS, "jobs"]))["start"]
    if stated.len() or (starts.len() and (history.observed.is_empty() or FILES in last_observed(history)["source"])):
        yield Feed(FILES, max(stated, default=None), max(starts.top_k(1), default=None))


def _troubles(
    feed: Feed,
    at: datetime,
    read: Mapping[str, Sequence[Span]],
    heard: Mapping[str, Sequence[Span]],
    settings: Settings,
) -> Iterator[tuple[State, str]]:
    """The gravest first."""
    name, is_read = feed.source, bool(feed.read_until and at - feed.read_until <= READ_WITHIN)
    if name == FILES:
        newest = max(filter(None, (feed.read_until, feed.newest_data)))
        if not is_read and (newest == feed.read_until or at - newest > _FILES_QUIET_FOR):
            remedy = "Import newer failures. If there were none, say how far the files reach with `--covers-until`."
            yield "behind", f"The imported files have nothing for the last {format_duration(at - newest)}. {remedy}"
        return
    if not is_read:
        when = f"for {format_duration(at - feed.read_until)}" if feed.read_until else "yet"
        yield "behind", f"{name} has not been read {when}. Run `hearank ingest`, and `hearank doctor` if that fails."
    elif kind_of(name) in LOG_SOURCES:
        own = settings.log_sources.get(name)
        if own and (silence := silence_caveat(name, read.get(name, []), heard.get(name, []), own)):
            yield "silent", silence
    elif feed.read_until and (not feed.newest_data or feed.read_until - feed.newest_data > UNOBSERVED_AFTER):
        when = f" for {format_duration(at - feed.newest_data)}" if feed.newest_data else ""
        yield "silent", f"{name} answers, but has had no GPU's metrics{when}. Check the exporters, and their scraping."
    elif feed.unobserved_hosts > _MOST_UNOBSERVED * feed.hosts:
        lost = f"{feed.unobserved_hosts:,} of its {count_of(feed.hosts, 'host')}"
        yield "partial", f"{name} has lost sight of {lost}. Check their exporters."
