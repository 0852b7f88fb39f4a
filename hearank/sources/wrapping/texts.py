"""Unwrapping a whole text. Its reader says how content begins, and so what is a banner."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from hearank.core import InputError, some_of
from hearank.sources.wrapping.marks import (
    CHATTER,
    OF_SLURM,
    find_header,
    is_header,
    is_title,
    mark_of,
    opens_with_name,
    split_prefix,
    uncoloured,
)
from hearank.sources.wrapping.peel import Hosts, Peel
from hearank.sources.wrapping.streams import HEAD, Piece, cut_at_marks

MAX_BANNER = 300  # lines
_SLURMS_ERROR = re.compile(OF_SLURM)
_Lines = list[tuple[int, str]]  # each with its number
_IsContent = Callable[[str], object]


class Part(NamedTuple):
    hosts: Hosts
    text: str
    lines: Sequence[int]  # the number that each of its lines had in the file


class Unwrapped(NamedTuple):
    parts: list[Part]  # at least one, in the order in which their hosts first spoke
    peel: Peel


def unwrap(text: str, name: str, is_content: _IsContent, host: str | None = None) -> Unwrapped:
    """Each host's output, from its first line that `is_content`: what stands above that is a banner.

    A text that is not wrapped comes back as one part. `host` is the user's, for output that names none.
    """
    peel, head = Peel(name, host), without_colour(text[:HEAD]).split("\n")[:MAX_BANNER]
    first = next((at for at, line in enumerate(head) if _is_said(line, is_content)), len(head))
    opening = "\n".join(head).encode(errors="replace")
    header_at = find_header(opening)
    has_headers = header_at is not None and header_at <= first
    has_lone_names = 0 < first < len(head) and opens_with_name(opening)
    if has_headers or has_lone_names or _is_prefixed(head, is_content):
        parts = _parts(cut_at_marks([text.encode(errors="replace")], peel, lone_names=has_lone_names), is_content, peel)
    else:
        parts = [_bare(text, first if first < len(head) else 0, peel)]
    if not any(part.text and not part.text.isspace() for part in parts) and (peel.dropped or not parts):
        raise peel.refusal()
    return Unwrapped([part._replace(hosts=part.hosts or ((host,) if host else ())) for part in parts], peel)


def unwrap_one(text: str, name: str, is_content: _IsContent) -> tuple[Part, Peel]:
    """For what tells of a whole cluster, whichever host printed it."""
    parts, peel = unwrap(text, name, is_content)
    if peel.unanswered and parts[0].hosts:  # what stands under a title may be more rows of the one output
        parts, peel = unwrap(without_titles(text, parts[0].lines[0]), name, is_content)
    return only_part(parts, name), peel


def without_titles(text: str, first: int) -> str:
    """Blank the lines like `### pod2 ###`. From line number `first` on, one that holds only a name is content."""
    lines = enumerate(text.split("\n"), 1)
    return "\n".join("" if is_title(line, lone_names=number < first) else line for number, line in lines)


def only_part(parts: Sequence[Part], name: str) -> Part:
    if len(parts) > 1 and len({part.text.strip() for part in parts}) > 1:
        hosts = some_of([host for part in parts for host in part.hosts], 3)
        raise InputError(f"{name} holds different outputs, of {hosts}. Run the command on one host.")
    return parts[0]


def is_noise(line: str) -> bool:
    """Whether it looks like a line of a shell or its tools."""
    mark = mark_of(line)
    return bool(CHATTER.match(split_prefix(line)[1]) or (mark and (mark["complaint"] or is_header(mark))))


def _parts(pieces: Iterable[Piece], is_content: _IsContent, peel: Peel) -> list[Part]:
    outputs: dict[Hosts, _Lines] = defaultdict(list)
    for hosts, lines in _sections(pieces):
        is_prefixed = _is_prefixed([line for _, line in lines[:MAX_BANNER]], is_content)
        for speakers, output in _by_prefix(lines, peel) if is_prefixed else [(hosts, lines)]:
            outputs[speakers] += _from_content(output, speakers, is_content, peel)
    return [_part(hosts, lines) for hosts, lines in outputs.items() if lines]


def _sections(pieces: Iterable[Piece]) -> Iterator[tuple[Hosts, _Lines]]:
    number = 1
    for _, section in itertools.groupby(pieces, lambda piece: piece.section):
        lines: _Lines = []
        for piece in section:
            texts = piece.content.decode(errors="replace").split("\n")[:-1]
            lines += enumerate(texts, number + piece.skipped)
            number += piece.skipped + len(texts)
        yield piece.hosts, lines


def _by_prefix(lines: _Lines, peel: Peel) -> list[tuple[Hosts, _Lines]]:
    outputs = defaultdict(list)
    for number, line in lines:
        names, rest = split_prefix(line)
        outputs[names].append((number, rest))
    return [(peel.expand(names), output) for names, output in outputs.items()]


def _from_content(lines: _Lines, hosts: Hosts, is_content: _IsContent, peel: Peel) -> _Lines:
    kept: _Lines = []
    for number, line in lines:
        if (kept or is_content(line)) and not CHATTER.match(line):
            kept.append((number, line))
        else:
            peel.drop(line)
    if not kept and (said := [line for _, line in lines if line.strip()]):
        peel.miss(hosts, said[-1])
    return kept


def _bare(text: str, first: int, peel: Peel) -> Part:
    """Free text may quote anything, so only Slurm's errors are sought between the first line and the last."""
    *banner, text = text.split("\n", first)
    text, trailing = _without_trailing_noise(text)
    part, errors = _without_slurms_errors(Part((), text, range(first + 1, first + text.count("\n") + 2)))
    for line in (*banner, *errors, *trailing):
        if not peel.takes(line):
            peel.drop(line)
    return part


