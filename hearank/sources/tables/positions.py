"""Where the columns of a lined-up table begin and end. The first of any `texts` is the header."""

import itertools
import re
import unicodedata
from collections.abc import Iterator

import polars as pl

from hearank.sources.tables.table import MAX_COLUMNS, check_size

GAP = re.compile(r"\s{2,}")
DATE, CLOCK = r"[0-9][-/.]\w+[-/.][0-9]+", r"[0-9]{1,2}:[0-9]{2}"
_SECOND_HALF = "\0"  # of a character that a terminal shows in two places
_WITHIN_A_TIME = "\x01"  # in place of the blank between a date and its time

Span = tuple[int, int]
Columns = list[pl.Series]  # each with its heading first


def cuts_by_position(texts: pl.Series, name: str, rule: str) -> Iterator[Columns]:
    """The likeliest first. `rule` is the line below the header, if that is one."""
    # Some tools count the places that a character takes, and others count characters.
    paddings = [_widened(texts), texts] if texts.str.contains("[^ -~]").any() else [texts]
    for padded in sorted(paddings, key=_cells_under_headings, reverse=True) if paddings[1:] else paddings:
        yield from _by_position(padded, name, rule)


def _by_position(texts: pl.Series, name: str, rule: str) -> Iterator[Columns]:
    for marked in (texts.str.replace_all(f"({DATE}) ({CLOCK})", f"${{1}}{_WITHIN_A_TIME}$2"), texts):
        filled = _filled(marked[1:])
        pieces = _runs(filled | _filled(marked[:1]))
        check_size(name, texts.len(), len(pieces))
        if spans := _by_dashes(rule, filled) or _by_gutters(marked, pieces, filled):
            yield [texts.str.slice(start, end - start).str.replace_all(_SECOND_HALF, "") for start, end in spans]


def _by_dashes(rule: str, filled: int) -> list[Span] | None:
    """Where each column has its own run of them, as sacct's do. The last may be wider than that."""
    ruled = _filled(pl.Series([rule]))
    dashes, pieces = _runs(ruled), _runs(ruled | filled)
    if not 1 < len(dashes) <= MAX_COLUMNS or [run[0] for run in pieces[: len(dashes)]] != [run[0] for run in dashes]:
        return None
    return [*pieces[: len(dashes) - 1], (dashes[-1][0], pieces[-1][1])]


def _by_gutters(texts: pl.Series, pieces: list[Span], filled: int) -> list[Span] | None:
    """Where one blank parts two columns, it may also part two headings, and only the cells' edges show the columns."""
    spans = _joined(texts, pieces, filled, is_tight=False)
    if spans and min((right[0] - left[1] for left, right in itertools.pairwise(spans)), default=0) > 1:
        return spans
    spans = _joined(texts, pieces, filled, is_tight=True)
    return spans if spans and all(_is_flush(texts, span) for span in spans) else None


def _is_flush(texts: pl.Series, span: Span) -> bool:
    """Whether a column's cells and heading all begin at its left edge, or all end at its right."""
    width = span[1] - span[0]
    cells = texts.str.slice(span[0], width)
    cells = cells.filter(cells.str.contains(r"\S"))
    return not cells.str.starts_with(" ").any() or (cells.str.strip_chars_end().str.len_chars() == width).all()


def _joined(texts: pl.Series, pieces: list[Span], filled: int, *, is_tight: bool) -> list[Span] | None:
    """The `pieces` lie between positions that are blank in every line. Those of one column are joined."""
    header, rows = texts[0], texts[1:].filter(texts[1:] != "")
    has_cells = {piece: (filled >> piece[0]) % (1 << piece[1] - piece[0]) > 0 for piece in pieces}
    spans: list[Span] = []
    for (start, end), following in itertools.zip_longest(pieces, pieces[1:]):
        heading, last = header[start:end].strip(), header[slice(*spans[-1])] if spans else ""
        is_near = bool(spans) and start - spans[-1][1] == 1
        if GAP.search(heading):
            return None
        if not spans:
            joins = False
        elif not last.strip():  # as a date is, under a heading on the right. But pandas' row numbers stand apart
            joins = is_near and not rows.str.head(end).str.contains(r"^[0-9]+  +\S").any()
        elif heading:  # the second word of one that is wider than its cells
            joins = is_near and not (is_tight or last.endswith(" ") or has_cells[start, end])
        elif following and following[0] - end == 1 and (not is_near or last.startswith(" ")):
            joins = False
        elif following and following[0] - end == 1 and re.match(r" +\S", header[slice(*following)]):
            return None  # between a column on the left and one on the right, it may be of either
        elif not is_near and rows.str.slice(start, end - start).str.contains(r"\S").all():
            return None  # a whole column with no heading: blanks within cells have shifted the rest
        else:
            joins = True
        spans.append((spans.pop()[0] if joins else start, end))
    if spans[1:] and not header[slice(*spans[-1])].strip():
        spans[-2:] = [(spans[-2][0], spans[-1][1])]
    return spans


def _cells_under_headings(texts: pl.Series) -> int:
    """How many begin where their heading does, or end there."""
    words = [word.span() for word in itertools.islice(re.finditer(r"\S+", texts[0]), 100)]
    framed = " " + texts + " "
    edges = [edge for start, end in words for edge in ((start, r"^ \S"), (end, r"^\S "))]
    return sum(int(framed.str.slice(at, 2).str.contains(edge).sum()) for at, edge in edges)


def _filled(texts: pl.Series) -> int:
    """A bit for each position that is not blank in some line."""
    bits = 0
    for shape in texts.str.replace_all("[^ ]", "1").str.replace_all(" ", "0").unique():
        bits |= int(shape[::-1] or "0", 2)
    return bits


def _runs(bits: int) -> list[Span]:
    return [run.span() for run in re.finditer("1+", f"{bits:b}"[::-1])]


def _widened(texts: pl.Series) -> pl.Series:
    odd = texts.str.extract_all(r"[^ -~]").explode(empty_as_null=False).unique()
    wide = [character for character in odd if unicodedata.east_asian_width(character) in "WF"]
    return texts.str.replace_many(wide, [character + _SECOND_HALF for character in wide]) if wide else texts
