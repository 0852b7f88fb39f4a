"""Tables that were printed for people: lined up with blanks, as by `column -t`, kubectl and sinfo, or ruled."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from hearank.core import InputError
from hearank.sources.tables.grids import FOOTER, HEADER_WITHIN, REMARK, RULE, Fit, Row, fit_of, to_grid
from hearank.sources.tables.positions import CLOCK, DATE, GAP, Columns, cuts_by_position
from hearank.sources.tables.table import MAX_COLUMNS, Grid, Layout, check_size

_BARS = "|\u2502\u2503\u2551"
_BAR = re.compile(rf"(?<!\\)[{_BARS}]")
_MARKED_UP = re.compile(r"(`|\*\*)([^`*]+)\1")
_WORD, _PHRASE = r"\S+", r"\S+(?: \S+)*"
_MOST_HEADERS_TRIED = 3

_Judge = Callable[[Row], Fit]  # of headings


@dataclass(frozen=True)
class Header:
    at: int
    fit: Fit
    is_barred: bool
    is_plain: bool  # it has only single blanks and no rule, as a sentence has


class _AmbiguousError(InputError):
    pass


def find_headers(lines: Sequence[str], layout: Layout, mapping: Mapping[str, str]) -> list[Header]:
    """The likeliest first."""
    found = []
    for at, (line, below) in enumerate(itertools.pairwise([*lines[: HEADER_WITHIN + 1], ""])):
        is_ruled = bool(re.match(RULE, below))
        is_barred = is_ruled and bool(_BAR.search(line))
        ways = [_between_bars(line)] if is_barred else [GAP.split(line.strip()), line.split()]
        fit = max((fit_of(cells, layout, mapping) for cells in ways), key=lambda fit: (fit.complete, fit.known))
        is_labelled = any(cell.endswith(":") for cell in ways[-1])  # as the facts in a banner are
        if (is_barred or fit.width > 1) and not is_labelled and not re.match(REMARK, line):
            found.append(Header(at, fit, is_barred, not is_ruled and not GAP.search(line.strip())))
    found = [header for header in found if header.fit.complete or not header.is_plain]
    return sorted(found, key=lambda one: (not one.fit.complete, -one.fit.known, one.is_plain))[:_MOST_HEADERS_TRIED]


def read_aligned(
    lines: list[str], name: str, headers: Sequence[Header], layout: Layout, mapping: Mapping[str, str]
) -> Grid | None:
    """None if no header turns out to be one."""
    doubt = None
    for header in (header for header in headers if header.fit.complete == headers[0].fit.complete):
        if header.is_barred:
            return to_grid(name, _joined(_barred_rows(lines, header.at)), header.at)
        try:
            grid = _read_spaced(lines[header.at :], name, header, layout, mapping)
        except _AmbiguousError as error:
            may_be_a_sentence = header.is_plain and 2 * header.fit.known <= header.fit.width
            doubt = doubt or (error if header.fit.complete and not may_be_a_sentence else None)
        else:
            return grid
    if doubt:
        raise doubt
    return None


def _barred_rows(lines: list[str], header_at: int) -> Iterator[list[str]]:
    """Databases escape no bar in a cell, but then their own stand where the header's do."""
    bars = [bar.start() for bar in _BAR.finditer(lines[header_at])]
    for line in lines:
        if len(cells := _between_bars(line)) > len(bars) + 1 and all(_BAR.match(line, at) for at in bars):
            cells = [line[start + 1 : end] for start, end in itertools.pairwise([-1, *bars, len(line)])]
        yield [] if re.match(RULE, line) else cells


