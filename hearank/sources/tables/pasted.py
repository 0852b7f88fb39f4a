"""Unwrapping a table. A cell may quote a prompt or an error, and its row is a row all the same."""

import csv
import io
import re
from collections.abc import Callable

from hearank.sources.tables.delimited import SEPARATORS
from hearank.sources.wrapping import Part, Peel, Unwrapped, is_noise, unwrap, without_colour, without_titles

_CELL_OF_LINES = re.compile(r'[,;\t]"[^"\n]*+(?:""[^"\n]*+)*+\n')
_COMMAND = re.compile(r"[$#%>] (\S.*)")
_WORD, _GAP = re.compile(r"\S+"), re.compile(r"\S {2,}\S")
_Test = Callable[[str], object]  # of a line


def unwrap_table(
    text: str, name: str, is_header: _Test, host: str | None = None, is_content: _Test | None = None
) -> Unwrapped:
    """`is_header` is for a table that names its own hosts, and `is_content` for all that may begin an output."""
    if _CELL_OF_LINES.search(text):
        return Unwrapped([as_part(text)], Peel(name))
    is_content = is_content or is_header
    parts, peel = unwrapped = unwrap(text := without_colour(text), name, is_content, host)
    if peel.dropped or parts[0].hosts:
        header = parts[0].text.partition("\n")[0]
        is_table = is_header(header)
        if not is_table and parts[0].hosts not in ((), (host,)):  # a program's output, which quotes nothing
            return unwrapped
        if is_table and text.split("\n").count(header) == 1:  # so a title heads some rows, and is no host
            parts, peel = unwrapped = unwrap(text := without_titles(text, parts[0].lines[0]), name, is_content, host)
    if not peel.dropped:
        return unwrapped
    lines = dict(enumerate(text.split("\n"), 1))
    if not (quoting := _quoting_rows(lines, parts)):
        return unwrapped
    # The header stands in for them, since it is surely content.
    masked = lines | dict.fromkeys(quoting, lines[parts[0].lines[0]])
    parts, peel = unwrap("\n".join(masked.values()), name, is_content, host)
    return Unwrapped([_restored(part, quoting) for part in parts], peel)


def is_export(text: str) -> bool:
    """Whether every line belongs to a row: a cell has several, or all rows are as wide as the first."""
    if _CELL_OF_LINES.search(text):
        return True
    widths = _widths(text)
    return len(widths) == 1 and widths != {1}


def as_part(text: str) -> Part:
    return Part((), text, range(1, text.count("\n") + 2))


def _quoting_rows(lines: dict[int, str], parts: list[Part]) -> dict[int, str]:
    """The lines below the header that were taken for a shell's, but have the shape of a row."""
    header, first = parts[0].text.partition("\n")[0], parts[0].lines[0]
    if lines[first] != header:  # each row has a prefix, which the shell's own lines lack
        return {}
    kept = {number for part in parts for number in part.lines[: part.text.count("\n") + (part.text[-1:] != "\n")]}
    command = _COMMAND.search(lines.get(first - 1, ""))

    def is_prompt(number: int) -> bool:
        """A command that prints a table may list its columns, and so look like a row of it."""
        below = lines.get(number + 1) or lines.get(number + 2)  # `nvidia-smi -q` opens with a blank line
        return below == header or bool(command and lines[number].endswith(command[1]))

    dropped = ((number, line) for number, line in lines.items() if number > first and number not in kept)
    return {
        number: line for number, line in dropped if is_noise(line) and _fits(line, header) and not is_prompt(number)
    }


def _fits(line: str, header: str) -> bool:
    """Whether it has as many cells as the header, or is lined up like it."""
    if any(separator in header for separator in SEPARATORS):
        return is_export(f"{header}\n{line}")
    headings, words = ({word.start() for word in _WORD.finditer(text)} for text in (header, line))
    return len(headings) > 1 and (headings <= words or bool(_GAP.search(line)))


def _widths(text: str) -> set[int]:
    try:
        rows = csv.reader(io.StringIO(text), delimiter=max(SEPARATORS, key=text.partition("\n")[0].count))
        return {len(row) for row in rows if row}
    except csv.Error:
        return set()


def _restored(part: Part, rows: dict[int, str]) -> Part:
    numbered = zip(part.lines, part.text.removesuffix("\n").split("\n"), strict=False)
    return part._replace(text="".join(f"{rows.get(number, line)}\n" for number, line in numbered))
