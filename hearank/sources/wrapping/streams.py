"""Cutting a stream of blocks at its marks, without splitting it into lines."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hearank.sources.wrapping.marks import MARK, find_header, is_header, opens_with_name, uncoloured
from hearank.sources.wrapping.peel import Hosts, Peel

HEAD = 2**17  # bytes, in which a wrapper must first show
_MARKS_LINES, _MARKS_BYTES = 10, 2**20  # at most, of one that the end of a block cuts
_ANSIBLES_VERDICT = re.compile(rb"non-zero return code(?=\r?\n)")  # it follows the last line without a break


class Piece(NamedTuple):
    """Those with the same `section` follow one another, and are one output."""

    section: int
    hosts: Hosts
    content: bytes
    skipped: int = 0  # lines of marks since the piece before


def split_stream(blocks: Iterator[bytes], peel: Peel) -> Iterator[Piece]:
    """A log, cut at its headers. One with none is left as it is: its reader sees to prefixes and `COMPLAINTS`."""
    head = next(blocks, b"")
    blocks, opening = itertools.chain([head], blocks), uncoloured(head[:HEAD])
    if (lone_names := opens_with_name(opening)) or find_header(opening) is not None:
        return cut_at_marks(blocks, peel, lone_names=lone_names)
    return (Piece(0, (), block) for block in blocks)


def cut_at_marks(blocks: Iterable[bytes], peel: Peel, *, lone_names: bool = False) -> Iterator[Piece]:
    """A mark begins with the end of the line before it. So `rest` begins with a byte that has been dealt with."""
    rest, section, skipped = b"\n", 0, 0
    hosts: Hosts = ()
    of_ansible = False

    def piece(content: bytes) -> Piece:
        return Piece(section, hosts, _ANSIBLES_VERDICT.sub(b"", content) if of_ansible else content, skipped)

    for block in itertools.chain(blocks, [None]):
        text = uncoloured(rest + (block if block is not None else b"" if rest.endswith(b"\n") else b"\n"))
        done, end = 0, len(text) - 1 if block is None else _before_last_lines(text)
        for mark in MARK.finditer(text):
            if mark.start() >= end:
                break
            if mark["complaint"] or is_header(mark, lone_names=lone_names):
                if mark.start() > done:
                    yield piece(text[done + 1 : mark.start() + 1])
                    skipped = 0
                done, skipped = mark.end(), skipped + mark[0].count(b"\n")
                if mark["complaint"]:
                    peel.note_complaint(mark, hosts)
                else:
                    section, hosts, of_ansible = section + 1, peel.note_header(mark), bool(mark["ansible"])
        if end > done:
            yield piece(text[done + 1 : end + 1])
            done, skipped = end, 0
        rest = text[done:]


def _before_last_lines(text: bytes) -> int:
    end = len(text)
    for _ in range(_MARKS_LINES):
        end = max(text.rfind(b"\n", 0, end), 0)
    return max(end, len(text) - _MARKS_BYTES)
