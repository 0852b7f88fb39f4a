"""A service interval is known by its host and start. A new start ends the interval before it.

An `in_service_until` of `LATEST` says that the host is still in service, and a null one says nothing.
"""

import polars as pl

from hearank.core import EARLIEST, HOUR, LATEST
from hearank.domain.attributes import OVERWRITTEN, attribute_columns, hardware_columns
from hearank.domain.evidence.kind import ARRIVED, FIRST_IMPORT, IS_NEW, Key, Kind, Terms
from hearank.domain.records import SERVICE_INTERVALS, conform, metadata_columns, moment
from hearank.domain.spelling import host_keys

_FROM, _UNTIL = pl.col("in_service_from"), pl.col("in_service_until")
_HOST, _START = pl.col("_host"), pl.col("_start")
_INTERVAL = "_host", "_start"
_FORMER = pl.List(pl.Struct({name: OVERWRITTEN[name] for name in ("field", "value", "until")}))
_CORRECTED_WITHIN = 12 * HOUR  # an attribute that another import replaces so soon was a mistake


def _keyed(rows: pl.DataFrame, terms: Terms) -> pl.DataFrame:
    rows = _with_one_spelling(rows)
    if "former" not in rows:
        rows = rows.with_columns(former=pl.lit(None, _FORMER))
    if ARRIVED in rows:
        rows = rows.with_columns(_FROM.fill_null(pl.when(IS_NEW.all().over(_HOST)).then(ARRIVED)))
    rows = rows.with_columns(
        _start=_FROM.fill_null(EARLIEST),
        ended_in=pl.col("ended_in").fill_null(pl.when(_UNTIL.is_not_null()).then("import")),
    )
    earlier = rows.filter(~IS_NEW)
    new = _aim_undated(rows.filter(IS_NEW), earlier)
    if new.select(_INTERVAL).is_duplicated().any():
        new = new.group_by(_INTERVAL, maintain_order=True).agg(pl.all().last(ignore_nulls=True))
    rows = pl.concat([earlier, _with_former_values(new, earlier, terms)], how="diagonal")
    # The whole truth denies a host's other intervals only from its own first one on.
    rows = rows.join(new.group_by(_HOST).agg(_first_given=_START.min()), on="_host", how="left")
    return rows.join(_moved_starts(rows, terms), on="row", how="left").with_columns(
        pl.when(IS_NEW).then(pl.col("_redates", "_may_redate")).otherwise(_START).name.keep()
    )


def _with_one_spelling(rows: pl.DataFrame) -> pl.DataFrame:
    """A host is shown as it was first spelt, and known by its `full_name`, which tells it from others of its stem."""
    name, full_name = pl.col("host"), pl.col("full_name")
    known = rows.drop_nulls("full_name").unique("host").select("host", known_as=full_name)
    rows = rows.join(known, on="host", how="left", maintain_order="left")
    rows = rows.with_columns(full_name=pl.coalesce(full_name, "known_as", name)).drop("known_as")
    rows = rows.with_columns(_host=host_keys(rows["full_name"]))
    spellings = (
        rows.select(_HOST, IS_NEW, name, full_name)
        .sort(IS_NEW, name.str.len_chars(), name, descending=[False, False, True])
        .group_by(_HOST)
        .agg(name.first(), full_name.get(full_name.str.len_chars().arg_max()))
    )
    return rows.update(spellings, on="_host", maintain_order="left")