def _without_trailing_noise(text: str) -> tuple[str, list[str]]:
    """The text may be huge, so it is not split. A line with an unpaired quote may close a cell of several lines."""
    end, trailing = len(text), list[str]()
    while end and len(trailing) < MAX_BANNER:
        start = text.rfind("\n", 0, end - 1) + 1
        line = text[start:end].rstrip("\n")
        if line.strip() and (line.count('"') % 2 or not is_noise(without_colour(line[:HEAD]))):
            break
        end, trailing = start, [line, *trailing]
    return (text[:end], trailing) if "".join(trailing).strip() else (text, [])


def _without_slurms_errors(part: Part) -> tuple[Part, list[str]]:
    if not (_SLURMS_ERROR.match(part.text) or re.search(f"\n{OF_SLURM}", part.text)):
        return part, []
    lines = list(zip(part.lines, part.text.removesuffix("\n").split("\n"), strict=False))
    kept = [(number, line) for number, line in lines if not _SLURMS_ERROR.match(line)]
    return _part((), kept), [line for _, line in lines if _SLURMS_ERROR.match(line)]


def _is_prefixed(lines: Sequence[str], is_content: _IsContent) -> bool:
    """Whether the content begins behind a host's name, and most lines from there on have one."""
    if not any(split_prefix(line)[0] for line in lines):  # which is quicker to see
        return False
    below = itertools.dropwhile(lambda line: not _is_said(line, is_content), lines)
    split = [split_prefix(line) for line in below if line.strip() and not is_noise(line)]
    named = sum(names is not None for names, _ in split)
    return 2 * named > len(split) and bool(split[0][0] and is_content(split[0][1]))


def _is_said(line: str, is_content: _IsContent) -> bool:
    return bool(is_content(line) or is_content(split_prefix(line)[1])) and not is_noise(line)


def _part(hosts: Hosts, lines: _Lines) -> Part:
    return Part(hosts, "".join(f"{line}\n" for _, line in lines), [number for number, _ in lines])


def without_colour(text: str) -> str:
    return uncoloured(text.encode(errors="replace")).decode() if "\x1b" in text else text