def _joined(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """psql ends a cell with `+` where it goes on in the next line. An empty row keeps the place of that line."""
    lines: list[list[str]] = []  # of one row
    for row in itertools.chain(rows, [[]]):
        if lines and not _goes_on(lines[-1], row):
            unmarked = [[cell.removesuffix("+").rstrip() for cell in line] for line in lines[:-1]] + lines[-1:]
            yield ["\n".join(parts).strip() for parts in zip(*unmarked, strict=True)] if lines[1:] else lines[0]
            yield from ([] for _ in lines[1:])
            lines = []
        lines.append(row)


def _goes_on(above: list[str], row: list[str]) -> bool:
    is_marked = [cell.endswith("+") for cell in above]
    is_alike = any(is_marked) and len(row) == len(above)
    return is_alike and all(marked or not cell for marked, cell in zip(is_marked, row, strict=True))


def _between_bars(line: str) -> list[str]:
    cells = (cell.strip().replace("\\|", "|") for cell in _BAR.split(line))
    return [marked[2] if (marked := _MARKED_UP.fullmatch(cell)) else cell for cell in cells]


def _read_spaced(lines: list[str], name: str, header: Header, layout: Layout, mapping: Mapping[str, str]) -> Grid:
    """By position, which allows empty cells. Failing that, by the blanks, if they give each row a cell a heading."""
    texts = pl.Series(lines, dtype=pl.String).str.normalize("NFC")
    texts = texts.str.replace_all(r"\s", " ").str.strip_chars_end()
    rule = texts[1] if texts.len() > 1 and re.match(RULE, texts[1]) else ""
    texts = texts.set(texts.str.contains(f"{RULE}|{REMARK}|{FOOTER}"), "")
    judge = partial(fit_of, layout=layout, mapping=mapping)

    by_position = (_with_whole_headings(columns, judge) for columns in cuts_by_position(texts, name, rule))
    by_blanks = (columns for columns in _cuts_by_blanks(texts, name) if not _joins_headings(columns, judge))
    for columns in itertools.chain(by_position, by_blanks):
        headings = [cells[0] or "" for cells in columns]
        fit = judge(headings)
        if fit.width > 1 and fit.complete == header.fit.complete and not _parts_a_time(texts, columns):
            return Grid(headings, [cells[1:] for cells in columns], header.at + 2)
    row = _odd_row(texts)
    raise _AmbiguousError(
        f"{name}, row {header.at + 1 + row}: {texts[row][:80]!r} does not line up with the headings, so it is unclear "
        "which cell is in which column. Line it up, or export the table as CSV."
    )


def _cuts_by_blanks(texts: pl.Series, name: str) -> Iterator[Columns]:
    for cell in (_PHRASE, _WORD):
        cells = texts.str.extract_all(cell)
        is_even = set(cells.list.len()) <= {0, width := len(cells[0])}
        if is_even and (cell == _PHRASE or not _shows_an_empty_cell(texts)):
            check_size(name, texts.len(), width)
            yield [cells.list.get(at, null_on_oob=True) for at in range(width)]


def _shows_an_empty_cell(texts: pl.Series) -> bool:
    """Whether a padded table has nothing below some heading. Its words may then number the headings by chance."""
    rows = texts[1:].filter(texts[1:] != "")
    headings = itertools.islice(re.finditer(_WORD, texts[0]), MAX_COLUMNS)
    below = (rows.str.slice(heading.start(), len(heading[0])) for heading in headings)
    return texts.str.contains(r"\S  ").any() and not all(cells.str.contains(_WORD).all() for cells in below)


def _with_whole_headings(columns: Columns, judge: _Judge) -> Columns:
    """Cells that are shorter than one word of `host name` leave the other word with no cells of its own."""
    joined = columns[:1]
    for right in columns[1:]:
        left, both = joined[-1], joined[-1] + " " + right
        is_bare = any(not cells[1:].str.contains(_WORD).any() for cells in (left, right))
        if is_bare and not GAP.search(both[0].strip()) and judge([both[0]]).known:
            joined[-1] = both
        else:
            joined.append(right)
    return joined


def _joins_headings(columns: Columns, judge: _Judge) -> bool:
    unknown = (cells[0] for cells in columns if not judge([cells[0]]).known)
    return any(judge(heading.split()).known > 1 for heading in unknown)


def _parts_a_time(texts: pl.Series, columns: Columns) -> bool:
    """One blank between a date and a time of day parts columns only where the first is headed as a date."""
    for dates, clocks in itertools.pairwise(cells.str.strip_chars() for cells in columns):
        is_pair = dates.str.contains(f"{DATE}$") & clocks.str.contains(f"^{CLOCK}")
        is_unexpected = is_pair.any() and not re.search("(?i)dat[eu]|day", dates[0] or "")
        is_close = pl.lit(texts).str.contains(pl.lit(dates + " " + clocks), literal=True)
        if is_unexpected and pl.select((is_close & is_pair).any()).item():
            return True
    return False


def _odd_row(texts: pl.Series) -> int:
    """The first that runs from one heading into the next, or else has another number of cells."""
    gaps = [gap.span() for gap in GAP.finditer(texts[0]) if gap.start()]
    crossing = (
        texts.str.slice(start, end - start + 1).str.contains(rf"^\S{{{end - start + 1}}}") for start, end in gaps
    )
    counts = texts.str.count_matches(_PHRASE)
    for is_odd in (*itertools.islice(crossing, 100), (counts != counts[0]) & (counts > 0)):
        if is_odd.any():
            return int(is_odd.arg_true()[0])
    return min(1, texts.len() - 1)
