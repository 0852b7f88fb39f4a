"""Service intervals from sightings, joined with those of the hosts table."""

from collections.abc import Set
from datetime import timedelta

import msgspec
import polars as pl

from hearank.core import HOUR, LATEST
from hearank.domain.monitoring import LINEUP, merge_runs
from hearank.domain.records import METADATA_PREFIX, TIME, as_service_intervals, metadata_columns
from hearank.history.runs import bridge, latest_before

# A table often gives only the day of a repair, so a interval that it starts this near a new GPU is the same change.
_SAME_CHANGE = timedelta(days=2)
_TURNOVER, _LEAST_TURNOVER = 0.1, 3  # a share of a cluster's hosts, and a number of them
_FROM, _UNTIL = pl.col("in_service_from"), pl.col("in_service_until")
# Of a sighting. Places are counted where they are numbered, since the hour of a swap shows the old GPU and the new.
_PLACES = pl.col("gpus").str.extract_all(r"[^ =]+=").list.n_unique()
GPU_COUNT = pl.when(_PLACES > 0).then(_PLACES).otherwise(pl.col("gpus").str.count_matches("=", literal=True))


def gpu_members(sightings: pl.DataFrame) -> pl.DataFrame:
    """Each `gpu` and `index` of each set of `gpus`, with its `first` sighting, for the few hosts that had several."""
    varied = pl.col("host").is_duplicated()
    sets = bridge(sightings, ["host", "gpus"]).filter(varied).group_by("host", "gpus").agg(pl.min("first"))
    members = (
        sets.filter(varied).with_columns(member=pl.col("gpus").str.split(" ")).explode("member", empty_as_null=False)
    )
    return members.with_columns(pl.col("member").str.splitn("=", 2).struct.rename_fields(["index", "gpu"])).unnest(
        "member"
    )


