"""Making plain tables of sacct's forms, which escape nothing or nest everything."""

import re

import msgspec

from hearank.core import InputError
from hearank.sources.tables.delimited import split_lines

COLUMNS = "Cluster,JobIDRaw,Submit,Start,End,State,ExitCode,NodeList,AllocTRES"
EXPORT = (
    "SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S 2025-01-01 -E now -o Cluster,JobIDRaw,Start,End,State,NodeList,AllocTRES"
    ",FailedNode,User,JobName (before Slurm 23.02, without FailedNode)."
)
_FREE_TEXT = re.compile(r"(?i)JobName|.*Comment|SubmitLine|WorkDir|Constraints|Extra|Std(In|Out|Err)")
_HEADERLESS = re.compile(r"[^|]*\|[0-9]+\|([0-9]{9,10}|[0-9]{4}-[^|]+)\|")


class _Times(msgspec.Struct):
    start: int | None = None
    end: int | None = None


class _State(msgspec.Struct):
    current: str | list[str]  # a list from 23.11 on


class _Resource(msgspec.Struct):
    type: str
    name: str | None = None
    count: int | None = None  # null for what is not measured, such as energy


class _Resources(msgspec.Struct):
    allocated: list[_Resource] = []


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


class _Reply(msgspec.Struct):
    jobs: list[_Job]
    errors: list[dict[str, object]] = []


def as_table(text: str, name: str) -> str:
    """Any other text comes back as it is."""
    if re.match(r"\s*\{", text) and re.search(r'"(time|meta)"\s*:\s*\{', text):
        return _from_json(text, name)
    first = next((line.strip() for line in split_lines(text, name) if line.strip()), "")
    if _HEADERLESS.match(first) and first.count("|") >= COLUMNS.count(","):
        return "|".join(f"{COLUMNS},FailedNode".split(",")[: first.count("|") + 1]) + "\n" + text
    if re.search(r"\bJobID(Raw)?\b", first) and "|" in first and '"' not in first:
        return _from_parsable(text, name, first.split("|"))
    if re.match(r"\s*.*\bJobID.*\n[- ]+\n", text[:10_000]):
        raise InputError(f"{name} is sacct's table for people, which cuts cells short. Export it with: {EXPORT}")
    return text


def with_pipes(printed: bytes, delimiter: str) -> bytes:
    """Output whose last column is a job's name, which can forge no row since its user cannot know the delimiter."""
    if delimiter not in (text := printed.decode(errors="replace")):
        return printed
    rows = (line.split(delimiter) for line in text.split("\n") if delimiter in line)
    return "".join("|".join([*cells, re.sub(r"\W", "_", name)]) + "\n" for *cells, name in rows).encode()


def _from_parsable(text: str, name: str, headings: list[str]) -> str:
    """A job's name may hold quotes, pipes and line breaks. It is only hashed, so what it holds in excess is dropped."""
    free = next((at for at, heading in enumerate(headings) if _FREE_TEXT.fullmatch(heading)), None)

    def mended(line: str) -> str:
        if free == len(headings) - 1 and "|" not in line:
            return "\n"
        if free is None or (excess := line.count("|") + 1 - len(headings)) <= 0:
            return line
        cells = line.split("|")
        return "|".join(cells[:free] + cells[free + excess :])

    return "".join(map(mended, split_lines(text.replace('"', "'"), name)))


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
            "job": job.job_id,
            "hosts": job.nodes,
            "start": job.time.start or None,
            "end": job.time.end or None,
            "state": job.state.current if isinstance(job.state.current, str) else "".join(job.state.current[:1]),
            "failed_host": job.failed_node,
            "user": job.user,
            "name": job.name,
            "tres": ",".join(f"{one.type}/{one.name}={one.count}" for one in job.tres.allocated),
        }
        for job in reply.jobs
    ]
    return msgspec.json.encode(rows).decode() if rows else "job,hosts,start,end,state\n"
