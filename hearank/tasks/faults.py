"""After sources are pulled, asking each server which errors left a fault standing, and which faults have ended."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

import polars as pl

from hearank.core import DAY, EARLIEST, HOUR, HearankError, Span, StoreError, format_time, parse_time, unread_spans
from hearank.domain.cards import plain_name
from hearank.domain.faults import CHECK_FAILED, FROZEN, REMAP_FAILED, Fault, as_changes, faults_in
from hearank.domain.monitoring import HEALTH_SIGNALS, SIGHTINGS, SITE_SIGNAL, Batch
from hearank.history.events.health import BY_XID, plain_code
from hearank.history.events.policy import load_policy
from hearank.history.events.reasons import NOT_FAILURES
from hearank.history.names.matching import all_aliases, match_names
from hearank.settings import Settings
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.fault_samples import find_flagged
from hearank.sources.prometheus.faults import Follower, in_words
from hearank.sources.prometheus.source import Prometheus
from hearank.sources.prometheus.vitals import WATCH
from hearank.sources.protocol import Request, Source
from hearank.store import Store, evidence, journal, log_events, monitoring
from hearank.tasks.pulling import Pull

_FOLLOWED = "faults_followed"  # a fact: for each server, the spans in which an ingest has followed errors up
_SETTLING, _SECOND = timedelta(minutes=5), timedelta(seconds=1)
_LATE_LINES = 2 * DAY  # a log may be imported nightly
_OFF_THE_BUS = 79
_COUNTER = re.compile(r"_(total|count|counter)\b(?!.*\bbool\b)", re.DOTALL)


@dataclass(frozen=True)
class _Grave:
    """The errors that the policy takes for failures, and that can stand."""

    xids: dict[int, str]
    signals: list[str]
    mild_codes: set[str]

    @classmethod
    def of(cls, settings: Settings, source: Prometheus) -> Self:
        policy = load_policy(settings.incidents.policy)
        flags = {signal: policy.signals[signal] for signal in (REMAP_FAILED, CHECK_FAILED, FROZEN)}
        series = source.server.series
        flags |= {SITE_SIGNAL + name: one.outcome for name, one in series.items() if not _COUNTER.search(one.query)}
        return cls(
            {xid: to for xid, to in policy.xids.items() if to not in NOT_FAILURES and xid not in policy.only_if_fatal},
            [signal for signal, outcome in flags.items() if outcome not in NOT_FAILURES],
            # A check that an Xid failed stays so until DCGM restarts, as the last-code gauge does.
            {code for code, outcome in policy.health_codes.items() if outcome in (*NOT_FAILURES, BY_XID)},
        )

    @property
    def losses(self) -> list[int]:
        return [xid for xid, category in self.xids.items() if category == "gpu_lost"]

    def among(self, changes: pl.DataFrame) -> Iterator[Fault]:
        rows = changes.select("signal", "xid", "detail", "host", "gpu", "time", "dated", "category")
        for signal, xid, detail, *rest in rows.iter_rows():
            check = detail if signal in HEALTH_SIGNALS or signal.startswith(SITE_SIGNAL) else ""
            is_mild = signal == CHECK_FAILED and plain_code(check.rpartition(" ")[2]) in self.mild_codes
            if xid in self.xids or (signal in self.signals and not is_mild):
                yield Fault(signal, xid, check, *rest)


def follow_faults(store: Store, settings: Settings, source: Source, request: Request, pull: Pull) -> None:
    """A failure of the server is put in the pull's `error`, so that the next one goes over the same time."""
    if not isinstance(source, Prometheus) or pull.error or request.span[0] >= request.end:
        return
    try:
        with Client(source.server) as client:
            (_follow_poll if request.is_poll else _follow_ingest)(store, settings, source, client, request)
    except StoreError:
        raise
    except HearankError as error:
        pull.error, pull.end = str(error), None if request.is_poll else pull.end


def _follow_poll(store: Store, settings: Settings, source: Prometheus, client: Client, poll: Request) -> None:
    grave, watched = _Grave.of(settings, source), (poll.span[0] - WATCH, poll.end)
    errors = [
        *grave.among(monitoring.read_changes_in(store, watched, grave.signals, grave.xids)),
        *_logged(store, settings, grave, log_events.read_xid_lines(store, watched, lately_polled=True), watched),
    ]
    if (known := _known(store, watched[0])) or errors:
        _save(store, source, poll.end, Follower(client, poll.span, grave.losses, is_poll=True).follow(errors, known))


