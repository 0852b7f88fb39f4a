"""The cards that nvidia-smi lists: with `-L`, `-q`, `-q -x` or `--query-gpu`, for one host or for many.

`dcgmi discovery -l` is read like `-q`.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from hearank.core import InputError, Subject, count_of, some_of, warn
from hearank.domain.cards import ADDRESS, UUID
from hearank.sources.tables.grids import COLOUR, to_columns
from hearank.sources.tables.pasted import is_export
from hearank.sources.tables.reading import trimmed
from hearank.sources.tables.serials import as_typed
from hearank.sources.tables.table import Grid, check_size
from hearank.sources.wrapping import Part

_PCI = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7]"
_LISTED = re.compile(r"\s*GPU (?P<index>[0-9]+): .{0,200}\((?:UUID: (?P<uuid>[^()]*)|S/N: (?P<serial>[^()]*))\)")
_SLICE = re.compile(r"\s*MIG ")
_QUERIED = re.compile(
    rf"\s*(?:=+NVSMI LOG=+|GPU {_PCI}\s*$|<\?xml[^>]*>|<!DOCTYPE nvidia_smi_log|<nvidia_smi_log"
    r"|[0-9]+ GPUs? found|\| GPU ID \| Device Information)"
)
_FIELD = re.compile(
    rf"""^[ \t]*+GPU (?P<pci_bus_id>{_PCI})[ \t]*$|<gpu id=["'](?P<pci_bus_id_>[^"']*)"""
    r"|^[ \t]*+(?:Serial Number[ \t]*:(?P<serial>.*)|GPU UUID[ \t]*:(?P<uuid>.*))"
    r"|<serial>(?P<serial_>[^<]*)|<uuid>(?P<uuid_>[^<]*)"
    r"|\| PCI Bus ID:(?P<pci_bus_id__>[^|\n]*)|\| Device UUID:(?P<uuid__>[^|\n]*)",
    re.MULTILINE,
)
# A line of `--format=csv,noheader`.
_VALUES = re.compile(r"""(?:^|[,;\t])\s{0,9}["'=]{0,2}(?:GPU-[0-9a-fA-F-]{36}|[0-9]{13})"?\s{0,9}(?:[,;\t]|$)""")
_TOLD_BY = {"uuid": UUID, "pci_bus_id": ADDRESS, "serial": "^[0-9]{13}$"}
_NO_HANDLE = r'[ \t"]*+Unable to determine the (?:device handle|PCI bus id)'
_COMPLAINT = re.compile(rf"^(?:(?P<lost>{_NO_HANDLE})|[ \t]*+WARNING: infoROM is corrupted).*", re.I | re.MULTILINE)
LOST = r"GPU is lost|GPU requires reset|Unknown Error"
_LOST_VALUE = re.compile(rf"\[(?:{LOST})\]")
_FAILED = re.compile(r"\s*((?:No devices were found|NVIDIA-SMI has failed|Failed to initialize NVML).*)")
_LED_BY_A_NAME = r"[\w.-]++:\s"


class _Row(NamedTuple):
    line: int
    cells: dict[str, str]


class Output(NamedTuple):
    """One host's, without the lines in which nvidia-smi complains."""

    part: Part
    lost: list[str]  # what it said of each GPU that it could not reach

    @property
    def lines(self) -> Iterator[tuple[int, str]]:
        numbered = zip(self.part.lines, self.part.text.split("\n"), strict=False)
        return (
            (number, line) for number, line in numbered if line.strip(" \t,;") and not line.startswith(("#", "```"))
        )

    @property
    def has_no_header(self) -> bool:
        first = next(self.lines, (0, ""))[1]
        return begins_output(first) or (bool(self.lost) and not first)


def as_printed(text: str) -> str:
    """Without what a chat or a wiki does to blanks, which would hide a host's name before a line."""
    return re.sub(rf"(?m)^[ \t]++(?={_LED_BY_A_NAME})", "", text.replace("\xa0", " "))


def refuse_failed(text: str, name: str) -> None:
    if (failed := _FAILED.match(text)) and "GPU-" not in text:
        raise _no_card(name, failed[1].strip())


def _no_card(name: str, said: str) -> InputError:
    quote = said and f" It says: {said[:120]!r}."
    return InputError(f"{name} lists no card.{quote} Use the output of `nvidia-smi -L`, once the driver answers.")


def lacks_its_header(part: Part, text: str) -> bool:
    """Whether the line above its first row is as wide as that: a header with unknown headings, and no banner."""
    *above, first = ["", *filter(str.strip, text.split("\n", part.lines[0])[: part.lines[0]])]
    widths = {sum(bool(cell.strip()) for cell in re.split(r"[,;\t]", line)) for line in (*above[-1:], first)}
    return bool(_VALUES.search(first)) and len(widths) == 1 and widths != {1} and "nvidia-smi" not in above[-1]


def begins_output(line: str) -> bool:
    """Of the forms that have no header."""
    is_values = not line.lstrip().startswith(("{", '["', "[{")) and (_VALUES.search(line) or _LOST_VALUE.search(line))
    return bool(is_values or _LISTED.match(line) or _QUERIED.match(line) or _COMPLAINT.match(line))


def as_output(part: Part) -> Output:
    text = re.sub(COLOUR, "", part.text)
    if is_export(text) and not _COMPLAINT.match(text):  # any such line is in a cell
        return Output(part._replace(text=text), [])
    lost = [line[0].strip() for line in _COMPLAINT.finditer(text) if line["lost"]]
    return Output(part._replace(text=_COMPLAINT.sub("", text)), lost)


