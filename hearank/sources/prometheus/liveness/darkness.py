"""Clusters of which a server that answers hears no GPU at all. No peer goes on there, so no silence is recorded."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain.liveness import ANSWERS, GONE, UNHEARD, Memory
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.records import TIME
from hearank.sources.prometheus.liveness.boots import unreachable
from hearank.sources.prometheus.liveness.pulse import Pulse
from hearank.sources.prometheus.liveness.roster import Roster, node_exporters, read_roster, reporting
from hearank.sources.prometheus.liveness.timelines import patience
from hearank.sources.prometheus.scope import Scope

_HOST, _CLUSTER, _TIME = pl.col("host"), pl.col("cluster").str.to_lowercase(), pl.col("time")


def read_unheard(
    scope: Scope, roster: Roster, newest: Mapping[str, datetime], at: datetime, memory: Memory, *, after_a_pause: bool
) -> pl.DataFrame | None:
    """All hosts that are `UNHEARD` now, or None if the store has them. `newest` is from `newest_samples`."""
    heard = [cluster for cluster, time in newest.items() if at - time <= 2 * roster.slot]
    stored = memory.unheard()
    dark = set(stored["cluster"])
    is_accounted_for = set(roster.clusters) <= {*heard, *dark} and (dark or not after_a_pause)
    if is_accounted_for and dark.isdisjoint(heard):
        return None
    wait = patience(roster.slot) + roster.slot
    live = _live(scope, roster, (at - 2 * wait, at))
    # A host that does not return with the rest is silent only after a wait, and must not seem up meanwhile.
    returns = stored.select("cluster", "start").unique().join(live, on="cluster")
    standing = stored.join(returns.filter(pl.col("start") < _TIME, at - wait >= _TIME), on="cluster", how="anti")
    settled = {*standing["cluster"], *live.filter(at - wait < _TIME)["cluster"]}
    found = [standing]
    if after_a_pause or not settled.issuperset(roster.clusters):
        expected = memory.expected(at).with_columns(_CLUSTER)
        lost = expected.filter(~pl.col("cluster").is_in(settled), pl.col("last") > at - UNOBSERVED_AFTER)
        for (cluster,), hosts in lost.partition_by("cluster", as_dict=True).items():
            sighted = max(hosts["last"].top_k(1))
            times = _live(scope, roster, (sighted - HOUR, at)).filter(cluster=cluster)["time"]
            start = max(times.top_k(1), default=sighted)
            found.append(_judged(scope, hosts, (start, at), 2 * roster.slot))
    return None if (unheard := pl.concat(found)).equals(stored) else unheard


def _live(scope: Scope, roster: Roster, span: Span) -> pl.DataFrame:
    if not (heartbeats := roster.heartbeats or scope.heartbeats):
        return pl.Schema({"cluster": pl.String(), "time": TIME}).to_frame()
    return Pulse(scope, heartbeats, roster.slot, span).live.with_columns(_CLUSTER)


def _judged(scope: Scope, hosts: pl.DataFrame, dark: Span, lately: timedelta) -> pl.DataFrame:
    """Where all of a site's series stop, it may only be their way to the server. A failed scrape shows it is not."""
    start, at = dark
    scope, before, now = Scope(scope.client, (start - HOUR, at)), (start - HOUR, start), (at - lately, at)
    scope.naming.prefer(hosts["host"])
    roster = read_roster(scope, before)
    had, answers = ({roster.host(*one) for one in node_exporters(scope, span)} - {None} for span in (before, now))
    tried = unreachable(scope, roster, at, lately) if had else set()
    detail = pl.when(_HOST.is_in(answers)).then(pl.lit(ANSWERS)).when(_HOST.is_in(had & tried)).then(pl.lit(GONE))
    # Its cluster may only have been relabelled.
    hosts = hosts.join(reporting(scope, now), on="host", how="anti").sort("host")
    return hosts.select("host", "cluster", start=pl.lit(start), known=pl.lit(at), detail=detail).cast(UNHEARD)
