"""What `doctor` says of a history: its gaps, its inventory, and whether there is enough to learn from."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from hearank.core import DAY, LATEST, Finding, Span, count_of, format_time, unread_spans
from hearank.domain.enough import ENOUGH_INCIDENTS, WHAT_LEARNING_TAKES
from hearank.domain.line_filter import shape_of
from hearank.history.diagnostics.caveats import (
    card_caveats,
    named_hosts,
    record_caveats,
    target_caveats,
    unlisted_caveats,
)
from hearank.history.events.policy import has_unknown_reason, load_policy
from hearank.history.fleet import History
from hearank.history.loading import Evidence
from hearank.history.names.identity import identity_problems
from hearank.history.observation.gaps import record_start
from hearank.settings import Settings

_TICKETS_NAMED = 10
_UNKNOWN_NAMED = 5
_RECENT = 30 * DAY


def check_gaps(source: str, read: Sequence[Span], gaps: pl.DataFrame, at: datetime) -> Iterator[Finding]:
    """The time that a source was not read for, and that in which it heard no host."""
    watermark = read[-1][1]
    if holes := unread_spans((read[0][0], watermark), read):
        first = " to ".join(map(format_time, holes[0]))
        message = f"{source} has {count_of(len(holes), 'unread span')}, the first {first}. Run `hearank ingest`."
        yield Finding("gaps", "warning", message)
    until = min(at, watermark)
    gaps = gaps.filter(pl.col("time").is_between(until - _RECENT, until))
    if not gaps.is_empty():
        message = (
            f"Monitoring gap: no host reported to {source} for about {gaps['minutes'].sum():,} minutes of the last "
            f"{_RECENT.days} days read, most lately in the hour before {format_time(gaps.item(-1, 'time'))}. A gap of "
            "a day or more counts as unobserved. To fill one, import kernel logs with --covers-from and --covers-until."
        )
        yield Finding("gaps", "warning", message)
    elif not holes:
        yield Finding("gaps", "ok", f"{source} has been read up to {format_time(watermark)}, with no recent gap.")


def check_history(known: Evidence, history: History, settings: Settings) -> Iterator[Finding]:
    until = history.monitored_until or history.as_of
    recent = known.sightings.filter(pl.col("last") >= until - _RECENT)
    yield from (Finding("host label", "warning", text) for text in identity_problems(recent, settings.fleet.aliases))
    yield from _inventory(known, history, until)
    missing = known.events.filter(pl.col("signal") == "gpu_missing", pl.col("start") >= until - _RECENT)
    if not missing.is_empty():
        message = f"Missing GPU: one went silent while its siblings reported, on {named_hosts(missing)}."
        yield Finding("missing GPUs", "warning", f"{message} `hearank incidents --uncounted` says when.")
    caveats = (*record_caveats(history), *card_caveats(history), *target_caveats(history, settings.training.target))
    yield from (Finding("record", "warning", text) for text in caveats)
    yield from _forgotten(history)
    yield from _unknown(known.events, settings)
    yield _enough_failures(history, settings)


def _inventory(known: Evidence, history: History, until: datetime) -> Iterator[Finding]:
    if not history.has_inventory:
        message = "Only hosts that failed are known, if any. Run `hearank import hosts` or `ingest`."
        yield Finding("inventory", "warning", message)
        return
    problems = list(unlisted_caveats(history.failures, history.service_intervals))
    heard = known.sightings.filter(pl.col("last") >= until - DAY)
    unlisted = heard.join(known.listed.filter(pl.col("in_service_until").fill_null(LATEST) > until), "host", "anti")
    if known.listed.height and unlisted.height:
        problems.append(
            f"The hosts table lacks, or has retired, {named_hosts(unlisted)} that monitoring sees. Update it."
        )
    # Those that it saw once and lost are among the record's caveats, with their source.
    if history.monitored_until and (unheard := history.serving.join(known.sightings, "host", "anti")).height:
        problems.append(
            f"Monitoring has never heard from {named_hosts(unheard)}. Check the exporter, and fleet.aliases."
        )
    found = [Finding("inventory", "warning", text) for text in problems]
    in_service = count_of(history.serving["host"].n_unique(), "host")
    yield from found or [Finding("inventory", "ok", f"{in_service} in service.")]


def _forgotten(history: History) -> Iterator[Finding]:
    """The failures that no one closed, though their hosts are back."""
    ended = history.all_failures.drop_nulls("back_because").sort("start", "host", descending=True)
    for row in ended.head(_TICKETS_NAMED).iter_rows(named=True):
        ticket = row["ticket"] or row["detail"] or row["category"]
        message = (
            f"The failure '{ticket[:80]}' of {row['host']}, opened {format_time(row['start'])}, was never closed. "
            f"It counts as over at {format_time(row['end'])}, since {row['back_because']}. "
            "Close it at its source, or run `hearank correct repair`."
        )
        yield Finding("tickets", "warning", message)
    if (more := ended.height - _TICKETS_NAMED) > 0:
        yield Finding("tickets", "warning", f"The same goes for {count_of(more, 'older failure')}.")


def _unknown(events: pl.DataFrame, settings: Settings) -> Iterator[Finding]:
    """The commonest messages and drain reasons that no rule knows."""
    messages = events.filter(pl.col("signal").is_in(["message", "xid"]), source="log", verdict="unknown")
    drains = events.filter(has_unknown_reason(load_policy(settings.incidents.policy)), verdict="failure")
    for check, rows, fate in (
        ("messages", messages, "It is not counted. Judge it under [[messages]] or [xids] in your policy."),
        ("drain reasons", drains, "It counts as a failure. If it is routine, say so under [[slurm_reasons]]."),
    ):
        detail = pl.col("detail").fill_null("")
        shape = pl.when(signal="xid").then(pl.col("xid").cast(pl.String)).otherwise(shape_of(detail))
        kinds = (
            rows.group_by(shape.alias("shape"))
            .agg(events=pl.len(), hosts=pl.n_unique("host"), example=detail.min())
            .sort("events", "hosts", "example", descending=[True, True, False])
        )
        for _, count, hosts, example in kinds.head(_UNKNOWN_NAMED).rows():
            seen = f"{count_of(count, 'event')} on {count_of(hosts, 'host')}"
            yield Finding(check, "warning", f"No rule knows {example[:160]!r} ({seen}). {fate}")
        if (more := kinds.height - _UNKNOWN_NAMED) > 0:
            yield Finding(check, "warning", f"The same goes for {count_of(more, 'rarer kind')}.")


def _enough_failures(history: History, settings: Settings) -> Finding:
    incidents = history.failures.filter("opens_incident")
    if settings.training.target:
        incidents = incidents.filter(pl.col("category").is_in(settings.training.target))
    since = pl.min("start").clip(lower_bound=record_start(history))
    days = (incidents.select(pl.max("start") - since).item() or 0 * DAY).days
    summary = f"{count_of(incidents.height, 'incident')} over {count_of(days, 'day')} to learn from."
    needed_days = 4 * settings.training.horizon_days
    if incidents.height >= ENOUGH_INCIDENTS and days >= needed_days:
        return Finding("failures", "ok", summary)
    needs = [WHAT_LEARNING_TAKES] if incidents.height < ENOUGH_INCIDENTS else []
    needs += [f"They should span {needed_days} days or more."] if days < needed_days else []
    return Finding("failures", "warning", f"Only {summary} {' '.join(needs)} Import older tickets or kernel logs.")
