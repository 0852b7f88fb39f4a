"""Making plain tables of sacct's forms, which escape nothing or nest everything."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from hearank.core import InputError, Subject, count_of, some_of, warn
from hearank.sources.slurm.parsable import Parsable, marked_rows
from hearank.sources.tables.delimited import split_lines
from hearank.sources.tables.table import check_size
from hearank.sources.wrapping import Part, unwrap_one

COLUMNS = "Cluster,JobIDRaw,Submit,Start,End,State,ExitCode,NodeList,AllocTRES"
EXPORT = (
    'SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S 2025-01-01 -E now --delimiter="|$RANDOM$RANDOM$$|" '
    "-o Cluster,JobID,JobIDRaw,Start,End,State,NodeList,AllocTRES,FailedNode,User,JobName "
    "(before Slurm 23.02, without FailedNode)."
)
_MARK = re.compile(r"\w+(\|[0-9]+\|)")  # the delimiter of `EXPORT`, after the first heading
_JSON = re.compile(r'\s*\{\s*("|$)')
_HEADERLESS = re.compile(r"[^|]*\|[0-9]+\|([0-9]{9,10}|[0-9]{4}-[^|]+)\|")


class _Times(msgspec.Struct):
    start: int | None = None
    end: int | None = None


class _State(msgspec.Struct):
    current: str | list[str]  # from 23.11 on, a base state and then flags


class _Resource(msgspec.Struct):
    type: str
    name: str | None = None
    count: int | None = None  # null for what is not measured, such as energy


class _Resources(msgspec.Struct):
    allocated: list[_Resource] = []


class _Leader(msgspec.Struct):
    job_id: int | None = None  # 0 for an ordinary job


class _Number(msgspec.Struct):
    number: int = 0
    set: bool = True


class _Array(msgspec.Struct):
    job_id: int | None = None  # 0 for an ordinary job
    task_id: int | _Number | None = None


class _Job(msgspec.Struct):
    job_id: int
    time: _Times
    state: _State
    nodes: str | None = None
    cluster: str | None = None
    failed_node: str | None = None
    user: str | None = None
    name: str | None = None
    tres: _Resources = msgspec.field(default_factory=_Resources)
    het: _Leader | None = None
    array: _Array = msgspec.field(default_factory=_Array)

    @property
    def id(self) -> str:
        """As `JobID` has it."""
        task = self.array.task_id
        task = _Number(task) if isinstance(task, int) else task
        if self.array.job_id and task and task.set:
            return f"{self.array.job_id}_{task.number}"
        leader = self.het and self.het.job_id
        return f"{leader}+{self.job_id - leader}" if leader and leader <= self.job_id else str(self.job_id)


class _Reply(msgspec.Struct):
    jobs: list[_Job]
    errors: list[dict[str, object]] = []


class Plain(NamedTuple):
    text: str
    lines: Sequence[int] = ()  # the number that each of its lines had in the file, if they differ
    skipped: Mapping[str, int] = {}  # by what they are
    is_forgeable: bool = False  # a line of someone's text may have been taken for a row


def as_table(text: str, name: str) -> Plain:
    """Text that is not sacct's comes back as it is."""
    part, peel = unwrap_one(text, name, _begins)
    first = next((line.strip() for line in split_lines(part.text, name) if line.strip()), "")
    if _JSON.match(first) and re.search(r'"(time|meta)"\s*:\s*\{', part.text):
        peel.report()
        return Plain(_from_json(part.text, name))
    if _HEADERLESS.match(first) and first.count("|") >= COLUMNS.count(","):
        peel.report()
        header = "|".join(f"{COLUMNS},FailedNode".split(",")[: first.count("|") + 1])
        return Plain(f"{header}\n{part.text}", [0, *part.lines])
    if _is_header(first):
        peel.report()
        return _from_parsable(part, name, first)
    return Plain(text)


def _begins(line: str) -> bool:
    return bool(_JSON.match(line) or _HEADERLESS.match(line) or _is_header(line))


def _is_header(line: str) -> bool:
    return "|" in line and '"' not in line and bool(re.search(r"(?i)(^|\|)JobID(Raw)?(\||\s*$)", line))


def with_pipes(printed: bytes, delimiter: str) -> bytes:
    """Output whose last column is a job's name, which can forge no row since its user cannot know the delimiter."""
    if delimiter not in (text := printed.decode(errors="replace")):
        return printed
    rows = (line.split(delimiter) for line in text.split("\n") if delimiter in line)
    return "".join("|".join([*cells, re.sub(r"\W", "_", name)]) + "\n" for *cells, name in rows).encode()


def _from_parsable(part: Part, name: str, header: str) -> Plain:
    mark = found[1] if (found := _MARK.match(header)) else None
    check_size(name, 0, len(headings := header.split(mark or "|")))
    text, form = part.text.replace('"', "'"), Parsable(headings)
    if not (mark or form.has_free_text):
        return Plain(text, part.lines)

    lines = [line.strip() for line in split_lines(text, name)]
    rows = marked_rows(lines, mark, len(headings)) if mark else list(form.rows(lines))
    if len(rows[last := max(at for at, cells in enumerate(rows) if cells)]) < len(headings) - (not headings[-1]):
        raise InputError(
            f"{name}, row {part.lines[last]}: the last row was cut short. Export again, or delete that row."
        )
    if doubted := [str(part.lines[at]) for at in form.ambiguous_rows]:
        message = f"{name}: skipped {count_of(len(doubted), 'row')} whose free text reads like other columns: "
        warn("import.jobs-ambiguous", Subject("input", name), f"{message}{some_of(doubted)}.", f"Export with: {EXPORT}")
    strays = sum(map(bool, lines)) - sum(map(bool, rows)) if mark else form.stray_lines
    skipped = {"further line(s) of users' text": strays, "in doubt": len(doubted)}
    return Plain("".join(map(_on_one_line, rows)), part.lines, skipped, is_forgeable=not mark)


def _on_one_line(cells: list[str]) -> str:
    """A name is only hashed, so one piece of it will do."""
    line = "|".join(cells)
    if line.count("|") >= len(cells) or "\n" in line or "\r" in line:
        line = "|".join(re.split("[\r\n]", cell)[0].rstrip("|").rpartition("|")[2] for cell in cells)
    return f"{line}\n"


def _from_json(text: str, name: str) -> str:
    try:
        reply = msgspec.json.decode(text, type=_Reply)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{name} is not the JSON of sacct: {error}. Export it again.") from None
    if reply.errors and not reply.jobs:
        raise InputError(
            f"{name} holds an error of sacct's, and no job: {str(reply.errors[0])[:200]}. Export it again."
        )
    rows = [
        {
            "cluster": job.cluster,
            "JobID": job.id,
            "JobIDRaw": str(job.job_id),
            "hosts": job.nodes,
            "start": job.time.start or None,
            "end": job.time.end or None,
            "state": job.state.current if isinstance(job.state.current, str) else ",".join(job.state.current),
            "failed_host": job.failed_node,
            "user": job.user,
            "name": job.name,
            "tres": ",".join(f"{one.type}/{one.name}={one.count}" for one in job.tres.allocated),
        }
        for job in reply.jobs
    ]
    return msgspec.json.encode(rows).decode() if rows else "job,hosts,start,end,state\n"
