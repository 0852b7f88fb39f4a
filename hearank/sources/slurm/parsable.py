"""The rows of Slurm's `--parsable` output, in which nothing is escaped: people's text may hold pipes and line breaks.

The other columns have shapes, and by those they are told from that text.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_MOST_LINES, _MOST_CELLS = 200, 2000  # of one row
_MOST_IN_VAIN = 500_000  # cells tried for rows that never became whole. After that, lines are not joined
_LONGEST_TEXT = 10_000

_FREE_TEXT = re.compile(r"(?i)JobName|.*Comment|SubmitLine|WorkDir|Constraints|Extra|Std(In|Out|Err)|WCKey|Container")
_TIME = r"[0-9]{9,10}|[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}[^|\n]{0,30}"
_SHAPES = {
    "JobID|JobIDRaw": r"[0-9][^|\s]*",
    "Submit|Eligible|(Time)?(Start|End)": rf"{_TIME}|Unknown|None",
    "State": r"[A-Z]{2}[^|\s]*( by [0-9]+)?",
    "NodeList": r"\w[^|\s]*|None assigned",
    "Cluster|Node(Name)?|FailedNode|User|UID": r"[^|\s]*",
    "": "",  # after a closing pipe
}
_VITAL = re.compile(r"(?i)JobID(Raw)?|(Time)?(Start|End)|State|NodeList|FailedNode")
_ANY = r"[^|\n]*"
_IS_TIME = re.compile(_TIME)
_STATE_OR_CLOCK = re.compile(r"^[A-Z_]{4}|[0-9]:[0-9]{2}")
_REMARKS = "#", "```"
_Run = list[re.Pattern[str]]


@dataclass
class Parsable:
    headings: Sequence[str]
    also_free: Sequence[int] = ()  # the positions of further columns of free text
    stray_lines: int = 0  # that were taken for more of someone's text
    ambiguous_rows: list[int] = field(default_factory=list)  # whose text reads like the columns beside it

    def __post_init__(self) -> None:
        shapes = [
            None if at in self.also_free or _FREE_TEXT.fullmatch(heading) else _shape(heading)
            for at, heading in enumerate(self.headings)
        ]
        self._vital = [bool(_VITAL.fullmatch(heading)) for heading in self.headings]
        tail = max((at for at, is_vital in enumerate(self._vital) if is_vital), default=0)
        # Where no telling column follows the text, a row may seem whole before its last line.
        self.has_free_text, self._ends_free, self._in_vain = None in shapes, None in shapes[tail:], 0
        free = rf"[^|\r]{{0,{_LONGEST_TEXT}}}"
        self._plain = re.compile(r"\|".join(free if shape is None else f"(?:{shape})" for shape in shapes))
        ids = (at for at, heading in enumerate(self.headings) if heading.lower().startswith("jobid"))
        up_to_id = shapes[: next(ids, 0) + 1]
        self._begins = re.compile(r"\|".join(f"(?:{shape or _ANY})" for shape in up_to_id) + r"(\||$)")
        self._runs: list[_Run] = [[]]  # of shaped columns, with one of free text between each two
        for shape in shapes:
            if shape is None:
                self._runs.append([])
            else:
                self._runs[-1].append(re.compile(shape))

    def rows(self, lines: Sequence[str]) -> Iterator[list[str]]:
        """The cells of the row that begins on each line, or none. A damaged row comes as it is, to be refused."""
        row, blanks, at = list[str](), 0, 0  # a row waits for the lines that may still belong to it
        last = max((at for at, line in enumerate(lines) if line), default=0)
        while at < len(lines):
            cells, length = self._row_at(lines, at)
            if cells is None:
                goes_on = self._ends_free and row and row != self.headings
                # The last line may be a row that was cut short, even before its id.
                is_cut = at == last and (self._begins.match(lines[at]) or "|".join(row).startswith(lines[at]))
                if is_cut or (not goes_on and (self._runs[0] or at == last)):  # nor can it begin a first column's text
                    cells = lines[at].split("|")
                else:
                    self.stray_lines += 1
                    if goes_on and len(row[-1]) < _LONGEST_TEXT:
                        row[-1] += f"\n{lines[at]}"
            if cells:
                yield from [row] * bool(row) + [[]] * blanks
                row, blanks = cells, -1
            at, blanks = at + length, blanks + length
        yield from [row] * bool(row) + [[]] * blanks

    def _row_at(self, lines: Sequence[str], at: int) -> tuple[list[str] | None, int]:
        """Its cells, and how many lines it takes. No cells if it is to be skipped, and None if no row begins here."""
        line = lines[at]
        cells = _cells(line)
        if self._plain.fullmatch(line) or cells == self.headings:
            return cells, 1
        if not line.strip("| ") or (line.startswith(_REMARKS) and len(cells) == 1):
            return [], 1
        opening = self._runs[0]
        opens = len(cells) > len(opening) and _fits(opening, cells, 0)
        if opens and (found := self._whole(lines, at, [*cells])):
            return found
        is_damaged = (len(cells) > 1 and any(map(_IS_TIME.fullmatch, cells))) or (
            len(cells) == len(self.headings) and any(map(_STATE_OR_CLOCK.search, cells))
        )
        return (cells if is_damaged else None), 1

    def _whole(self, lines: Sequence[str], at: int, cells: list[str]) -> tuple[list[str], int] | None:
        """The row that is complete with the fewest further lines. Text in a first column needs none."""
        may_go_on = (self._runs[0] or len(cells) > 1) and self._in_vain < _MOST_IN_VAIN
        tried = 0
        for length in range(1, min(_MOST_LINES if may_go_on else 1, len(lines) - at) + 1):
            tried += len(cells)
            if length > 1:
                first, *others = more = _cells(lines[at + length - 1])
                if len(cells) > _MOST_CELLS or _aligned(self._runs, more):  # that is a row of its own
                    break
                cells[-1:] = f"{cells[-1][:_LONGEST_TEXT]}\n{first}", *others
                if not others:
                    continue
            if early := _aligned(self._runs, cells):
                late = _aligned([run[::-1] for run in self._runs[::-1]], cells[::-1]) or early[::-1]
                if any(a != b for a, b, is_vital in zip(early, late[::-1], self._vital, strict=True) if is_vital):
                    self.ambiguous_rows.append(at)
                    return [], length
                return early, length
        self._in_vain += tried
        return None


def marked_rows(lines: Sequence[str], mark: str, width: int) -> list[list[str]]:
    """Like `Parsable.rows`, where cells are parted by a mark that no user could know, so that nothing is in doubt."""
    rows, row = list[list[str]](), list[str]()
    for number, line in enumerate(lines, 1):
        cells, (first, _, rest) = line.split(mark), line.partition("|")
        # The last line may be a row that was cut short before its first mark.
        is_cut = number == len(lines) and first != "" and mark.startswith(f"|{rest}")
        is_cut = is_cut and (first[0].isdigit() or "".join(row).startswith(first))
        if row and len(row) + len(cells) - 1 <= width and not is_cut:  # more of a text
            row += cells[1:]
            rows.append([])
        else:
            rows.append(row := cells)
    return rows


def _cells(line: str) -> list[str]:
    """Of very many, those in the middle can only be text."""
    cells = line.split("|")
    return cells if len(cells) <= _MOST_CELLS else cells[: _MOST_CELLS // 2] + cells[-_MOST_CELLS // 2 :]


def _shape(heading: str) -> str:
    return next((shape for names, shape in _SHAPES.items() if re.fullmatch(names, heading, re.I)), _ANY)


def _fits(run: _Run, cells: Sequence[str], at: int) -> bool:
    return all(shape.fullmatch(cell) for shape, cell in zip(run, cells[at : at + len(run)], strict=True))


def _aligned(runs: Sequence[_Run], cells: Sequence[str]) -> list[str] | None:
    """A cell for each column, with each run of shaped ones as early as it fits, and the last at the end."""
    if len(runs) < 2 or len(cells) < sum(len(run) + 1 for run in runs) - 1 or not _fits(runs[0], cells, 0):
        return None
    row, done = list(cells[: len(runs[0])]), len(runs[0])
    for number, run in enumerate(runs[1:], 2):
        last = len(cells) - len(run)
        places = range(max(done + 1, last if number == len(runs) else 0), last + 1)
        if (at := next((at for at in places if _fits(run, cells, at)), None)) is None:
            return None
        row += ["|".join(cells[done:at])[:_LONGEST_TEXT], *cells[at : at + len(run)]]
        done = at + len(run)
    return row
