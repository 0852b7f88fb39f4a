"""JSON, JSON Lines and Parquet: the formats whose columns come already named."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from hearank.core import InputError
from hearank.sources.inputs import MAX_BYTES
from hearank.sources.tables.grids import Row, to_columns
from hearank.sources.tables.table import MAX_ROWS, Grid, check_size

_NEXT_VALUE = re.compile(r"[^\s,]")
_REMARK = re.compile(r"^[ \t]*(```|//).*", re.MULTILINE)
# Numbers stay as they were written, like any other cell. msgspec would also refuse control characters and NaN.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def looks_like_json(text: str) -> bool:
    return bool(re.match(r"\s*(\{\s*[\"'}]|\[\s*[\[\]{])", _REMARK.sub("", text[:10_000])))


def read_json(text: str, name: str) -> Grid:
    """Objects, one a row: in a list, one after another, or in a list inside an object. `a.b` names an inner field."""
    check_size(name, max(text.count("{"), text.count("[")) // 2, 1)
    if text.count(",") > 4 * MAX_ROWS:
        raise InputError(f"{name} is over the limit of {4 * MAX_ROWS:,} JSON values. Import it in parts.")
    positions: dict[str, int] = {}

    def rows() -> Iterator[Row]:
        for number, record in enumerate(_records(_REMARK.sub("", text)), 1):
            if not isinstance(record, dict):
                raise InputError(f'{name}, row {number}: each row must be an object, such as {{"host": "gpu-01"}}.')
            cells = dict(_fields(record))
            for key in cells:
                positions.setdefault(key, len(positions))
            yield [cells.get(key) for key in positions]

    try:
        columns = to_columns(name, rows())
        return Grid([key.encode(errors="replace").decode() for key in positions], columns[: len(positions)], 1)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: this is not valid JSON ({error.msg}). Mend it.") from None
    except (RecursionError, UnicodeError):
        raise InputError(f"{name} is nested too deeply, or holds half of a character. Export it again.") from None


def _records(text: str) -> Iterator[Any]:
    documents = _documents(text)
    first = list(itertools.islice(documents, 2))
    if len(first) == 1 and isinstance(first[0], dict):
        lists = [value for value in first[0].values() if isinstance(value, list) and value]
        if len(inner := [value for value in lists if isinstance(value[0], dict)]) == 1:
            first = inner
    for document in itertools.chain(first, documents):
        yield from document if isinstance(document, list) else [document]


def _documents(text: str) -> Iterator[Any]:
    position = 0
    while found := _NEXT_VALUE.search(text, position):
        document, position = _DECODER.raw_decode(text, found.start())
        yield document


def _fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{key}.")
        else:
            yield prefix + key, _text(value)


def _text(value: Any) -> str | None:
    if isinstance(value, list):
        return ", ".join(_text(item) or "" for item in value)
    return value if value is None or isinstance(value, str) else json.dumps(value)


def read_parquet(content: bytes, name: str) -> Grid:
    try:
        scan = pl.scan_parquet(io.BytesIO(content))
        schema = scan.collect_schema()
        check_size(name, scan.select(pl.len()).collect().item(), len(schema))
        flat = [position for position, dtype in enumerate(schema.dtypes()) if not dtype.is_nested()]
        texts = [_as_text(pl.nth(position), schema.dtypes()[position]).alias(str(position)) for position in flat]
        # One long value, kept once and repeated in every row, is small on disk and vast as text.
        sizes = scan.select(text.str.len_bytes().cast(pl.Int64).sum() for text in texts).collect(engine="streaming")
        if sum(column.item() for column in sizes) > MAX_BYTES:
            raise InputError(f"{name} holds over {MAX_BYTES >> 20} MiB as text, the limit. Import it in parts.")
        return Grid([schema.names()[position] for position in flat], scan.select(texts).collect().get_columns(), 1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} is not a sound Parquet file ({reason}). Export it again.") from error


def _as_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True).cast(pl.String) + "s"
    return column.cast(pl.String)
