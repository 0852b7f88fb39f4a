"""What an import did, or would do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import polars as pl

from hearank.core.tables import Tabular
from hearank.domain.attempts import IS_KILLED
from hearank.domain.evidence import ATTEMPT, EVENT, PLACE, SERVICE_INTERVAL, Kind
from hearank.domain.records import METADATA_PREFIX, metadata_columns


@dataclass(frozen=True)
class Receipt(Tabular):
    import_id: int | None = None  # None if there was nothing to keep, and in a dry run that repeats no import
    repeated: bool = False  # the very same rows had been imported before, and nothing changed
    dry_run: bool = False
    added: int = 0  # records of all kinds
    changed: int = 0
    removed: int = 0
    # Of each kind, the distinct rows given, and how many of them are new or changed.
    events: int = 0
    new_events: int = 0
    spells: int = 0  # service intervals, by the name that the released JSON gives them
    new_spells: int = 0
    cards: int = 0
    new_cards: int = 0
    attempts: int = 0
    new_attempts: int = 0
    scores: int = 0
    new_scores: int = 0
    hosts: int = 0  # of a topology
    replaced_events: int = 0  # earlier events that no longer stand
    changed_spells: int = 0  # earlier intervals that were corrected or ended
    removed_hosts: int = 0  # hosts that were in service, and now have an end
    killed: int = 0  # attempts that a node's failure ended
    domains: dict[str, int] = field(default_factory=dict)  # how many each level has, narrowest first
    rows: pl.DataFrame = field(default_factory=pl.DataFrame, repr=False, compare=False)  # of a dry run
    differences: Sequence["Difference"] = field(default=(), repr=False, compare=False)

    @property
    def corrected_events(self) -> int:
        """Those of the `replaced_events` whose place another has taken."""
        return self.replaced_events - sum(each.count("removed") for each in self.differences if each.kind is EVENT)

    def document(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


@dataclass(frozen=True, eq=False)
class Difference:
    """The standing records of one kind, before and after the import of this `number`."""

    kind: Kind
    before: pl.DataFrame
    after: pl.DataFrame
    number: int

    @cached_property
    def columns(self) -> list[str]:
        return [*self.kind.schema, *sorted({*metadata_columns(self.before), *metadata_columns(self.after)})]

    @cached_property
    def paired(self) -> pl.DataFrame:
        """Each record that the import gives or bears on, with its `change`. Those that stood have `NAME_was` too."""
        before, after = (
            pl.concat([rows, other.clear()], how="diagonal").lazy()
            for rows, other in [(self.before, self.after), (self.after, self.before)]
        )
        change = (
            pl.when(pl.col("row_was").is_null())
            .then(pl.lit("added"))
            .when(pl.col("row").is_null())
            .then(pl.lit("removed"))
            .when(pl.any_horizontal(map(differs, self.columns)))
            .then(pl.lit("changed"))
            .otherwise(pl.lit("unchanged"))
        )
        return (
            after.join(before, on="row", how="full", suffix="_was", maintain_order="left_right")
            .with_columns(change=change)
            .filter((pl.col("change") != "unchanged") | (pl.col("import") == self.number))
            .collect()
        )

    def count(self, *changes: str, where: pl.Expr | bool = True) -> int:
        return int(self.paired.select((pl.col("change").is_in(changes) & where).sum()).item())

    def rows(self, file: pl.DataFrame | None) -> pl.DataFrame:
        """For people: each record with its `change`, and what a changed one `was`. They are in a `file`'s order."""
        change = pl.col("change")
        cells = (pl.when(change == "removed").then(f"{name}_was").otherwise(name).alias(name) for name in self.columns)
        former = (
            pl.when(differs(name)).then(f"{name}=" + _as_text(pl.col(f"{name}_was"), self.paired.schema[name]))
            for name in self.columns
        )
        was = pl.when(change == "changed").then(pl.concat_str(former, separator=", ", ignore_nulls=True))
        rows = self.paired.select(change, *cells, was=was)
        if file is None:
            return rows
        key = [name for name in (self.kind.order if self.kind.inherits else self.kind.schema) if name in file]
        places = file.select(key).with_row_index("place").unique(key, keep="first")
        placed = rows.join(places, on=key, how="left", nulls_equal=True, maintain_order="left")
        return placed.sort("place", nulls_last=True, maintain_order=True).drop("place")


def receipt_of(differences: Sequence[Difference], given: Mapping[str, int], *, dry_run: bool) -> Receipt:
    """`given` has the number of rows of each kind, by its name."""
    counts: dict[str, Any] = {
        change: sum(difference.count(change) for difference in differences)
        for change in ("added", "changed", "removed")
    }
    for difference in differences:
        kind, is_given = difference.kind, pl.col("import") == difference.number
        if kind is PLACE:
            places = difference.after.filter(is_given)
            domains = {
                level: places.get_column(METADATA_PREFIX + level, default=pl.Series()) for level in places["levels"][0]
            }
            counts |= {
                "hosts": places.height,
                "domains": {level: names.drop_nulls().n_unique() for level, names in domains.items()},
            }
            continue
        counts |= {
            kind.name: given[kind.name],
            f"new_{kind.name}": difference.count("added", "changed", where=is_given),
        }
        if kind is EVENT:  # one that has only gained or lost its id is the same event
            is_other = pl.any_horizontal(differs(name) for name in kind.schema if name != "ticket")
            counts["replaced_events"] = difference.count("changed", "removed", where=is_other)
        elif kind is SERVICE_INTERVAL:
            before, after = (
                rows.filter(pl.col("in_service_until").is_null()) for rows in (difference.before, difference.after)
            )
            counts["changed_spells"] = difference.count("changed", "removed")
            counts["removed_hosts"] = before.unique("host").join(after, on="host", how="anti").height
        elif kind is ATTEMPT:
            counts["killed"] = difference.paired.filter(is_given, IS_KILLED).height
    return Receipt(dry_run=dry_run, differences=differences, **counts)


def differs(name: str) -> pl.Expr:
    return pl.col(name).ne_missing(pl.col(f"{name}_was"))


def _as_text(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_temporal():
        cells = cells.dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    return (cells.list.join(" ") if dtype.is_nested() else cells.cast(pl.String)).fill_null("")
