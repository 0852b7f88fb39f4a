"""Which hosts are silent, and which are back from a silence. A silence is a host's own only while its peers go on."""

from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR
from hearank.domain.liveness import ANSWERS, DELETED, GONE, TOGETHER
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.history.fleet import History
from hearank.history.incidents.bursts import count_within
from hearank.history.status.cordons import NOT_READY, deleted_hosts
from hearank.history.status.waves import without_rolling

# A rack may be half of a small fleet. A loss of this much of what one server sees is likelier the exporter's.
_NEARLY_ALL = 0.8
_AT_ONCE = timedelta(minutes=5)
_STRAGGLES = timedelta(minutes=15)  # a host that stays away this much longer than the rest has a trouble of its own
_BOTH_STOPPED = "its GPU exporter and node-exporter both stopped"
_HOST, _START, _END = pl.col("host"), pl.col("start"), pl.col("end")
_STAYED_UP = pl.col("detail").eq_missing(ANSWERS) & pl.col("rebooted").is_null()
_IS_NOT_READY = pl.col("not_ready").is_not_null() & pl.col("ready").is_null()
_HOST_WAS_GONE = pl.col("detail").eq_missing(GONE) | pl.col("not_ready").is_not_null()


def silent_hosts(history: History) -> pl.DataFrame:
    """The `host`, `since` and `cause` of each."""
    if (lost := history.absences.filter(_END.is_null())).is_empty():
        return lost
    serving = history.serving["host"]
    lost = _their_own(lost.filter(_HOST.is_in(serving.implode())), history)
    lost = lost.sort("start", "host", "server").unique("host", keep="last", maintain_order=True)
    is_deleted = _HOST.is_in(deleted_hosts(history.unschedulable).implode())
    is_planned = pl.col("planned").is_not_null() | is_deleted
    # A rollout of a broken exporter silences a fleet by degrees, and scheduling must go on.
    if 2 * lost.height > len(serving):
        lost = lost.filter(~_STAYED_UP | _IS_NOT_READY)
    if lost.height > _NEARLY_ALL * len(serving):
        lost = lost.filter((pl.col("detail") == GONE) | _IS_NOT_READY | is_planned)
    cause = pl.coalesce(
        pl.when(is_deleted, pl.col("planned").ne_missing("scaled in")).then(pl.lit(DELETED)),
        pl.col("planned") + pl.when(planned="powered down").then(pl.lit(" by Slurm")).otherwise(pl.lit(" first")),
        pl.when(_IS_NOT_READY).then(pl.lit(NOT_READY)),
        pl.when(pl.col("rebooted").is_not_null()).then(pl.lit("rebooted, and its GPU exporter is not back")),
        pl.when(detail=ANSWERS).then(pl.lit("its GPU exporter alone")),
        pl.when(detail=GONE).then(pl.lit(_BOTH_STOPPED)),
        pl.when(detail=TOGETHER).then(pl.lit("all hosts stopped, and it did not come back with the rest")),
        pl.lit("its GPU metrics stopped"),
    )
    return lost.select("host", since="start", cause=cause)


def lost_in_general(history: History) -> pl.DataFrame:
    """The open absences of hosts that are not called silent, where those are most of the fleet or a whole cluster."""
    lost = history.absences.filter(_END.is_null())
    if lost.is_empty() or 2 * lost.height <= len(serving := history.serving["host"]):
        lost = lost.clear()
    else:
        lost = _without_witnessed(lost.filter(_HOST.is_in(serving.implode())), history.absences, history)
    if history.unheard.height:
        lost = pl.concat([lost, _unheard(history).filter(detail=ANSWERS)])
    return lost.join(silent_hosts(history), on="host", how="anti") if lost.height else lost


def gone_with_all_peers(history: History) -> pl.DataFrame:
    """The `host`, `since` and `cause` of the unheard hosts that node-exporter or Kubernetes shows to have gone."""
    if (lost := _unheard(history)).is_empty():
        return lost
    not_ready = history.unschedulable.filter(_END.is_null(), cause=NOT_READY)["host"].implode()
    is_not_ready = _HOST.is_in(not_ready) & ~_STAYED_UP
    cause = pl.when(is_not_ready).then(pl.lit(NOT_READY)).when(detail=GONE).then(pl.lit(_BOTH_STOPPED))
    return lost.select("host", since="start", cause=cause).drop_nulls()


def unheard_without_a_sign(history: History) -> pl.DataFrame:
    """The `host`, `source` and `until` of those that no node-exporter shows to be running."""
    return _unheard(history).filter(~_STAYED_UP).select("host", source="server", until="start")


