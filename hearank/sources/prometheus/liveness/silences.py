"""Silences and returns. The server says where to look, the samples there decide, and the store says what is open."""

from datetime import timedelta
from typing import NamedTuple

import polars as pl

from hearank.core import DAY, HOUR
from hearank.domain.liveness import ANSWERS, BOOT_JITTER, FACTS, GONE, HEARD, SILENT, TOGETHER
from hearank.domain.records import TIME
from hearank.sources.prometheus.liveness import timelines
from hearank.sources.prometheus.liveness.boots import boot_samples, unreachable
from hearank.sources.prometheus.liveness.pulse import SLOTS_AROUND, Pulse
from hearank.sources.prometheus.liveness.roster import Roster, naming_labels, own_name, reporting
from hearank.sources.prometheus.liveness.samples import batches, read_around
from hearank.sources.prometheus.scope import Scope, ranged

_LATEST_SAMPLES = 3 * HOUR  # an agent that is cut off keeps about 2 hours of samples, and sends them later
_EXACT_WITHIN = DAY  # a host that is found missing after longer is dated by its last sighting
_INSTANT = timedelta(milliseconds=1)
_MISSING = pl.Schema({"host": pl.String(), "cluster": pl.String(), "last": TIME})
_HOST, _TIME, _LAST, _NEXT = map(pl.col, ("host", "time", "last", "next"))
_BOOTED = (pl.col("value") * 1e6).cast(pl.Int64).cast(TIME)
_LEFT, _CAME, _START, _END = map(pl.col, ("left", "came", "start", "end"))


class _Leads(NamedTuple):
    """Reasons to look at a host's samples."""

    absences: pl.DataFrame  # that may be silences, and that the store lacks
    doubted: pl.DataFrame  # stored silences that may have ended, or been filled by late samples
    missing: pl.DataFrame  # hosts that stopped before the span, where no one was looking


def read_silences(
    pulse: Pulse, roster: Roster, stored: pl.DataFrame, boots: pl.DataFrame, expected: pl.DataFrame | None
) -> pl.DataFrame:
    """What the `stored` silences lack. With `expected`, each host that was sighted before is accounted for."""
    if not (pulse.irregular.height or stored.height or boots.height or expected is not None):
        return FACTS.to_frame()
    # These booted long after their last sample, so only an absence leads to that.
    was_long_off = (_BOOTED - pl.col("since") > SLOTS_AROUND * pulse.slot).fill_null(True) & (_TIME - _BOOTED <= HOUR)
    revived = boots.filter(was_long_off).select("host", booted=_BOOTED, seen=_TIME)
    leads = _leads(pulse, roster, stored, expected, revived)
    if not (boots.height or any(rows.height for rows in leads)):
        return FACTS.to_frame()
    stops = _stops(pulse, leads, boots)
    looks = pl.concat([stops.select("host", "since", "until"), *_returns(pulse, leads)])

    # The index may be an hour old, and an upgrade renames metrics and labels.
    scope = Scope(pulse.scope.client, (pulse.first - HOUR, pulse.span[1]))
    scope.naming.prefer(looks["host"])
    labels = list(dict.fromkeys([*roster.labels, *naming_labels(pulse.scope, pulse.irregular)]))
    samples = read_around(scope, pulse, labels, looks)
    gaps = timelines.gaps(samples)
    facts = [FACTS.to_frame(), _ends(stored, gaps), _newcomers(pulse, leads.absences, gaps)]
    if stops.height or leads.missing.height:
        found = _overdue(pulse, stops, leads.missing, gaps, revived).join(
            stored, how="anti", left_on=["host", "last"], right_on=["host", "start"]
        )
        found = timelines.with_load(timelines.without_renamed(found, samples), samples)
        facts += [
            _with_details(pulse, roster, found).select(
                "host", "time", "value", "detail", signal=pl.lit(SILENT), since="last"
            ),
            found.drop_nulls("next").select("host", time="next", signal=pl.lit(HEARD)),
        ]
    return pl.concat(facts, how="diagonal").unique(["signal", "host", "time"])


