"""Polars and pandas frames, as the files that they would be saved as. So they are read by the very same rules."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import polars as pl

from hearank.core import InputError
from hearank.sources.inputs import InMemory, Input

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = "str | Path | pl.DataFrame | pl.LazyFrame | pd.DataFrame"


def as_input(table: TableLike) -> Input:
    if isinstance(table, str | os.PathLike):
        return Path(table)
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return InMemory("the Polars frame", _as_parquet(table.lazy().collect()))
    import pandas as pd

    if not isinstance(table, pd.DataFrame):
        raise InputError(f"Give a file's path, or a Polars or pandas frame, and not a {type(table).__name__}.")
    named = [name for name in table.index.names if name is not None and name not in table.columns]
    cells = (table.reset_index(named) if named else table).map(_as_cell)
    # Whole numbers stay whole in a column that has gaps.
    return InMemory("the pandas frame", cells.convert_dtypes().to_csv(index=False).encode())


def _as_parquet(table: pl.DataFrame) -> bytes:
    def as_text(column: pl.Series) -> pl.Series:
        cells = [None if cell is None else str(_as_cell(cell)) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)

    content = io.BytesIO()
    table.with_columns(as_text(one) for one in table if one.dtype in (pl.List, pl.Binary, pl.Object)).write_parquet(
        content
    )
    return content.getvalue()


def _as_cell(value: object) -> object:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return ",".join(map(str, value)) if isinstance(value, list | tuple | set | np.ndarray) else value
