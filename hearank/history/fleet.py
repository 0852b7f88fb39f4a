"""The fleet as of one time. Everything between the store and the outputs is a function of this value."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import polars as pl

from hearank.domain.attempts import SHARED_BLAME
from hearank.domain.attributes import ATTRIBUTES
from hearank.domain.degradation import READINGS
from hearank.domain.installations import INSTALLATIONS, RENUMBERINGS, SWAPS
from hearank.domain.monitoring import SITE_SCORES, TELEMETRY
from hearank.domain.observation import LULLS, OBSERVED, UNANSWERED
from hearank.domain.records import EVENTS, TIME, metadata_columns, moment
from hearank.domain.slowdowns import SLOWDOWNS
from hearank.history.attributes import as_groups, as_known_at, cut_at_changes
from hearank.history.degradation import slowdowns_until
from hearank.history.events.liveness import IS_REBOOT, with_other_reboots
from hearank.history.incidents.deriving import derive_incidents
from hearank.history.observation.file_record import FileRecord
from hearank.history.runs import bridge
from hearank.history.status.absences import ABSENCES, absences_until
from hearank.history.status.cordons import UNSCHEDULABLE, unschedulable_until
from hearank.history.status.waves import REBOOTS, judge_reboots, was_unsettled
from hearank.settings.history import IncidentSettings

_ANSWERS = pl.Schema(dict.fromkeys(("kind", "action", "host", "gpu"), pl.String()) | {"time": TIME})
_MISSING_GPUS = pl.Schema({**EVENTS, "verdict": pl.String()})
NAMELESS = pl.Schema({"host": pl.String(), "records": pl.UInt32(), "imported": pl.Boolean()})
_REPAIRS = pl.Schema({"host": pl.String(), "time": TIME, "reason": pl.String()})


@dataclass(frozen=True, eq=False)
class History:
    # Nothing in it happened at this time or later.
    as_of: datetime
    # `SERVICE_INTERVALS` and metadata, sorted by host and start.
    service_intervals: pl.DataFrame
    # The `EVENTS` that count against their host, sorted by host and start, each with its `category` and its marks.
    # They stay apart, not merged, because how an incident goes on is unknown while it lasts.
    failures: pl.DataFrame
    # `EVENTS` that the policy keeps as warning signs.
    warnings: pl.DataFrame
    # Failures like those, but with a common cause, which `outage` names. They cost time, and are no host's fault.
    outages: pl.DataFrame
    # Stretches, from `start` until `confirmed`, in which a failure did not yet look like what it turned out to be.
    unsettled: pl.DataFrame
    rules: IncidentSettings
    # What the drivers, firmware and so on of `service_intervals` were before, sorted by host, field and time.
    attributes: pl.DataFrame = field(default_factory=ATTRIBUTES.to_frame)
    # The site's own score, turned so that higher is riskier.
    site_scores: pl.DataFrame = field(default_factory=SITE_SCORES.to_frame)
    telemetry: pl.LazyFrame = field(default_factory=lambda: TELEMETRY.to_frame().lazy())
    # What monitoring saw, and what users said that files cover. `observation.py` adds the files that state no span.
    observed: pl.DataFrame = field(default_factory=OBSERVED.to_frame)
    # The exceptions to what logs observed, which is otherwise every host.
    lulls: pl.DataFrame = field(default_factory=LULLS.to_frame)
    # And the exceptions to what files cover.
    unanswered: pl.DataFrame = field(default_factory=UNANSWERED.to_frame)
    # How far each source that is pulled has been read.
    read_until: Mapping[str, datetime] = field(default_factory=dict)
    # Since when each source has been down, if its last pull failed.
    unreadable: Mapping[str, datetime] = field(default_factory=dict)
    # Each time that a server lost a host, in no particular order.
    absences: pl.DataFrame = field(default_factory=ABSENCES.to_frame)
    # The same for the hosts of which a server now hears no peer either. The past has none.
    unheard: pl.DataFrame = field(default_factory=ABSENCES.to_frame)
    # What those that ended in a reboot were.
    reboots: pl.DataFrame = field(default_factory=REBOOTS.to_frame)
    # Each time that a node was cordoned or NotReady, in no particular order.
    unschedulable: pl.DataFrame = field(default_factory=UNSCHEDULABLE.to_frame)
    # False when the only hosts known are those that failed.
    has_inventory: bool = True
    simulated: bool = False
    # The hosts that a hosts table names. The others in `service_intervals` are known from monitoring alone.
    listed: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    # Counters and flags that are neither: those already set when the record began, and those that the policy ignores.
    readings: pl.DataFrame = field(default_factory=EVENTS.to_frame)
    # The failures that an operator has struck from the record.
    dismissed: pl.DataFrame = field(default_factory=EVENTS.to_frame)
    # The drains and tickets that are no failure, but kept their host from work while they were open.
    drains: pl.DataFrame = field(default_factory=EVENTS.to_frame)
    # Each time that a GPU was silent while its siblings reported, with its `verdict`.
    missing_gpus: pl.DataFrame = field(default_factory=_MISSING_GPUS.to_frame)
    cards: pl.DataFrame = field(default_factory=INSTALLATIONS.to_frame)
    renumberings: pl.DataFrame = field(default_factory=RENUMBERINGS.to_frame)
    swaps: pl.DataFrame = field(default_factory=SWAPS.to_frame)
    # The `action`, `host`, `gpu` and `time` of each that an operator marked done or declined, which is its `kind`.
    answers: pl.DataFrame = field(default_factory=_ANSWERS.to_frame)
    # The `host` and `time` of each burn-in that was passed.
    burn_ins: pl.DataFrame = field(default_factory=pl.Schema({"host": pl.String(), "time": TIME}).to_frame)
    # The `host`, `time` and `reason` of each repair that an operator recorded, and of each action marked done.
    repairs: pl.DataFrame = field(default_factory=_REPAIRS.to_frame)
    # The metadata fields of `service_intervals` that are the network's levels, narrowest first.
    topology: tuple[str, ...] = ()
    # The `share` of a killed `job` that each `host` bears from `time` on, where nothing shows which of them failed.
    shared_blame: pl.DataFrame = field(default_factory=SHARED_BLAME.to_frame)
    # The readings of degraded cards and links, in no particular order, and the spells that they make, oldest first.
    degradation: pl.LazyFrame = field(default_factory=lambda: READINGS.to_frame().lazy())
    slowdowns: pl.DataFrame = field(default_factory=SLOWDOWNS.to_frame)
    # The placeholders that were stored as hosts, with how many of their records are therefore left out.
    nameless: pl.DataFrame = field(default_factory=NAMELESS.to_frame)
    # The newest entry of the store's log when it was read. It holds all the evidence up to that.
    position: tuple[int, int] | None = None
    # Of which this is a part, if it has only some hosts.
    whole: "History | None" = None

    @property
    def fleet(self) -> "History":
        return self.whole or self

    @property
    def monitored_until(self) -> datetime | None:
        return max(self.read_until.values(), default=None)

    @property
    def looked_until(self) -> list[datetime]:
        """How far each source that is pulled was read, and the end of the last stated span."""
        return [*self.read_until.values(), *self.observed["until"].filter(~self.observed["monitored"]).top_k(1)]

    @property
    def serving(self) -> pl.DataFrame:
        """The intervals that have not ended."""
        return self.service_intervals.filter(pl.col("in_service_until").is_null())

    @cached_property
    def spans(self) -> pl.DataFrame:
        """The service intervals, cut where an attribute changed. From `start` to `end`, the metadata is as given."""
        return cut_at_changes(self.service_intervals, self.attributes)

    def are_most_hosts(self, hosts: int) -> bool:
        """Logs name only the cards that have erred, so those on record are usual only if most hosts have some."""
        return hosts > 0.9 * self.serving["host"].n_unique()

    @cached_property
    def has_one_card_a_host(self) -> bool:
        if self.cards.is_empty() or (self.service_intervals["gpus"] > 1).any():
            return False
        return self.are_most_hosts(int(self.cards.filter(pl.col("until").is_null())["host"].is_unique().sum()))

    @cached_property
    def file_record(self) -> FileRecord:
        return FileRecord.of(self.failures, self.observed)

    @cached_property
    def last_monitored(self) -> pl.DataFrame:
        """For each `host` in service: `until` when monitoring saw it, and by which `source`. Null if it never did."""
        seen = bridge(self.observed.filter("monitored"), ["source", "host"], ends=("since", "until"))
        # Of replicas that lost a host together, the one that is still read tells best what became of it.
        read_until = pl.col("source").replace_strict(self.read_until, default=None, return_dtype=TIME)
        newest = seen.sort("until", read_until, "source").unique("host", keep="last").select("host", "source", "until")
        return self.serving.select(pl.col("host").unique(maintain_order=True)).join(
            newest, "host", "left", maintain_order="left"
        )

    @property
    def all_failures(self) -> pl.DataFrame:
        return pl.concat([self.failures, self.outages])

    def of_hosts(self, is_wanted: pl.Expr) -> "History":
        """Some hosts' own record, without what was observed of them."""
        of_hardware = "service_intervals", "attributes", "cards", "swaps"
        kinds = *of_hardware, "failures", "outages", "warnings", "readings", "shared_blame"
        own: dict[str, Any] = dict(
            zip(kinds, pl.collect_all(getattr(self, name).lazy().filter(is_wanted) for name in kinds), strict=True)
        )
        return replace(self, **own, observed=self.observed.clear(), lulls=self.lulls.clear(), whole=self)

    def is_unsettled(self, at: datetime) -> bool:
        if at < self.as_of and was_unsettled(self.reboots, at):
            return True
        return not self.unsettled.filter(pl.col("start") < at, pl.col("confirmed") >= at).is_empty()

    def until(self, as_of: datetime) -> "History":
        """What was known at `as_of`: later events are gone, and later repairs and removals have not happened."""
        start, until = pl.col("in_service_from"), pl.col("in_service_until")
        service_intervals = self.service_intervals.filter(start.is_null() | (start <= as_of))
        attributes = self.attributes
        if (attributes["known"] > as_of).any():
            service_intervals, attributes = as_known_at(service_intervals, attributes, as_of)
        service_intervals = service_intervals.drop(
            name for name in metadata_columns(service_intervals) if not service_intervals[name].count()
        )
        service_intervals = service_intervals.with_columns(pl.when(until <= as_of).then(until))
        failures, outages = events_until(self.failures, as_of), events_until(self.outages, as_of)
        unsettled = self.unsettled.filter(pl.col("confirmed") < as_of)
        absences, reboots = absences_until(self.absences, as_of), self.reboots.filter(pl.col("start") < as_of)
        warnings = events_until(self.warnings, as_of)
        if self.is_unsettled(as_of):
            inventory = as_groups(service_intervals, attributes) if self.has_inventory else service_intervals.clear()
            known = pl.concat([failures, outages]).drop("outage", "opens_incident", "follows_up", "flapping")
            known = known.with_columns(pl.when(~pl.col("open")).then("back_because"))
            if reboots.height:
                reboots = judge_reboots(absences, self.observed)
                warnings = warnings.filter(~(IS_REBOOT & pl.col("open")))
                known = with_other_reboots(known, reboots, self.dismissed, self.rules)
            failures, outages, unsettled = derive_incidents(known, inventory, self.rules)
        then = replace(
            self,
            as_of=min(as_of, self.as_of),
            service_intervals=service_intervals,
            attributes=attributes,
            failures=failures,
            outages=outages,
            unsettled=unsettled,
            warnings=warnings,
            site_scores=self.site_scores.filter(pl.col("time") <= as_of),
            readings=events_until(self.readings, as_of),
            dismissed=events_until(self.dismissed, as_of),
            drains=events_until(self.drains, as_of),
            missing_gpus=events_until(self.missing_gpus, as_of),
            cards=_installations_until(self.cards, as_of),
            renumberings=self.renumberings.filter(pl.col("first_new") <= as_of),
            swaps=self.swaps.filter(pl.col("time") <= as_of),
            answers=self.answers.filter(pl.col("time") <= as_of),
            burn_ins=self.burn_ins.filter(pl.col("time") <= as_of),
            repairs=self.repairs.filter(pl.col("time") <= as_of),
            shared_blame=self.shared_blame.filter(pl.col("time") < as_of),
            telemetry=self.telemetry.filter(pl.col("time") <= as_of),
            observed=observed_until(self.observed, as_of),
            lulls=lulls_until(self.lulls, as_of),
            unanswered=self.unanswered.filter(pl.col("noticed") < as_of),
            read_until={source: min(time, as_of) for source, time in self.read_until.items()},
            unreadable={source: since for source, since in self.unreadable.items() if since <= as_of},
            absences=absences,
            unheard=self.unheard.filter(pl.col("known") <= as_of),
            reboots=reboots,
            unschedulable=unschedulable_until(self.unschedulable, as_of),
            degradation=self.degradation.filter(pl.col("time") <= as_of),
        )
        is_same = self.slowdowns.is_empty() or as_of >= self.as_of
        return then if is_same else replace(then, slowdowns=slowdowns_until(self.slowdowns, then))


def _installations_until(installations: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    since, until = pl.col("since"), pl.col("until")
    if not installations.select(((since > as_of) | (until > as_of)).any()).item():
        return installations
    return installations.filter((since <= as_of).fill_null(True)).with_columns(pl.when(until <= as_of).then(until))


def events_until(events: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    now = moment(as_of)
    ends, unfinished = ["end"], pl.col("end") > now
    if "end_known" in events:
        ends, unfinished = ["end", "end_known"], pl.coalesce(pl.col("end_known") >= now, unfinished)
    unfinished = unfinished.fill_null(False)
    return events.filter(pl.col("start") < now).with_columns(
        pl.when(~unfinished).then(pl.col(ends)), open=pl.col("open") | unfinished
    )


def observed_until(observed: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    return observed.filter(pl.col("since") < as_of).with_columns(pl.col("until").clip(upper_bound=as_of))


def lulls_until(lulls: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    if lulls.is_empty():
        return lulls
    return lulls.filter(pl.col("noticed") < as_of).with_columns(pl.when(pl.col("until") < as_of).then("until"))