def _unheard(history: History) -> pl.DataFrame:
    if (lost := history.unheard).is_empty():
        return lost
    # Polls may have stopped, while ingests went on.
    seen = history.last_monitored.select("host", "until")
    lost = lost.join(seen, on="host").filter(pl.col("until") <= pl.col("known") + HOUR).drop("until")
    return _without_witnessed(lost, pl.concat([history.absences, history.unheard]), history)


def unexplained_returns(history: History, since: datetime) -> pl.DataFrame:
    """The absences that have ended since a time, but for those that give no reason to doubt their host."""
    lately = history.absences.filter((since < _END).fill_null(True))
    straggled = pl.col("detail").eq_missing(TOGETHER) & (_END - pl.col("known") <= _STRAGGLES)
    is_doubtful = _END.is_not_null() & ~_STAYED_UP & ~straggled & pl.col("planned").is_null()
    if lately.is_empty() or not lately.select(is_doubtful.any()).item():
        return lately.clear()
    return without_rolling(_their_own(lately, history).filter(is_doubtful), history.reboots)


def _their_own(absences: pl.DataFrame, history: History) -> pl.DataFrame:
    """Without those that were a server's, or a whole fleet's."""
    if absences.is_empty():
        return absences
    own = pl.concat(_without_general(rows, history) for rows in absences.partition_by("server"))
    return _without_witnessed(own, absences, history)


def _without_general(absences: pl.DataFrame, history: History) -> pl.DataFrame:
    """One server's, without the times at which it lost nearly every host, and nothing shows them to have gone."""
    counted = absences.sort("start").with_columns(group=0).with_columns(burst=count_within(_AT_ONCE)).drop("group")
    server, general = absences["server"][0], []
    while counted.height:
        last, burst = counted.select("start", "burst").row(counted["burst"].arg_max() or 0)
        # The hosts that were lost a while before cannot go on, and so count too.
        quiet = absences.filter(_START.is_between(last - 2 * HOUR, last), (last - _AT_ONCE <= _END).fill_null(True))
        peers = _hosts_seen(history, server, last)
        if burst < (1 - _NEARLY_ALL) * peers:
            break
        is_near = (_START - last).abs() <= _AT_ONCE
        if quiet["host"].n_unique() >= _NEARLY_ALL * peers:
            usual_end = _END.fill_null(history.as_of).median()
            with_the_rest = _END.fill_null(history.as_of) <= usual_end + _STRAGGLES
            general.append(counted.filter(is_near).filter(with_the_rest, ~_HOST_WAS_GONE))
        counted = counted.filter(~is_near)
    return absences.join(pl.concat(general), on=["host", "start"], how="anti") if general else absences


def _hosts_seen(history: History, server: str, at: datetime) -> int:
    """In the last hour that had been read by a time. Polls may come before any ingest has."""
    hour = min(at, history.read_until.get(server, at))
    is_seen = (pl.col("until") > hour - HOUR) & (pl.col("since") < hour) & (pl.col("source") == server)
    return history.observed.select(_HOST.filter(is_seen).n_unique()).item() or history.serving.height


def _without_witnessed(own: pl.DataFrame, absences: pl.DataFrame, history: History) -> pl.DataFrame:
    """Without those during which another server went on seeing the host. A past reboot needs no second witness."""
    readable = {name: until for name, until in history.read_until.items() if name not in history.unreadable}
    if own.is_empty() or all(set(readable) <= {server} for server in own["server"].unique()):
        return own
    own = own.with_row_index()
    read_until = pl.col("source").replace_strict(readable, return_dtype=own.schema["start"])
    seen = history.observed.filter(
        pl.col("until") > own.select(_START.min() - UNOBSERVED_AFTER - HOUR).item(),
        pl.col("source").is_in(list(readable)),
    )
    watchers = (
        own.filter(pl.col("rebooted").is_null() | _END.is_null())
        .join(seen, on="host")
        .filter(
            pl.col("source") != pl.col("server"),
            read_until > _START - UNOBSERVED_AFTER,
            pl.col("since") < _END.fill_null(history.as_of),
            pl.col("until") > pl.min_horizontal(_START, read_until) - HOUR,
        )
    )
    theirs = absences.select("host", source="server", lost="start", found="end")
    overlaps = (pl.col("lost") < _END).fill_null(True) & (pl.col("found") > _START).fill_null(True)
    agreed = watchers.join(theirs, on=["host", "source"]).filter(overlaps)
    witnessed = watchers.join(agreed, on=["index", "source"], how="anti")
    return own.join(witnessed, on="index", how="anti").drop("index")