def _follow_ingest(store: Store, settings: Settings, source: Prometheus, client: Client, request: Request) -> None:
    """Over all that has been read and not followed, as in a store that an older release filled."""
    read, facts = monitoring.read_spans(store).get(source.name, []), journal.read_fact(store, _FOLLOWED) or {}
    followed = [(parse_time(start), parse_time(end) - _SETTLING) for start, end in facts.get(source.name, [])]
    if request.again:
        followed = [piece for span in followed for piece in unread_spans(span, [request.span])]
    if not (spans := [piece for span in read for piece in unread_spans(span, followed)]):
        return
    grave, end = _Grave.of(settings, source), read[-1][1]
    whole = spans[0][0] - _LATE_LINES, end
    imported = evidence.read_events(store).filter(pl.col("start").is_between(*whole))
    lines = pl.concat([log_events.read_xid_lines(store, whole, lately_polled=False), imported], how="diagonal")
    errors = [
        *grave.among(monitoring.read_changes_in(store, whole, grave.signals, grave.xids)),
        *(logged := _logged(store, settings, grave, lines, whole)),
    ]
    late = {one for one in logged if one.xid in grave.losses}
    errors = [one for one in errors if one in late or any(start - WATCH <= one.time <= last for start, last in spans)]
    follower = Follower(client, (spans[0][0], end), grave.losses)
    _save(store, source, end, follower.follow(errors, _known(store, EARLIEST)))

    if not facts.get(source.name):
        once_lost = {one.key for one in _known(store, EARLIEST)}
        unseen = [one for one in errors if one.dated and one.xid in grave.losses and one.key not in once_lost]
        _save(store, source, end, list(_never_back(store, unseen, end)))

    # Whatever stands though no change shows it: one from before the record, or one that came with a card.
    series = [signal.removeprefix(SITE_SIGNAL) for signal in grave.signals if signal.startswith(SITE_SIGNAL)]
    beginnings = [start for start, _ in spans if not any(first <= start <= last for first, last in followed)]
    known = _known(store, EARLIEST)
    once_lost = {one.key for one in known if one.xid}
    flagged = (grave.among(find_flagged(client, time, series)) for time in (*beginnings, end - _SECOND))
    errors = [one for some in flagged for one in some if one.key not in once_lost and one.xid in (0, *grave.losses)]
    _save(store, source, end, replace(follower, span=(end, end)).follow(errors, known) if errors else [])
    journal.write_fact(store, _FOLLOWED, facts | {source.name: [list(map(format_time, span)) for span in read]})


def _logged(store: Store, settings: Settings, grave: _Grave, lines: pl.DataFrame, span: Span) -> list[Fault]:
    """The kernel's errors on the hosts that monitoring knows, under its names for them."""
    if lines.is_empty():
        return []
    xid = pl.when(signal="off_the_bus").then(_OFF_THE_BUS).when(signal="xid").then("xid")
    lines = lines.select("host", xid=xid, gpu=plain_name(pl.col("gpu")).fill_null(""), time="start")
    if (lines := lines.filter(pl.col("xid").is_in(list(grave.xids)))).is_empty():
        return []
    hosts = monitoring.read_sightings(store, (span[0] - DAY, span[1]))["host"].unique().to_list()
    aliases = all_aliases(settings.fleet.aliases, evidence.read_service_intervals(store))
    names = match_names(set(lines["host"]), hosts, aliases)
    return [Fault("xid", xid, "", names[host], gpu, time) for host, xid, gpu, time in lines.rows() if host in names]


def _never_back(store: Store, losses: Sequence[Fault], end: datetime) -> Iterator[Fault]:
    """Losses from before what the server retains, since which the store has seen no GPU in that place."""
    sightings = monitoring.read_sightings(store) if losses else SIGHTINGS.to_frame()
    of_hosts = sightings.filter(pl.col("host").is_in([one.host for one in losses])).sort("last")
    lineups = of_hosts.partition_by("host", as_dict=True)
    for loss in losses:
        place, last_seen, present = "", EARLIEST, {}
        for members, last in lineups.get((loss.host,), of_hosts.clear()).select("gpus", "last").rows():
            present = {gpu: index for index, _, gpu in (member.partition("=") for member in members.split())}
            if loss.gpu in present:
                place, last_seen = present[loss.gpu], last
        is_empty = place.isdigit() and place not in present.values() and last >= end - DAY
        if is_empty and abs(last_seen - loss.time) <= 2 * HOUR:
            yield in_words(replace(loss, index=int(place)), is_lost=True)


def _known(store: Store, since: datetime) -> list[Fault]:
    changes = monitoring.read_faults(store, since)
    return [Fault(**row) for row in faults_in(changes).iter_rows(named=True)] if changes.height else []


def _save(store: Store, source: Prometheus, end: datetime, faults: Sequence[Fault]) -> None:
    if faults:
        monitoring.add_batch(store, source.name, Batch((end, end), changes=as_changes(faults)))
