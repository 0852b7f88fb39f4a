"""Silences and returns. The server says where to look, the samples there decide, and the store says what is open."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

import polars as pl

from hearank.core import DAY, HOUR
from hearank.domain.liveness import ANSWERS, BOOT_JITTER, GONE, HEARD, SILENT, TOGETHER
from hearank.domain.records import TIME
from hearank.sources.prometheus.catalogue import TELEMETRY_METRICS
from hearank.sources.prometheus.liveness import timelines
from hearank.sources.prometheus.liveness.boots import boot_samples
from hearank.sources.prometheus.liveness.pulse import Pulse
from hearank.sources.prometheus.liveness.roster import Roster, naming_labels, own_name, reporting
from hearank.sources.prometheus.scope import Scope, ranged

_LATEST_SAMPLES = 3 * HOUR  # an agent that is cut off keeps about 2 hours of samples, and sends them later
_SLOTS_AROUND = 5  # hold the last few scrapes before a time, and the patience after it
_SLOTS_A_READ = 30
_INSTANT = timedelta(milliseconds=1)
# For each metric of a GPU's load, what turns it into a share. Sliced GPUs have only the engine's.
_LOADS = {
    name: scale / (100 if metric.name == "gpu_util" else 1)
    for metric in TELEMETRY_METRICS
    if metric.name in ("gpu_util", "engine_active")
    for name, scale in metric.scales.items()
}
_FACTS = pl.Schema(
    {
        "signal": pl.String(),
        "host": pl.String(),
        "time": TIME,
        "since": TIME,
        "value": pl.Float64(),
        "detail": pl.String(),
    }
)
_MISSING = pl.Schema({"host": pl.String(), "cluster": pl.String(), "last": TIME})
_SAMPLES = pl.Schema(
    dict.fromkeys(("host", "cluster", "gpu", "index", "metric"), pl.String())
    | {"series": pl.Int64(), "time": TIME, "load": pl.Float64()}
)
_HOST, _TIME, _LAST, _NEXT = map(pl.col, ("host", "time", "last", "next"))


def read_silences(
    pulse: Pulse, roster: Roster, stored: pl.DataFrame, boots: pl.DataFrame, expected: pl.DataFrame | None
) -> pl.DataFrame:
    """What the `stored` silences lack. With `expected`, each host that was sighted before is accounted for."""
    absences, slot = pulse.absences(), pulse.slot
    left, came, start, end = map(pl.col, ("left", "came", "start", "end"))
    standing = stored.filter(end.is_null())
    # An absence that the store has is not read again. A stored silence that is no absence now may have been filled.
    same = absences.join(stored, on="host").filter(
        start.is_between(left - slot, left, "left").fill_null(start < pulse.first),
        end.is_between(came - slot, came, "left").fill_null(came.is_null() & end.is_null()),
    )
    news = absences.join(same, on=absences.columns, how="anti", nulls_equal=True)
    returns = news.filter(came.is_not_null()).join(standing, on="host", how="semi")
    news = pulse.among_peers(news) if news.height else news
    unmatched = stored.join(same, on=["host", "known"], how="anti")
    present = reporting(pulse.scope, pulse.span) if expected is not None else None
    back = _reporting_again(pulse, roster, unmatched.filter(end.is_null()), present)
    doubted = unmatched.filter(pl.when(end.is_null()).then(_HOST.is_in(back)).otherwise(start >= pulse.first))
    missing = _MISSING.to_frame()
    if expected is not None and present is not None:
        missing = _missing(pulse, expected.join(stored, on="host", how="anti"), present, news)
    rebooted = boots.select("host", "time", booted=(pl.col("value") * 1e6).cast(pl.Int64).cast(TIME), seen="since")
    rebooted = rebooted.filter(pl.col("booted").is_between("seen", _TIME, "right"))

    # Where a host's last sample may be, and where its first after an absence.
    stops = pl.concat(
        [
            news.drop_nulls("left").select("host", since=left - slot, until=left),
            rebooted.select("host", since=pl.col("booted") - _SLOTS_AROUND * slot, until="booted"),
            missing.filter(pulse.first - DAY < _LAST).select("host", since=_LAST - HOUR, until=pl.lit(pulse.first)),
        ]
    )
    arrivals = pl.concat([news, returns]).drop_nulls("came").select("host", since=came - slot, until=came)
    unseen = doubted.join(arrivals, on="host", how="anti").filter(end.is_null())
    filled = doubted.filter(start > pulse.first - _LATEST_SAMPLES)
    looks = [
        stops,
        arrivals,
        filled.select(
            "host", since=start, until=pl.when(end.is_null()).then(pulse.first).otherwise("known").clip(start)
        ),
        unseen.select("host", since=pl.lit(pulse.first), until=pl.lit(pulse.last)),
    ]
    if not (missing.height or any(rows.height for rows in looks)):
        return _FACTS.to_frame()

    # The index may be an hour old, and an upgrade renames metrics and labels.
    scope = Scope(pulse.scope.client, (pulse.first - HOUR, pulse.span[1]))
    scope.naming.prefer([*absences["host"], *stored["host"], *missing["host"], *boots["host"]])
    labels = list(dict.fromkeys([*roster.labels, *naming_labels(pulse.scope, pulse.irregular)]))
    reading = _Reading(replace(pulse, scope=scope), roster, labels, pl.concat(looks))
    found = reading.silences(pulse.live, stops, rebooted, missing) if stops.height + missing.height else None
    return reading.facts(found, stored, news.filter(left.is_null()))


def _reporting_again(pulse: Pulse, roster: Roster, silent: pl.DataFrame, present: pl.DataFrame | None) -> list[str]:
    """Samples that come late can leave no absence to be seen, so the hosts that fell silent lately are asked after."""
    if present is not None:
        return present["host"].to_list()
    scope, lately = pulse.scope, silent.filter(pl.col("start") > pulse.first - _LATEST_SAMPLES)
    counts = [f"count by {scope.by_host()} ({ranged('count', name, pulse.slot)})" for name in pulse.heartbeats]
    queries = [
        scope.filtered(" or ".join(counts), [matcher])
        for among in scope.labelled(roster.labels, (own_name(scope, host) for host in lately["host"]), 1)
        for matcher in among
    ]
    return [host for query in queries for host in scope.frame(scope.client.instant(query, pulse.span[1]))["host"]]


def _missing(pulse: Pulse, expected: pl.DataFrame, present: pl.DataFrame, absences: pl.DataFrame) -> pl.DataFrame:
    """The hosts that stopped before the span, where no one was looking. One whose cards have a new name did not."""
    late = absences.filter(pl.col("left").is_null())["host"].implode()
    gone = expected.filter(~_HOST.is_in(present["host"].implode()) | _HOST.is_in(late))
    if gone.is_empty():
        return _MISSING.to_frame()
    gpu = pl.col("gpus").str.extract_all(r"=\S{4,}").list.eval(pl.element().str.slice(1)).alias("gpu")
    strangers = present.join(expected, on="host", how="anti").select("gpu", heir="host")
    cards = gone.select("host", gpu).explode("gpu", empty_as_null=False)
    return gone.join(cards.join(strangers, on="gpu"), on="host", how="anti").select(list(_MISSING))


@dataclass(frozen=True, eq=False)
class _Reading:
    """The raw samples of some hosts, around some times."""

    pulse: Pulse
    roster: Roster
    labels: list[str]
    looks: pl.DataFrame  # each a `host`, from `since` to `until`

    @cached_property
    def samples(self) -> pl.DataFrame:
        around, since, until = _SLOTS_AROUND * self.pulse.slot, pl.col("since"), pl.col("until")
        near = self._read(self.looks.with_columns(since - around, until + around))
        # A host that has few samples there is scraped more slowly than the rest, or has been away.
        before = self.looks.join(near.select("host", "time").unique(), on="host").filter(
            _TIME.is_between(since - around, until)
        )
        enough = before.group_by(self.looks.columns).len().filter(pl.col("len") > 3)
        sparse = self.looks.join(enough, on=self.looks.columns, how="anti")
        return pl.concat([near, self._read(sparse.with_columns(since - HOUR, until=since - around))])

    @cached_property
    def gaps(self) -> pl.DataFrame:
        return timelines.gaps(self.samples)

    def silences(
        self, live: pl.DataFrame, stops: pl.DataFrame, boots: pl.DataFrame, missing: pl.DataFrame
    ) -> pl.DataFrame:
        pulse, clusters = self.pulse, self.samples.sort("time").unique("host", keep="last").select("host", "cluster")
        booted = pl.col("booted")
        gaps = (
            self.gaps.join(stops, on="host")
            .filter(_LAST.is_between("since", "until"))
            .select(self.gaps.columns)
            .unique()
        )
        reboots = gaps.join(boots, on="host").filter(booted >= _LAST, (booted < _NEXT).fill_null(True))
        # A reboot is a silence however short it is.
        reboots = reboots.group_by("host", "last").agg(back=pl.min_horizontal(_TIME, _NEXT - _INSTANT).min())
        gaps = gaps.join(reboots, on=["host", "last"], how="left").join(clusters, on="host")
        gaps = gaps.filter(
            (timelines.patience(pulse.slot) < _NEXT - _LAST).fill_null(True) | pl.col("back").is_not_null()
        )
        # Of these the server has nothing any more, or it is not worth the search.
        first = self.gaps.group_by("host").agg(next=pl.min("last"))
        lost = missing.join(first, on="host", how="left").filter((pulse.first < _NEXT).fill_null(True))
        gaps = pl.concat([gaps, lost.with_columns(pace=pulse.slot)], how="diagonal")

        listening = {
            cluster: timelines.Listening(slots["time"].to_list(), pulse.slot, pulse.first)
            for (cluster,), slots in live.group_by("cluster", maintain_order=True)
        }
        overdue = [
            (cluster in listening and listening[cluster].overdue(last, pace)) or (None, False)
            for cluster, last, pace in gaps.select("cluster", "last", "pace").iter_rows()
        ]
        gaps = gaps.hstack(pl.DataFrame(list(map(tuple, overdue)), {"due": TIME, "together": pl.Boolean}, orient="row"))
        found = gaps.with_columns(time=pl.min_horizontal("due", "back")).filter(
            pulse.span[1] >= _TIME, (_TIME < _NEXT).fill_null(True)
        )
        return timelines.with_load(timelines.without_renamed(found, self.samples), self.samples)

    def facts(self, found: pl.DataFrame | None, stored: pl.DataFrame, arrivals: pl.DataFrame) -> pl.DataFrame:
        facts, start, known = [], pl.col("start"), pl.col("known")
        if found is not None:
            found = found.join(stored.select("host", last="start"), on=["host", "last"], how="anti")
            facts += [
                found.select("host", "time", "value", signal=pl.lit(SILENT), since="last", detail=self._details(found)),
                found.drop_nulls("next").select("host", time="next", signal=pl.lit(HEARD)),
            ]
        after = stored.join(self.gaps, on="host").filter(start < _LAST).group_by(stored.columns).agg(pl.min("last"))
        ended = after.filter((pl.col("end") > _LAST).fill_null(True))
        # It may be new, or have fallen silent under another name, or in time that is read only later.
        newcomers = arrivals.join(self.gaps.with_columns(away=_LAST.diff().over("host")), on="host").filter(
            _LAST.is_between(pl.col("came") - self.pulse.slot, "came"), (pl.col("away") > HOUR).fill_null(True)
        )
        facts += [
            ended.select("host", time=pl.max_horizontal(_LAST, known), signal=pl.lit(HEARD)),
            newcomers.select("host", time="last", signal=pl.lit(HEARD)),
        ]
        return pl.concat([_FACTS.to_frame(), *facts], how="diagonal").unique(["signal", "host", "time"])

    def _details(self, found: pl.DataFrame) -> pl.Series:
        """Whether node-exporter still answered, from the same boot, in the second half of the wait."""
        found = found.with_row_index()
        details: list[str | None] = [None] * found.height
        waits = found.filter(~pl.col("together"), self.pulse.first - DAY < _LAST)
        for hosts, span in self._batches(
            waits.select("host", since=_LAST - 2 * pl.col("pace").clip(self.pulse.slot), until=_TIME + _INSTANT)
        ):
            own = boot_samples(self.pulse.scope, self.roster, self.roster.names(hosts), span)
            heard, value = pl.col("time_right"), pl.col("value_right")
            seen = waits.join(own, on="host").filter(
                heard.is_between(_LAST - 2 * pl.col("pace").clip(self.pulse.slot), _TIME)
            )
            answers = (heard > _LAST + (_TIME - _LAST) / 2).any() & (value.max() - value.min() <= BOOT_JITTER)
            for index, answered in (
                seen.filter(span[0] < _LAST, span[1] > _TIME)
                .group_by("index")
                .agg(answers & pl.col("back").ne_missing(_TIME).all())
                .iter_rows()
            ):
                details[index] = ANSWERS if answered else GONE
        return pl.Series(
            [TOGETHER if together else one for one, together in zip(details, found["together"], strict=True)],
            dtype=pl.String,
        )

    def _batches(self, looks: pl.DataFrame) -> Iterator[tuple[set[str], tuple[datetime, datetime]]]:
        size = _SLOTS_A_READ * self.pulse.slot
        for _, alike in looks.group_by(
            pl.col("since").dt.truncate(size), long=pl.col("until") - pl.col("since") > size
        ):
            since, until = alike.select(pl.min("since").dt.truncate("1s"), pl.max("until").dt.truncate("1s")).row(0)
            yield set(alike["host"]), (since, min(until + timedelta(seconds=1), self.pulse.span[1]))

    def _read(self, looks: pl.DataFrame) -> pl.DataFrame:
        scope, found = self.pulse.scope, [_SAMPLES.to_frame()]
        for hosts, span in self._batches(looks):
            names = {own_name(scope, host) for host in hosts}
            for among in scope.labelled(self.labels, names, 8 * (span[1] - span[0]) / HOUR):
                for metric in dict.fromkeys([*scope.heartbeats, *scope.having(_LOADS)]):
                    samples = scope.whole_series(metric, among, span).filter(_HOST.is_in(hosts))
                    load = pl.col("value") * _LOADS.get(scope.metrics[metric], float("nan"))
                    load = pl.when(load.is_between(0, 1.01)).then(load.clip(upper_bound=1))
                    found.append(samples.with_columns(metric=pl.lit(metric), load=load).select(list(_SAMPLES)))
        return pl.concat(found)