def _leads(
    pulse: Pulse, roster: Roster, stored: pl.DataFrame, expected: pl.DataFrame | None, revived: pl.DataFrame
) -> _Leads:
    absences, slot, is_open = pulse.absences(), pulse.slot, _END.is_null()
    same = absences.join(stored, on="host").filter(
        _START.is_between(_LEFT - slot, _LEFT, "left").fill_null(pulse.first > _START),
        _END.is_between(_CAME - slot, _CAME, "left").fill_null(_CAME.is_null() & is_open),
    )
    absences = absences.join(same, on=absences.columns, how="anti", nulls_equal=True)
    unmatched = stored.join(same, on=["host", "known"], how="anti")
    returns = absences.drop_nulls("came").join(stored.filter(is_open), on="host", how="semi")
    strangers, telling = absences.filter(_LEFT.is_null()), pulse.telling(absences)
    # Where no peer was heard meanwhile, a new boot time still shows that the host was away.
    if revived.height:
        had_left = (_LEFT - slot < pl.col("booted")).fill_null(pl.col("cluster").is_in(pulse.resumed))
        woken = absences.join(revived, on="host").filter(had_left, pl.col("booted") <= _CAME)
        telling = pl.concat([telling, woken.select(absences.columns)])
    absences = telling
    # One that begins just as another stops may be the same host under a new name.
    lefts = absences.select(gone="left").drop_nulls().sort("gone")
    heirs = strangers.sort("came").join_asof(
        lefts, left_on="came", right_on="gone", tolerance=SLOTS_AROUND * slot, allow_exact_matches=False
    )
    if expected is None:
        back, missing = _reporting_again(pulse, roster, unmatched.filter(is_open)), _MISSING.to_frame()
    else:
        present = reporting(pulse.scope, pulse.span)
        unaccounted = expected.join(stored.filter(is_open), on="host", how="anti")
        back, missing = present["host"].to_list(), _missing(pulse, unaccounted, present, absences)
    is_back = _HOST.is_in([*back, *returns["host"]])
    doubted = unmatched.filter(pl.when(is_open).then(is_back).otherwise(pulse.first <= _START))
    arrivals = [returns.with_columns(left=pl.lit(None, TIME)), heirs.drop_nulls("gone").drop("gone")]
    return _Leads(pl.concat([absences, *arrivals]).unique(), doubted, missing)


def _reporting_again(pulse: Pulse, roster: Roster, silent: pl.DataFrame) -> list[str]:
    """Samples that come late can leave no absence to be seen, so the hosts that fell silent lately are asked after."""
    scope, lately = pulse.scope, silent.filter(pulse.first - _LATEST_SAMPLES < _START)
    counts = [f"count by {scope.by_host()} ({ranged('count', name, pulse.slot)})" for name in pulse.heartbeats]
    queries = [
        scope.filtered(" or ".join(counts), [matcher])
        for among in scope.labelled(roster.labels, (own_name(scope, host) for host in lately["host"]), 1)
        for matcher in among
    ]
    return [host for query in queries for host in scope.frame(scope.client.instant(query, pulse.span[1]))["host"]]


def _missing(pulse: Pulse, expected: pl.DataFrame, present: pl.DataFrame, absences: pl.DataFrame) -> pl.DataFrame:
    late = absences.filter(_LEFT.is_null())["host"].implode()
    gone = expected.filter(~_HOST.is_in(present["host"].implode()) | _HOST.is_in(late))
    if gone.is_empty():
        return _MISSING.to_frame()
    # One whose cards a stranger has was renamed.
    gpu = pl.col("gpus").str.extract_all(r"=\S{4,}").list.eval(pl.element().str.slice(1))
    cards = gone.select("host", gpu=gpu).explode("gpu", empty_as_null=False)
    renamed = cards.join(present.join(expected, on="host", how="anti"), on="gpu", how="semi")
    return gone.join(renamed, on="host", how="anti").join(pulse.live, on="cluster", how="semi").select(list(_MISSING))


def _stops(pulse: Pulse, leads: _Leads, boots: pl.DataFrame) -> pl.DataFrame:
    """Spans that end in an absence. If that is a reboot, it was known by `rebooted`."""
    first = pulse.first
    boots = boots.filter(_BOOTED.is_between("since", "time", "right"))  # else the host's clock is no guide
    stops = [
        leads.absences.drop_nulls("left").select("host", since=_LEFT - pulse.slot, until=_LEFT - _INSTANT),
        leads.missing.filter(first - _EXACT_WITHIN < _LAST).select("host", since=_LAST - HOUR, until=pl.lit(first)),
        boots.select("host", since=_BOOTED - SLOTS_AROUND * pulse.slot, until=_BOOTED, rebooted="time"),
    ]
    return pl.concat(stops, how="diagonal")


def _returns(pulse: Pulse, leads: _Leads) -> list[pl.DataFrame]:
    """Spans that may hold a host's first sample after an absence."""
    arrivals = leads.absences.drop_nulls("came").select("host", since=_CAME - pulse.slot, until=_CAME)
    unexplained = leads.doubted.join(arrivals, on="host", how="anti")
    filled_until = pl.when(_END.is_null()).then(pulse.first).otherwise("known").clip(_START)
    return [
        arrivals,
        leads.doubted.filter(pulse.first - _LATEST_SAMPLES < _START).select("host", since=_START, until=filled_until),
        unexplained.filter(_END.is_null()).select("host", since=pl.lit(pulse.first), until=pl.lit(pulse.last)),
    ]


