"""Keeping users' text inert in spreadsheets, and small pieces of wording."""

import csv
import difflib
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from hearank.core.characters import printable
from hearank.core.times import format_time


def csv_text(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> str:
    """Write CSV that is `printable`, and in which a cell that would be a formula gets a leading apostrophe."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(_csv_cell(name) for name in columns)
    writer.writerows([_csv_cell(row.get(name)) for name in columns] for row in rows)
    return out.getvalue()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, list | tuple):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def count_of(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def about(amount: float) -> str:
    """An estimate, to three significant digits."""
    return f"{round(float(f'{amount:.3g}')):,}"


def some_of(names: Sequence[str], most: int = 10, separator: str = ", ") -> str:
    more = len(names) - most
    return separator.join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence suggesting the nearest choice, with a leading space, or nothing."""
    choices, bare = list(choices), _bare(word)
    nearest = [one for one in choices if _bare(one) == bare] or difflib.get_close_matches(word, choices, n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def _bare(name: str) -> str:
    """Without what people most often get wrong: `GPU_040` is nearer to `gpu-0040` than to `gpu-0340`."""
    return re.sub(r"(?<!\d)0+(?=\d)|[-_ ]", "", name.lower())
