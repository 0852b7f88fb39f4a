"""What `doctor` says of a history: its gaps, its inventory, and whether there is enough to learn from."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from hearank.core import DAY, LATEST, Diagnostic, Span, Subject, count_of, format_time, unread_spans
from hearank.domain.enough import ENOUGH_INCIDENTS, WHAT_LEARNING_TAKES
from hearank.domain.faults import MISSING
from hearank.domain.line_filter import shape_of
from hearank.history.diagnostics.caveats import (
    card_caveats,
    hosts_in,
    named,
    record_caveats,
    target_caveats,
    unlisted_caveats,
)
from hearank.history.events.policy import load_policy, with_unknown_reason
from hearank.history.evidence import Evidence
from hearank.history.fleet import History
from hearank.history.names.identity import identity_problems
from hearank.history.observation.gaps import record_start
from hearank.settings import Settings

_TICKETS_NAMED = 10
_UNKNOWN_NAMED = 5
_RECENT = 30 * DAY
_FLEET = Subject("fleet")


def check_gaps(source: str, read: Sequence[Span], gaps: pl.DataFrame, at: datetime) -> Iterator[Diagnostic]:
    """The time that a source was not read for, and that in which it heard no host."""
    subject, watermark = Subject("source", source), read[-1][1]
    if holes := unread_spans((read[0][0], watermark), read):
        first = " to ".join(map(format_time, holes[0]))
        message = f"{source} has {count_of(len(holes), 'unread span')}, the first {first}."
        yield Diagnostic("gaps.unread", "warning", subject, message, "Run `hearank ingest`.")
    until = min(at, watermark)
    gaps = gaps.filter(pl.col("time").is_between(until - _RECENT, until))
    if not gaps.is_empty():
        message = (
            f"Monitoring gap: no host reported to {source} for about {gaps['minutes'].sum():,} minutes of the last "
            f"{_RECENT.days} days read, most lately in the hour before {format_time(gaps.item(-1, 'time'))}."
        )
        remedy = "To fill one, import kernel logs with --covers-from and --covers-until."
        yield Diagnostic("gaps.no-host-reported", "warning", subject, message, remedy)
    elif not holes:
        message = f"{source} has been read up to {format_time(watermark)}, with no recent gap."
        yield Diagnostic("gaps.ok", "ok", subject, message)


def check_history(known: Evidence, history: History, settings: Settings) -> Iterator[Diagnostic]:
    until = history.monitored_until or history.as_of
    yield from identity_problems(known.sightings.filter(pl.col("last") >= until - _RECENT), settings.fleet.aliases)
    in_service = f"{count_of(history.serving['host'].n_unique(), 'host')} in service."
    yield from [*_inventory(known, history, until)] or [Diagnostic("inventory.ok", "ok", _FLEET, in_service)]
    missing = known.events.filter(pl.col("start") >= until - _RECENT, pl.col("verdict") != "ignored", signal=MISSING)
    if not missing.is_empty():
        hosts = hosts_in(missing)
        message = f"Missing GPU: one went silent while its siblings reported, on {named(hosts)}."
        remedy = (
            "`hearank incidents --uncounted` says when. If GPUs are passed to virtual machines here, "
            'set `gpu_missing = "ignored"` in the policy.'
        )
        yield Diagnostic("missing-gpus.silent", "warning", hosts, message, remedy)
    yield from record_caveats(history)
    yield from card_caveats(history)
    yield from target_caveats(history, settings.training.target)
    yield from _forgotten(history)
    yield from _unknown(known.events, settings)
    yield _enough_failures(history, settings)


def _inventory(known: Evidence, history: History, until: datetime) -> Iterator[Diagnostic]:
    if not history.has_inventory:
        message = "Only hosts that failed are known, if any."
        yield Diagnostic("inventory.missing", "warning", _FLEET, message, "Run `hearank import hosts` or `ingest`.")
        return
    yield from unlisted_caveats(history.failures, history.service_intervals)
    heard = known.sightings.filter(pl.col("last") >= until - DAY)
    unlisted = heard.join(known.listed.filter(pl.col("in_service_until").fill_null(LATEST) > until), "host", "anti")
    if known.listed.height and unlisted.height:
        hosts = hosts_in(unlisted)
        message = f"The hosts table lacks, or has retired, {named(hosts)} that monitoring sees."
        yield Diagnostic("inventory.lacks-monitored", "warning", hosts, message, "Update it.")
    # Those that it saw once and lost are among the record's caveats, with their source.
    if history.monitored_until and (unheard := history.serving.join(known.sightings, "host", "anti")).height:
        hosts = hosts_in(unheard)
        message = f"Monitoring has never heard from {named(hosts)}."
        yield Diagnostic("inventory.unmonitored", "warning", hosts, message, "Check the exporter, and fleet.aliases.")


def _forgotten(history: History) -> Iterator[Diagnostic]:
    """The failures that no one closed, though their hosts are back."""
    ended = history.all_failures.drop_nulls("back_because").sort("start", "host", descending=True)
    for row in ended.head(_TICKETS_NAMED).iter_rows(named=True):
        ticket = row["ticket"] or row["detail"] or row["category"]
        message = (
            f"The failure '{ticket[:80]}' of {row['host']}, opened {format_time(row['start'])}, was never closed. "
            f"It counts as over at {format_time(row['end'])}, since {row['back_because']}."
        )
        remedy = "Close it at its source, or run `hearank correct repair`."
        yield Diagnostic("tickets.never-closed", "warning", Subject("hosts", row["host"]), message, remedy)
    if (older := ended[_TICKETS_NAMED:]).height:
        message = f"The same goes for {count_of(older.height, 'older failure')}."
        yield Diagnostic("tickets.never-closed", "warning", hosts_in(older), message)


def _unknown(events: pl.DataFrame, settings: Settings) -> Iterator[Diagnostic]:
    """The commonest messages and drain reasons that no rule knows."""
    policy = Subject("settings", "incidents.policy")
    messages = events.filter(pl.col("signal").is_in(["message", "xid"]), source="log", verdict="unknown")
    remedy = "It is not counted. Judge it under [[messages]] or [xids] in your policy."
    yield from (Diagnostic("messages.unknown", "warning", policy, *said) for said in _commonest(messages, remedy))
    drains = with_unknown_reason(events.filter(verdict="warning"), load_policy(settings.incidents.policy))
    remedy = "It is only a warning sign. If it names a fault, or is routine, say so under [[slurm_reasons]]."
    yield from (Diagnostic("drain-reasons.unknown", "warning", policy, *said) for said in _commonest(drains, remedy))


def _commonest(events: pl.DataFrame, remedy: str) -> Iterator[tuple[str, str]]:
    detail = pl.col("detail").fill_null("")
    shape = pl.when(signal="xid").then(pl.col("xid").cast(pl.String)).otherwise(shape_of(detail))
    kinds = (
        events.group_by(shape.alias("shape"))
        .agg(events=pl.len(), hosts=pl.n_unique("host"), example=detail.min())
        .sort("events", "hosts", "example", descending=[True, True, False])
    )
    for _, count, hosts, example in kinds.head(_UNKNOWN_NAMED).rows():
        yield f"No rule knows {example[:160]!r} ({count_of(count, 'event')} on {count_of(hosts, 'host')}).", remedy
    if (more := kinds.height - _UNKNOWN_NAMED) > 0:
        yield f"The same goes for {count_of(more, 'rarer kind')}.", ""


def _enough_failures(history: History, settings: Settings) -> Diagnostic:
    incidents = history.failures.filter("opens_incident")
    if settings.training.target:
        incidents = incidents.filter(pl.col("category").is_in(settings.training.target))
    since = pl.min("start").clip(lower_bound=record_start(history))
    days = (incidents.select(pl.max("start") - since).item() or 0 * DAY).days
    # It is the span of the incidents and not of the record, so one alone has none.
    span = f", spanning {count_of(days, 'day')}," if days else ""
    summary = f"{count_of(incidents.height, 'incident')}{span} to learn from."
    needed_days = 4 * settings.training.horizon_days
    if incidents.height >= ENOUGH_INCIDENTS and days >= needed_days:
        return Diagnostic("failures.ok", "ok", _FLEET, summary)
    needs = [WHAT_LEARNING_TAKES] if incidents.height < ENOUGH_INCIDENTS else []
    needs += [f"They should span {needed_days} days or more."] if days < needed_days else []
    message = f"Only {summary} {' '.join(needs)}"
    return Diagnostic("failures.too-few", "warning", _FLEET, message, "Import older tickets or kernel logs.")
