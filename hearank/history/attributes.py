"""Which driver, firmware or kernel each host had when, from the hosts table and from monitoring's labels.

A service interval holds its newest values. `ATTRIBUTES` has the earlier ones, of the fields that had any.
"""

from datetime import datetime

import polars as pl

from hearank.core import DAY, EARLIEST, HOUR, LATEST
from hearank.domain.attributes import ATTRIBUTES, attribute_columns, hardware_columns
from hearank.domain.records import as_service_intervals, conform, metadata_columns, moment
from hearank.history.runs import before, bridge
from hearank.history.service_intervals import labelled_fields

_FROM, _UNTIL = pl.col("in_service_from"), pl.col("in_service_until")
_SINCE, _VALUE = pl.col("since"), pl.col("value")
_OF_A_FIELD = "host", "field"
_IS_FIRST = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in _OF_A_FIELD)


def _is_change(listed: pl.DataFrame) -> pl.Expr:
    """Whether a row differs from the one before it only in attributes, once they are sorted by host and start."""
    return pl.all_horizontal(
        pl.any_horizontal(False, *(pl.col(one).ne_missing(before(pl.col(one))) for one in attribute_columns(listed))),
        *((pl.col(name) == before(pl.col(name))).fill_null(True) for name in hardware_columns(listed)),
        # An end may be given as the last day of the old value.
        (_FROM - before(_UNTIL.fill_null(_FROM.shift(-1)))).abs() <= DAY,
    ).fill_null(False)


def later_rows(listed: pl.DataFrame) -> pl.DataFrame:
    """The `host` and `in_service_from` of each row after a host's first, and whether it `is_change`, or else a swap."""
    rows = listed.sort("host", _FROM).select("host", _FROM, is_change=_is_change(listed))
    return rows.filter(~pl.col("host").is_first_distinct())


def without_changes(listed: pl.DataFrame, sightings: pl.DataFrame) -> pl.DataFrame:
    """The hosts table's intervals, with each row that only changes an attribute joined to the one before it."""
    if not (attributes := attribute_columns(listed)):
        return listed
    hardware = hardware_columns(listed)
    joined = (
        listed.sort("host", _FROM)
        .group_by(interval=(~_is_change(listed)).cum_sum(), maintain_order=True)
        .agg(_FROM.first(), pl.exclude("in_service_from").last())
    )
    # A table of nothing but a rollout does not say when a host that monitoring knew already was installed.
    is_bare = pl.col("host").is_first_distinct() & pl.all_horizontal(pl.col(hardware).is_null())
    if joined.select((is_bare & _FROM.is_not_null()).any()).item() and sightings.height:
        joined = joined.join(sightings.group_by("host").agg(pl.min("first")), "host", "left", maintain_order="left")
        was_there = is_bare & pl.any_horizontal(pl.col(attributes).is_not_null()) & (pl.col("first") + DAY < _FROM)
        joined = joined.with_columns(in_service_from=pl.when(was_there).then("first").otherwise(_FROM))
    return as_service_intervals(joined)


def derive_attributes(
    listed: pl.DataFrame, intervals: pl.DataFrame, overwritten: pl.DataFrame, sightings: pl.DataFrame
) -> pl.DataFrame:
    """`listed` are the table's rows, and `overwritten` the values that later imports of a row replaced.

    A table may be out of date, so a label has the last word from when it is first seen.
    """
    tabled, seen = _tabled(listed, intervals, overwritten), _seen(sightings)
    watched = seen.group_by(_OF_A_FIELD).agg(watched=_SINCE.min())
    tabled = tabled.join(watched, _OF_A_FIELD, "left").filter((pl.col("watched") > _SINCE).fill_null(True))
    told = pl.concat([tabled.drop("watched"), seen])
    unknown = told.unique(_OF_A_FIELD).with_columns(since=moment(EARLIEST), value=None, known=moment(EARLIEST))
    rows = pl.concat([unknown.cast(ATTRIBUTES), told]).unique([*_OF_A_FIELD, "since"], keep="last")
    return rows.sort(*_OF_A_FIELD, "since").filter(_IS_FIRST | _VALUE.ne_missing(_VALUE.shift()))