def _aim_undated(new: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Where a table gives a host no date, its row means the latest interval that began before the row's end."""
    meant = (
        new.join(new.drop_nulls("in_service_from"), on="_host", how="anti")
        .select("row", _HOST, _UNTIL)
        .join(earlier.select(_INTERVAL), on="_host")
        .filter((_START < _UNTIL).fill_null(True))
        .group_by("row")
        .agg(_START.max())
    )
    return new.update(meant, on="row", maintain_order="left")


def _with_former_values(new: pl.DataFrame, earlier: pl.DataFrame, terms: Terms) -> pl.DataFrame:
    """An inventory that is imported each night shows a new driver with no date. It changed about then."""
    if not (fields := attribute_columns(new)) or terms.on_conflict == "correct":
        return new
    last_changed = pl.col("former").list.last().struct.field("until").fill_null(pl.col("known"))
    stood = earlier.filter(last_changed < terms.at - _CORRECTED_WITHIN)
    old, given = (rows.unpivot(fields, index=_INTERVAL, variable_name="field") for rows in (stood, new))
    lost = (
        old.join(given, on=[*_INTERVAL, "field"])
        .filter(pl.col("value") != pl.col("value_right"))
        .with_columns(until=moment(terms.at))
        .sort("field")
        .group_by(_INTERVAL)
        .agg(lost=pl.struct("field", "value", "until"))
        .join(stood.select(*_INTERVAL, "former"), on=_INTERVAL)
        .select(*_INTERVAL, former=pl.col("former").fill_null([]).list.concat("lost"))
    )
    return new.update(lost, on=_INTERVAL, maintain_order="left")


def overwritten(resolved: pl.DataFrame) -> pl.DataFrame:
    if "former" not in resolved:
        return OVERWRITTEN.to_frame()
    rows = resolved.drop_nulls("former").select("host", _FROM, "former").explode("former", empty_as_null=False)
    return conform(rows.unnest("former"), OVERWRITTEN)


def _moved_starts(rows: pl.DataFrame, terms: Terms) -> pl.DataFrame:
    """For each `row` with a new start, the start that it `_redates`, or `_may_redate` if it might be a swap too."""
    values = ["gpus", *metadata_columns(rows)]
    earlier, new = rows.filter(~IS_NEW), rows.filter(IS_NEW)
    line = pl.concat([new, earlier.join(new, on=_INTERVAL, how="anti")]).sort(_INTERVAL)
    attributes = attribute_columns(rows)
    # A rollout that is given an earlier date leaves its old row changing nothing, which would then be a swap.
    repeats_next = pl.any_horizontal(
        False, *((one == one.shift(-1)) & one.ne_missing(one.shift()) for one in map(pl.col, attributes))
    )

    def of_rival(value: pl.Expr) -> pl.Expr:
        """The interval next to it that it overlaps, and that the table does not list."""
        end = pl.coalesce(pl.min_horizontal(_UNTIL, "left"), LATEST)
        follows = (_HOST.shift() == _HOST) & ~IS_NEW.shift() & (end.shift() > _START)
        precedes = (_HOST.shift(-1) == _HOST) & ~IS_NEW.shift(-1) & (end > _START.shift(-1))
        is_next = precedes & (repeats_next.fill_null(False) | ~follows.fill_null(False))
        return pl.when(is_next).then(value.shift(-1)).when(follows).then(value.shift())

    rival = of_rival(_START)
    says = [pl.col(name).is_not_null() for name in values]
    same = [pl.col(name).is_null() | pl.col(name).eq_missing(of_rival(pl.col(name))) for name in values]
    # What began after the rival was first imported is news, and no mistake of that table's.
    is_backdated = of_rival(pl.col("known")) >= _START
    serving = earlier.filter(_UNTIL.fill_null(LATEST) == LATEST, pl.col("left").is_null())["_host"].unique()
    is_inventory = new.height > 1 and 2 * serving.is_in(new["_host"].implode()).sum() > serving.len()
    is_unclear = (pl.any_horizontal(says) & pl.all_horizontal(same)) | bool(is_inventory)
    if attributes:
        # A rollout's dates are no corrected starts. An inventory that gains a column of drivers is no rollout.
        hardware = hardware_columns(rows)
        is_bare = pl.all_horizontal(pl.col(hardware).is_null())
        differs = {name: pl.col(name) != of_rival(pl.col(name)) for name in [*attributes, *hardware]}
        is_rollout = pl.any_horizontal(
            differs[name].fill_null(is_bare & pl.col(name).is_not_null()) for name in attributes
        ) & ~pl.any_horizontal(differs[name].fill_null(False) for name in hardware)
        is_unclear &= ~is_rollout
    is_unclear |= bool(terms.whole or terms.on_conflict)
    return line.select(
        "row",
        _redates=pl.when(_HOST.shift().ne_missing(_HOST), _FROM.is_not_null()).then(rival),
        _may_redate=pl.when(is_backdated, is_unclear, _FROM.is_not_null()).then(rival),
    ).join(new.join(earlier, on=_INTERVAL, how="anti"), on="row", how="semi")


def _shown(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(_UNTIL.replace(LATEST, None), _host=host_keys(rows["full_name"]).rank("dense"))
    # An interval inherits from the earlier ones alone, since a later one was not known in its day.
    values = (_carried_on(pl.col(name)) for name in ["gpus", *metadata_columns(rows)])
    rows = _end_at_next(rows.sort(_HOST, _FROM).with_columns(values))
    left = pl.when(pl.col("left").null_count().over(_HOST) == 0).then(pl.max("left").over(_HOST))
    return (
        rows.with_columns(left=left)
        .filter((pl.col("left") > _FROM).fill_null(True))
        .with_columns(in_service_until=pl.min_horizontal(_UNTIL, "left"))
    )


def _end_at_next(rows: pl.DataFrame) -> pl.DataFrame:
    """New hardware ends the period of the old, and takes over a later end that was stated for the host."""
    stated_in = pl.col("ended_in")
    end, end_stated_in = _carried_on(_UNTIL), _carried_on(pl.when(_UNTIL.is_not_null()).then(stated_in))
    inherited = pl.when(end > _FROM, end_stated_in > stated_in.fill_null(0)).then(end)
    # One table's periods may overlap, as those of a host's cards do: one that has an end, or that outlasts the latest.
    latest_ended_in = pl.when(_UNTIL.is_not_null()).then(stated_in).last().over(_HOST)
    may_overlap = _UNTIL.is_not_null() | (latest_ended_in == stated_in).fill_null(False)
    is_cut = (_HOST.shift(-1) == _HOST) & ~((FIRST_IMPORT.shift(-1) == FIRST_IMPORT) & may_overlap)
    return rows.with_columns(
        in_service_until=pl.min_horizontal(_UNTIL.fill_null(inherited), pl.when(is_cut).then(_FROM.shift(-1)))
    )


def _carried_on(value: pl.Expr) -> pl.Expr:
    """Forward fill within each host, in rows sorted by host. It is far quicker than a window over each."""
    filled_from = pl.when(value.is_not_null()).then(_HOST).forward_fill()
    return pl.when(filled_from == _HOST).then(value.forward_fill()).alias(value.meta.output_name())


SERVICE_INTERVAL = Kind(
    "spells",
    "host row",
    SERVICE_INTERVALS,
    ("host", "in_service_from"),
    [Key(*_INTERVAL), Key("_host", "_redates"), Key("_host", "_may_redate", doubt="start")],
    _keyed,
    _shown,
    # The import that last stated an end, or none; and the attributes that later imports replaced.
    notes={"full_name": pl.String(), "ended_in": pl.Int64(), "former": _FORMER},
    inherits=True,
    time="in_service_from",
    alike=("_host",),
    end="in_service_until",
    outlasts=(pl.col("_first_given") > _START).fill_null(True),
)
