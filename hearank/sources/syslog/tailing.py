"""Reading on from where a file was left. It is known by its content, which renaming, copying and packing all keep.

Reading lines twice does no harm, so a file that is in any doubt is read from its start.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

_BLOCK = 4 * 2**20
_COMPARED = 512  # bytes


class Place(NamedTuple):
    head: str  # a digest of the file's first line
    offset: int  # in its unpacked bytes
    tail: str  # a digest of the bytes just before


def head_of(content: IO[bytes], folder: str) -> str:
    """Equal lines in the folders of two hosts are not the same lines."""
    return _digest(folder.encode(errors="replace") + b"/" + content.readline(_COMPARED))


def new_lines(content: IO[bytes], head: str, known: Iterable[Place]) -> Iterator[tuple[bytes, Place]]:
    """Blocks of whole lines from the furthest known place, each with the place after it. There is always one."""
    offset, before = _resume(content, known)
    while True:
        block = content.read(_BLOCK)
        block += content.readline(_BLOCK) if len(block) == _BLOCK else b""
        # A last line without its end is still being written, and `Xid 7` may yet become `Xid 79`.
        is_last = len(block) < _BLOCK or (len(block) < 2 * _BLOCK and not block.endswith(b"\n"))
        if is_last:
            block = block[: block.rfind(b"\n") + 1]
        offset, before = offset + len(block), (before + block[-_COMPARED:])[-_COMPARED:]
        yield block.strip(b"\0"), Place(head, offset, _digest(before))  # truncating under a writer leaves a hole
        if is_last:
            return


def _resume(content: IO[bytes], known: Iterable[Place]) -> tuple[int, bytes]:
    for _, offset, tail in sorted(known, reverse=True):
        content.seek(max(0, offset - _COMPARED))
        if _digest(before := content.read(min(offset, _COMPARED))) == tail:
            return offset, before
    return content.seek(0), b""


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=10).hexdigest()
