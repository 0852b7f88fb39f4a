"""From a typed result to its JSON.

A result is a dataclass, and a row of a frame a TypedDict. Each field is a key, and its annotation describes it:

    level: Annotated[str, "What the domains are."]
    domains: Annotated[pl.DataFrame, As(list[Domain]), "Riskiest first."]

A property whose type is annotated so is a key too. The JSON and the OpenAPI schema are both made from `keys_of`.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar, cast, get_args, get_origin

from hearank.core.times import TIME_FORMAT, format_time

if TYPE_CHECKING:
    import polars as pl

_Row = TypeVar("_Row")


class Mark(Enum):
    INLINE = "its own keys take its place"
    HIDDEN = "it is for Python alone"
    OPTIONAL = "what an earlier release stored lacks it"


INLINE, HIDDEN, OPTIONAL = Mark


@dataclass(frozen=True)
class As:
    """The type that a value has in JSON, where that is not its own. `convert` gives it ready for JSON."""

    kind: Any
    convert: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Named:
    """The key, where that is not the field's name."""

    name: str


class Key(NamedTuple):
    attribute: str
    name: str
    kind: Any
    convert: Callable[[Any], Any] | None
    description: str
    marks: frozenset[Mark]


@cache
def keys_of(result: Any) -> list[Key]:
    keys = (_key(attribute, hint) for attribute, hint in _hints(result))
    return [key for key in keys if HIDDEN not in key.marks]


def as_document(result: Any) -> dict[str, Any]:
    """Ready for any JSON encoder. Times are text, and since JSON has no infinity, "never" is null."""
    document: dict[str, Any] = {}
    for key in keys_of(result.__class__):
        value = getattr(result, key.attribute)
        value = (key.convert or _plain)(value() if inspect.ismethod(value) else value)
        document |= value if INLINE in key.marks else {key.name: value}
    return document


def as_records(rows: "pl.DataFrame") -> list[dict[str, Any]]:
    """A frame as `as_document` gives it. Polars converts the columns, since there may be a million rows."""
    import polars as pl

    numbers = pl.col(pl.Float32, pl.Float64)
    times = pl.col(pl.Datetime).dt.to_string(TIME_FORMAT)
    return rows.with_columns(times, pl.when(numbers.is_finite()).then(numbers)).to_dicts()


def rows_of(rows: "pl.DataFrame", kind: type[_Row]) -> list[_Row]:
    """A few rows for a result to hold, with just the columns of their type."""
    return cast(list[_Row], rows.select(*kind.__annotations__).to_dicts())


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, float):  # numpy's too
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, datetime):
        return format_time(value)
    if is_dataclass(value):
        return as_document(value)
    if isinstance(value, Mapping):
        return {name: _plain(one) for name, one in value.items()}
    return as_records(value) if hasattr(value, "to_dicts") else list(map(_plain, value))


def _hints(result: type) -> Iterator[tuple[str, Any]]:
    if not is_dataclass(result):
        yield from result.__annotations__.items()
        return
    yield from ((field.name, field.type) for field in fields(result))
    members = {name: member for base in reversed(result.__mro__) for name, member in vars(base).items()}
    for name, member in members.items():
        if inspect.isfunction(getter := getattr(member, "fget", member)):
            hint = getter.__annotations__.get("return")
            yield from [(name, hint)] if get_origin(hint) is Annotated else []


def _key(attribute: str, hint: Any) -> Key:
    kind, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    said = {type(note): note for note in notes}
    shown, name = said.get(As, As(kind)), said.get(Named, Named(attribute)).name
    marks = frozenset(note for note in notes if isinstance(note, Mark))
    return Key(attribute, name, shown.kind, shown.convert, said.get(str, ""), marks)