def _overdue(
    pulse: Pulse, stops: pl.DataFrame, missing: pl.DataFrame, gaps: pl.DataFrame, revived: pl.DataFrame
) -> pl.DataFrame:
    """The gaps that are silences, each with the `time` at which that was known."""
    stopped = (
        stops.sort("until")
        .join_asof(gaps, left_on="until", right_on="last", by="host", check_sortedness=False)
        .filter(pl.col("since") <= _LAST)
        .group_by(gaps.columns)
        .agg(pl.min("rebooted"))
    )
    # Of these the server has nothing any more, or it was not worth the search.
    unfound = missing.join(gaps.group_by("host").agg(next=_LAST.min()), on="host", how="left")
    unfound = unfound.filter((pulse.first < _NEXT).fill_null(True)).with_columns(pace=pulse.slot)
    found = timelines.with_due(pl.concat([stopped, unfound], how="diagonal"), pulse.live, pulse.slot, pulse.first)
    if revived.height:
        within = found.join(revived, on="host").filter(pl.col("booted").is_between(_LAST, _NEXT))
        within = within.filter((pl.col("due") >= _NEXT).fill_null(True))
        within = within.group_by("host", "last").agg(rebooted=pl.min("seen"), together=True)
        found = found.update(within, on=["host", "last"])
    # A reboot is a silence however short it is.
    rebooted = pl.when(pl.col("rebooted").is_not_null()).then(pl.min_horizontal("rebooted", _NEXT - _INSTANT))
    found = found.with_columns(time=pl.min_horizontal("due", rebooted))
    return found.filter(pulse.span[1] >= _TIME, (_TIME < _NEXT).fill_null(True))


def _with_details(pulse: Pulse, roster: Roster, silences: pl.DataFrame) -> pl.DataFrame:
    """node-exporter answers if it was heard, from the same boot, in the second half of the wait.

    Where all hosts stopped together, it may have been their server. Its failed scrapes show that it was not.
    """
    together, pace, wait = pl.col("together"), pl.col("pace").clip(pulse.slot), timelines.patience(pulse.slot)
    waits = silences.filter(pulse.first - _EXACT_WITHIN < _LAST).select(
        "host",
        "last",
        "together",
        since=_LAST - 2 * pace,
        until=pl.when(together).then(_TIME.clip(upper_bound=_LAST + wait)).otherwise(_TIME),
        waited=together | _TIME.eq_missing(pl.col("due")),
    )
    tried = pl.col("until").dt.truncate(pulse.slot)
    failed = [
        rows.filter(_HOST.is_in(unreachable(pulse.scope, roster, time, pulse.slot)))
        for (time,), rows in waits.filter(together).group_by(tried)
    ]
    waits = pl.concat([waits.filter(~together), *failed])
    booted = pl.col("value")
    answers = (
        (_LAST + (pl.col("until") - _LAST) / 2 < _TIME)
        & pl.col("waited")
        & (booted.max() - booted.min() <= BOOT_JITTER)
    )
    found = [waits.clear().select("host", "last", answers=False).clear()]
    for alike, span in batches(waits, pulse):
        samples = boot_samples(pulse.scope, roster, roster.names(set(alike["host"])), span)
        seen = alike.join(samples, on="host").filter(_TIME.is_between("since", "until"))
        found.append(seen.group_by("host", "last").agg(answers=answers.any()))
    detail = (
        pl.when(together, pl.col("answers").fill_null(True))
        .then(pl.lit(TOGETHER))
        .when("answers")
        .then(pl.lit(ANSWERS))
        .when(~pl.col("answers"))
        .then(pl.lit(GONE))
    )
    return silences.join(pl.concat(found), on=["host", "last"], how="left").with_columns(detail=detail)


def _ends(stored: pl.DataFrame, gaps: pl.DataFrame) -> pl.DataFrame:
    """A sample from before the silence was known takes it back."""
    after = stored.join(gaps, on="host").filter(_START < _LAST).group_by(stored.columns).agg(_LAST.min())
    ended = after.filter((_END > _LAST).fill_null(True))
    return ended.select("host", time=pl.max_horizontal(_LAST, "known"), signal=pl.lit(HEARD))


def _newcomers(pulse: Pulse, absences: pl.DataFrame, gaps: pl.DataFrame) -> pl.DataFrame:
    """Such a host may have fallen silent under another name, or in time that is read only later."""
    after_long = gaps.filter((_LAST.diff().over("host") > HOUR).fill_null(True))
    arrivals = absences.filter(_LEFT.is_null()).join(after_long, on="host")
    return arrivals.filter(_LAST.is_between(_CAME - pulse.slot, _CAME)).select(
        "host", time="last", signal=pl.lit(HEARD)
    )