def _tabled(listed: pl.DataFrame, intervals: pl.DataFrame, overwritten: pl.DataFrame) -> pl.DataFrame:
    if not (fields := attribute_columns(listed)):
        return ATTRIBUTES.to_frame()
    # What a host came with holds for whatever is on record from before its start, too.
    began = intervals.group_by("host").agg(began=_FROM.fill_null(moment(EARLIEST)).min())
    rows = listed.unpivot(fields, index=["host", "in_service_from"], variable_name="field").drop_nulls("value")
    keys = [*_OF_A_FIELD, "in_service_from"]
    rows = pl.concat([overwritten.join(rows, keys, "semi", nulls_equal=True), rows], how="diagonal")
    rows = rows.sort(*keys, pl.col("until").fill_null(moment(LATEST))).join(began, "host", maintain_order="left")
    replaced = pl.when(~_IS_FIRST, _FROM.eq_missing(_FROM.shift())).then(pl.col("until").shift())
    since = pl.coalesce(replaced, pl.when(pl.col("began") < _FROM).then(_FROM), moment(EARLIEST))
    return conform(rows.with_columns(since=since, known=since), ATTRIBUTES)


def _seen(sightings: pl.DataFrame) -> pl.DataFrame:
    runs = bridge(sightings, ["host", "labels"], HOUR)
    labels = labelled_fields(runs["labels"])
    if not (fields := attribute_columns(labels)):
        return ATTRIBUTES.to_frame()
    values = labels.unpivot(fields, index="labels", variable_name="field").drop_nulls("value")
    rows = runs.select("host", "labels", known="first").join(values, "labels").sort(*_OF_A_FIELD, "known", "value")
    rows = rows.filter(_IS_FIRST | (_VALUE.shift() != _VALUE))
    # An hour is named by its end.
    return conform(
        rows.with_columns(since=pl.when(_IS_FIRST).then(pl.col("known") - HOUR).otherwise("known")), ATTRIBUTES
    )


def as_known_at(
    intervals: pl.DataFrame, attributes: pl.DataFrame, as_of: datetime
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The intervals with their newest values by then, and the attributes that had changed."""
    attributes = attributes.filter(pl.col("known") <= as_of)
    last = _UNTIL.fill_null(moment(LATEST)) - pl.duration(microseconds=1)
    changed = attributes.filter(~_IS_FIRST | ~_IS_FIRST.shift(-1, fill_value=True))
    return with_values(intervals, attributes, last), changed


def with_values(rows: pl.DataFrame, attributes: pl.DataFrame, at: pl.Expr) -> pl.DataFrame:
    """Give each row the attributes that its `host` had at a time."""
    if attributes.is_empty():
        return rows
    asked = rows.select("host", since=at).with_row_index("row").sort("since")
    for (field,), told in attributes.sort("field", "since").partition_by("field", as_dict=True).items():
        found = asked.join_asof(told, on="since", by="host", check_sortedness=False).sort("row")
        own = pl.col(field) if field in rows else None
        rows = rows.with_columns(pl.when(found["field"].is_not_null()).then(found["value"]).otherwise(own).alias(field))
    return rows.select(pl.exclude(metadata_columns(rows)), *metadata_columns(rows))


def cut_at_changes(intervals: pl.DataFrame, attributes: pl.DataFrame) -> pl.DataFrame:
    """A row for each stretch of an interval, from `start` to `end`, with the values that it had throughout."""
    whole = intervals.with_columns(start=_FROM, end=_UNTIL)
    if attributes.is_empty():
        return whole
    whole = whole.with_row_index("_row")
    cuts = attributes.filter(_SINCE > EARLIEST).select("host", "since").unique()
    later = whole.join(cuts, "host").filter((_SINCE > _FROM).fill_null(True), (_SINCE < _UNTIL).fill_null(True))
    spans = pl.concat([whole, later.with_columns(start=_SINCE).drop("since")]).sort("_row", "start")
    goes_on = pl.col("_row") == pl.col("_row").shift(-1)
    spans = spans.with_columns(end=pl.when(goes_on).then(pl.col("start").shift(-1)).otherwise("end")).drop("_row")
    return with_values(spans, attributes, pl.col("start").fill_null(moment(EARLIEST)))


def as_groups(intervals: pl.DataFrame, attributes: pl.DataFrame) -> pl.DataFrame:
    """Intervals that tell which hosts had a value in common at any time, and nothing of hardware."""
    spans = cut_at_changes(intervals, attributes)
    return spans.with_columns(in_service_from="start", in_service_until="end").drop("start", "end")