def warn_of_lost(lost: Sequence[tuple[str | None, str]], name: str) -> None:
    """`lost` has each GPU's host, if that is known, and what nvidia-smi said of it."""
    if lost:
        hosts = list(dict.fromkeys(host for host, _ in lost if host))
        warn(
            "import.lost-gpus",
            Subject("hosts", *hosts) if hosts else Subject("input", name),
            f"{name}: nvidia-smi has lost {count_of(len(lost), 'GPU')}{f' of {some_of(hosts)}' if hosts else ''}: "
            f"{lost[0][1][:120]!r}. Such a card stays where it was.",
            "Import the host's kernel log, which dates the failure.",
        )


def read_outputs(outputs: Sequence[Output], name: str) -> Grid:
    """All in one grid, since a table for each of a fleet's hosts would take minutes."""
    check_size(name, sum(output.part.text.count("\n") for output in outputs), 1)
    rows: list[_Row] = []
    bare = []
    for output in outputs:
        first = next(output.lines, (0, ""))[1]
        if first and output.part.hosts[1:]:
            hosts = some_of(output.part.hosts, 3)
            remedy = "Check that each host ran nvidia-smi itself. With `clush -b`, leave out -L."
            raise InputError(f"{name} gives the same cards for {hosts}. {remedy}")
        if _QUERIED.match(first):
            rows += _queried(output.part)
        elif _LISTED.match(first):
            rows += _listed(output)
        elif output.has_no_header:
            bare.append(output)
        else:
            rows += _under_header(output, name)
    rows = sorted(rows + _told_by_content(bare, name), key=lambda row: row.line)
    if not rows:
        raise _no_card(name, next((output.lost[0] for output in outputs if output.lost), ""))
    headings = list(dict.fromkeys(["uuid", *(heading for row in rows for heading in row.cells)]))
    check_size(name, len(rows), len(headings))
    columns = to_columns(name, ([row.cells.get(heading) for heading in headings] for row in rows), len(headings))
    return Grid(headings, columns, 1, [row.line for row in rows])


def _listed(output: Output) -> Iterator[_Row]:
    for number, line in output.lines:
        if not _SLICE.match(line):
            card = _LISTED.match(line)
            cells = {key: cell for key, cell in card.groupdict().items() if cell} if card else {"other text": line}
            yield _Row(number, cells)


def _queried(part: Part) -> list[_Row]:
    """It gives no index: `Minor Number` is that of the device file. Virtual GPUs follow with UUIDs of their own."""
    rows: list[_Row] = []
    line = position = 0
    for field in _FIELD.finditer(part.text):
        line, position = line + part.text.count("\n", position, field.start()), field.start()
        group = str(field.lastgroup)
        if (key := group.rstrip("_")) == "pci_bus_id":
            rows.append(_Row(part.lines[line], {}))
        if rows:
            rows[-1].cells.setdefault(key, field[group])
    return rows


def _under_header(output: Output, name: str) -> Iterator[_Row]:
    (_, headings), *rows = _split(output, name) or [(0, [])]
    for number, cells in rows:
        if len(cells) > len(headings):
            raise InputError(f"{name}, row {number}: there are more cells than its header has. Query fewer fields.")
        if cells != headings:
            yield _Row(number, dict(zip(headings, cells, strict=False)))


def _split(output: Output, name: str) -> list[tuple[int, list[str]]]:
    lines = list(output.lines)
    separator = max(",;\t", key=lines[0][1].count) if lines else ","
    try:
        return [
            (number, next(csv.reader([line], delimiter=separator, skipinitialspace=True))) for number, line in lines
        ]
    except csv.Error as error:
        raise InputError(f"{name} is not the output of nvidia-smi ({error}). Check the file.") from None


def _told_by_content(outputs: Sequence[Output], name: str) -> list[_Row]:
    """Rows with no header. Those of one width are taken to have the same fields."""
    by_width = defaultdict(list)
    for at, output in enumerate(outputs):
        for number, cells in _split(output, name):
            if re.match(rf"{_LED_BY_A_NAME}|[\w.-]++\t", cells[0]):
                raise InputError(f"{name}, row {number}: it is unclear if {cells[0][:40]!r} names a host. Correct it.")
            by_width[len(cells)].append((at, len(output.lost), number, cells))
    check_size(name, 0, sum(by_width))
    rows = []
    for alike in by_width.values():
        outputs_of, lost, numbers, values = zip(*alike, strict=True)
        frame = pl.DataFrame({"output": outputs_of, "lost": lost})
        headings: list[str] = []
        for at, column in enumerate(to_columns(name, iter(values)), 1):
            fitting = _fields_like(frame.with_columns(cell=as_typed(pl.lit(trimmed(column)))))
            headings.append(next((field for field in fitting if field not in headings), f"column {at}"))
        rows += [
            _Row(number, dict(zip(headings, row, strict=True))) for number, row in zip(numbers, values, strict=True)
        ]
    return rows


def _fields_like(column: pl.DataFrame) -> Iterator[str]:
    yield from (field for field, pattern in _TOLD_BY.items() if column["cell"].str.contains(pattern).any())
    # Of small numbers, only those that count up from 0 on most hosts are an index. A lost GPU leaves a gap.
    number = pl.col("cell").cast(pl.UInt8, strict=False).cast(pl.Int64)
    hosts = column.group_by("output").agg(
        rises=number.is_not_null().all() & (number.diff() > 0).all(),
        has_no_gap=number.max() < pl.len() + pl.first("lost"),
    )
    if hosts["rises"].all() and 2 * hosts["has_no_gap"].sum() >= hosts.height:
        yield "index"
