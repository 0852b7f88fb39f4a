"""A result as one table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, cast, get_args

from hearank.core.results import INLINE, keys_of

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class Tabular:
    _rows: ClassVar[str | None] = None  # the frame or list that is its table. Without one, it is a row itself

    def to_polars(self) -> "pl.DataFrame":
        """Its main table."""
        if self._rows is None:
            return as_frame([self], type(self))
        if not isinstance(rows := getattr(self, self._rows), list):
            return cast("pl.DataFrame", rows)
        (kind,) = (key.kind for key in keys_of(cast(Any, type(self))) if key.attribute == self._rows)
        return as_frame(rows, *get_args(kind))

    def to_pandas(self) -> "pd.DataFrame":
        """The same, for pandas."""
        return self.to_polars().to_pandas()


def as_frame(rows: Iterable[Any], kind: Any = None) -> "pl.DataFrame":
    """Columns are named as the keys in JSON. With no rows, they are still those of the rows' `kind`."""
    import polars as pl

    if records := [dict(_cells(row)) for row in rows]:
        return pl.DataFrame(records, infer_schema_length=None, strict=False)
    return pl.DataFrame(schema=[key.name for key in keys_of(kind)] if kind else None)


def _cells(row: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An inner record's fields are columns too, as `lead` and `lead_low` are. An inner table has no place in a cell."""
    if isinstance(row, Mapping):
        parts = [(str(name), value) for name, value in row.items()]
    else:
        parts = [
            ("" if INLINE in key.marks else key.name, getattr(row, key.attribute)) for key in keys_of(row.__class__)
        ]
    for name, part in parts:
        value = part() if callable(part) else part
        column = prefix if prefix and name in ("", "value") else f"{prefix}_{name}" if prefix else name
        if _is_record(value):
            yield from _cells(value, column)
        elif isinstance(value, list | tuple):
            yield from [(column, list(value))] if value and not _is_record(value[0]) else []
        elif not hasattr(value, "to_dicts"):
            yield column, value.value if isinstance(value, Enum) else value


def _is_record(value: Any) -> bool:
    return is_dataclass(value) or isinstance(value, Mapping)