def derive_service_intervals(
    listed: pl.DataFrame,
    sightings: pl.DataFrame,
    swaps: pl.DataFrame,
    retire_after: timedelta,
    given_up: Set[str] = frozenset(),
    presence: pl.DataFrame | None = None,
    dead: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """The table says when its hosts are in service, and its metadata wins. Sightings tell the rest.

    A interval ends when all of its host's cards are swapped. One card of several takes only its own record with it.
    `presence` says whether a `host` `stays` from `since` until `until`, however long it is silent. A row that `decides`
    prevails, and then a no. `dead` are the `ABSENCES` that no one planned, and of which Kubernetes says nothing.
    """
    boards = swaps.filter("whole").select("host", "time").unique()
    if sightings.is_empty():
        return _split(listed, boards, listed) if boards.height else listed
    seen, runs = bridge(sightings, [*LINEUP, "source"], retire_after), []
    heard = sightings.group_by("source", "first").agg(pl.max("last"))
    for own in seen.partition_by("source"):
        witnesses = heard.join(_witnesses(own, seen, given_up), on="source", how="semi")
        unlisted = _with_due(own.join(listed, on="host", how="anti"), presence, retire_after)
        runs.append(_with_retirement(unlisted, witnesses))
    periods = _awaiting_the_dead(_periods(pl.concat(runs), seen), dead, retire_after)
    service_intervals = pl.concat([listed, periods.drop("cluster")], how="diagonal")
    return as_service_intervals(_describe(_split(service_intervals, boards, listed), seen))


def _witnesses(own: pl.DataFrame, sightings: pl.DataFrame, given_up: Set[str]) -> pl.DataFrame:
    """Rows with each `source` that shows whether anyone was listening for one source's hosts.

    They are itself, and a replica or a successor, which sees much the same hosts. Another cluster's
    server says nothing of them, so hosts whose server cannot be read stay in service.
    """
    if own.height == sightings.height or own.item(0, "source") in given_up:
        return sightings
    hosts = own["host"].unique()
    shared = pl.col("host").is_in(hosts.implode()).sum()
    alike = (
        sightings.select("source", "host")
        .unique()
        .group_by("source")
        .agg(alike=2 * shared >= pl.len().clip(upper_bound=hosts.len()))
    )
    return alike.filter("alike")


def _with_due(runs: pl.DataFrame, presence: pl.DataFrame | None, retire_after: timedelta) -> pl.DataFrame:
    runs = runs.with_columns(due=pl.col("last") + retire_after)
    if presence is None or presence.is_empty():
        return runs
    runs = runs.with_row_index()
    held = runs.join(presence, on="host").filter(pl.col("due").is_between("since", "until"))
    held = held.filter(pl.col("decides") == pl.col("decides").any().over("index"))
    held = held.filter(pl.col("stays").all().over("index"))
    return runs.update(held.group_by("index").agg(due=pl.max("until") + retire_after), on="index")


def _with_retirement(runs: pl.DataFrame, witnesses: pl.DataFrame) -> pl.DataFrame:
    """When each run's host would leave service: once that is `due`, at a time when others were heard."""
    heard = merge_runs(witnesses, []).select(heard_from="first", heard_until="last")
    due = runs.get_column("due")
    then_heard = heard[heard.get_column("heard_until").search_sorted(due).clip(upper_bound=heard.height - 1)]
    # After a hole in the whole record, hosts have an hour's grace to be seen again.
    noticed = pl.max_horizontal("due", pl.col("heard_from") + HOUR)
    return runs.select("host", "cluster", "first", "last", *then_heard, due=due).with_columns(
        retired=pl.when(noticed <= pl.col("heard_until")).then(noticed).otherwise(LATEST)
    )


def _periods(runs: pl.DataFrame, sightings: pl.DataFrame) -> pl.DataFrame:
    """From a host's first sighting until it retires."""
    runs = runs.sort("host", "first")
    returns = (pl.col("first") > latest_before(pl.col("retired"))).fill_null(True)
    periods = runs.group_by(period=returns.cum_sum()).agg(
        pl.first("host", "cluster", "first"), pl.col("retired").get(pl.col("last").arg_max())
    )
    began = sightings.group_by("cluster").agg(began=pl.min("first"))
    return periods.join(began, on="cluster").select(
        "host",
        "cluster",
        in_service_from=pl.when(pl.col("first") > pl.col("began") + HOUR).then("first"),
        in_service_until=pl.when(pl.col("retired") < LATEST).then("retired"),
    )


def _awaiting_the_dead(periods: pl.DataFrame, dead: pl.DataFrame | None, retire_after: timedelta) -> pl.DataFrame:
    """A host that just died is still its scheduler's, and must be avoided. So it stays until it is back, or until its
    cluster turns out to be one whose names come and go."""
    if dead is None or dead.is_empty() or not periods["in_service_until"].count():
        return periods
    lasted = (pl.col("known") <= _UNTIL) & (pl.col("end") > _UNTIL - HOUR).fill_null(True)
    periods = periods.sort("host", _FROM).with_row_index().with_columns(back=_FROM.shift(-1).over("host"))
    died = periods.join(dead, on="host").filter(lasted)["index"]
    periods = periods.with_columns(died=pl.col("index").is_in(died.implode()), new=pl.col("host").is_first_distinct())
    clusters = (own.with_columns(turned=_turned_over(own, retire_after)) for own in periods.partition_by("cluster"))
    until = pl.when("died").then(pl.min_horizontal("back", pl.col("turned").clip(_UNTIL))).otherwise(_UNTIL)
    return pl.concat(clusters).select("host", "cluster", _FROM, in_service_until=until)


def _turned_over(periods: pl.DataFrame, retire_after: timedelta) -> pl.Series:
    """For each of a cluster's periods: when, since about its host's death, many had died and as many names were new."""
    began, ended = periods["in_service_from"], periods["in_service_until"]
    size = began.null_count() + _count_by(began, ended) - _count_by(ended, ended)
    many = (size.cast(pl.Int64) * _TURNOVER).ceil().cast(pl.Int64).clip(_LEAST_TURNOVER)

    def reached(times: pl.Series, since: pl.Series) -> pl.Series:
        nth = _count_by(times, since) + many - 1
        return times.drop_nulls().sort().append(pl.Series([None], dtype=TIME)).gather(nth.clip(0, times.count()))

    # A death shows in `ended` only `retire_after` later.
    deaths = reached(ended.filter(periods["died"]), ended - retire_after)
    births = reached(began.filter(periods["new"]), ended - 2 * retire_after)
    return pl.select(pl.when(deaths >= births).then(deaths).when(deaths < births).then(births)).to_series()


def _count_by(times: pl.Series, moments: pl.Series) -> pl.Series:
    return times.drop_nulls().sort().search_sorted(moments, "right").cast(pl.Int64)


def _split(service_intervals: pl.DataFrame, swaps: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    time = pl.col("time")
    told = swaps.join(listed, on="host").filter((time - _FROM).abs() <= _SAME_CHANGE)
    service_intervals = service_intervals.with_row_index("interval")
    later = (
        service_intervals.join(swaps.join(told, on=["host", "time"], how="anti"), on="host")
        .filter((time > _FROM).fill_null(True), (time < _UNTIL).fill_null(True))
        .with_columns(in_service_from=time)
        .drop("time")
    )
    ends = pl.when(pl.col("interval") == pl.col("interval").shift(-1)).then(_FROM.shift(-1)).otherwise(_UNTIL)
    return (
        pl.concat([service_intervals, later])
        .sort("interval", "in_service_from")
        .with_columns(in_service_until=ends)
        .drop("interval")
    )


def labelled_fields(labels: pl.Series) -> pl.DataFrame:
    """Each distinct one of sightings' `labels`, with a column for each metadata field."""
    texts = labels.unique()
    fields = [{METADATA_PREFIX + name: value for name, value in msgspec.json.decode(text).items()} for text in texts]
    names = sorted(set().union(*fields))
    return pl.DataFrame([texts, *(pl.Series(name, [row.get(name) for row in fields], pl.String) for name in names)])


def _describe(service_intervals: pl.DataFrame, sightings: pl.DataFrame) -> pl.DataFrame:
    """Fill in each interval's count of GPUs and its metadata, from the sightings that it overlaps."""
    lineups = sightings.group_by(LINEUP).agg(pl.min("first"), pl.max("last"))
    seen = lineups.with_columns(gpus=GPU_COUNT.cast(pl.Int64)).join(labelled_fields(lineups["labels"]), on="labels")
    if (seen.get_column("cluster") != "").any():
        seen = seen.with_columns(pl.col("cluster").replace("", None).alias(f"{METADATA_PREFIX}cluster"))

    service_intervals = service_intervals.with_row_index("interval")
    described = (
        service_intervals.select("interval", "host", _FROM, _UNTIL)
        .join(seen, on="host")
        .filter((pl.col("last") >= _FROM).fill_null(True), (pl.col("first") < _UNTIL).fill_null(True))
        .sort("last", "labels", "cluster")
        .group_by("interval")
        .agg(pl.max("gpus"), pl.col(metadata_columns(seen)).last(ignore_nulls=True))
    )
    shared = [name for name in described.columns if name in service_intervals.columns and name != "interval"]
    joined = service_intervals.join(
        described.rename({name: f"seen.{name}" for name in shared}), on="interval", how="left"
    )
    return joined.with_columns(pl.coalesce(name, f"seen.{name}") for name in shared)
