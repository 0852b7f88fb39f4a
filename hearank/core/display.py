"""How results show themselves in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from datetime import datetime
from html import escape
from typing import Any

from hearank.core.characters import printable
from hearank.core.tables import Tabular
from hearank.core.times import format_time

_MOST_ITEMS = 20
_SENTENCE = 40  # characters, from which an item gets a line of its own


class Displayed(Tabular):
    """A notebook shows it as a table of its fields, or of whatever `_displayed` gives."""

    def _displayed(self) -> Mapping[str, Any]:
        return vars(self) | {"diagnostics": None, "notes": getattr(self, "notes", None)}  # the same, in words

    def _repr_html_(self) -> str:
        return f"<p><b>{type(self).__name__}</b></p>{_as_html(self._displayed())}"


def _as_html(value: Any) -> str:
    if hasattr(value, "to_dicts"):  # a frame, whose own display would cut texts short
        return _records(value.head(_MOST_ITEMS).to_dicts()) + _more(len(value))
    if is_dataclass(value):
        return _as_html(vars(value))
    if isinstance(value, Mapping):
        known = {name: one for name, one in value.items() if one is not None and not _is_empty(one)}
        return _table(_heading(name) + _cell("td", _as_html(one)) for name, one in known.items())
    if isinstance(value, list | tuple):
        if value and isinstance(value[0], Mapping):
            return _records(value[:_MOST_ITEMS]) + _more(len(value))
        items = list(map(_as_html, value[:_MOST_ITEMS]))
        return ("<br>" if any(len(item) > _SENTENCE for item in items) else ", ").join(items) + _more(len(value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return escape(format_time(value) if isinstance(value, datetime) else "" if value is None else printable(str(value)))


def _records(records: Sequence[Mapping[str, Any]]) -> str:
    rows = ("".join(_cell("td", _as_html(value)) for value in record.values()) for record in records)
    return _table(["".join(map(_heading, records[0])), *rows]) if records else "none"


def _table(rows: Iterable[str]) -> str:
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _heading(name: object) -> str:
    return _cell("th", escape(printable(str(name))))


def _cell(tag: str, content: str) -> str:
    return f'<{tag} style="text-align: left; vertical-align: top">{content}</{tag}>'


def _more(count: int) -> str:
    return f" and {count - _MOST_ITEMS:,} more" if count > _MOST_ITEMS else ""


def _is_empty(value: Any) -> bool:
    return isinstance(value, list | tuple | Mapping) and not value
