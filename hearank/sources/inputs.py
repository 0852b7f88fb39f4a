"""Opening what a user names: a file or standard input, packed or not."""

import io
import itertools
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xopen import xopen

from hearank.core import InputError

STANDARD_INPUT = Path("-")
MAX_BYTES = 256 * 2**20  # of a file that is read whole, once unpacked
ZIP_START = b"PK\x03\x04"
_BLOCK = 2**17  # small enough to stay in the processor's cache
# Text packs some tenfold, and a flood of one message a hundredfold. Only a bomb goes beyond.
_MAX_RATIO, _RATIO_CHECKED_FROM = 500, 64 * 2**20


@dataclass(frozen=True)
class InMemory:
    name: str
    content: bytes


Input = Path | InMemory


def name_of(path: Input) -> str:
    if isinstance(path, InMemory):
        return path.name
    return "standard input" if path == STANDARD_INPUT else str(path).encode(errors="replace").decode()


def read_files(path: Input) -> Iterator[tuple[str, Iterator[bytes]]]:
    """The file's name and its content, unpacked a block at a time. A zip gives each of the files in it."""
    name = name_of(path)
    with explaining(name), io.BufferedReader(_open(path)) as file:
        meter = _Meter(file)
        head, blocks = peek(_unpack(meter, name, meter))
        if not head.startswith(ZIP_START):
            yield name, blocks
            return
        content = join_blocks(blocks, name)  # a zip is read from its end, and a pipe cannot seek
        archive = zipfile.ZipFile(io.BytesIO(content))
        if "[Content_Types].xml" in archive.namelist():  # a workbook
            yield name, iter([content])
            return
        for member in archive.infolist():
            # zipfile unpacks the other methods with no bound on memory.
            if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(f"{name} has a password, or is packed in an unusual way. Unzip it first.")
            if not member.is_dir() and not member.filename.startswith("__MACOSX/"):
                inner_name = f"{name}/{member.filename}"
                yield inner_name, _unpack(archive.open(member), inner_name, meter)


def read_whole(path: Input) -> bytes:
    contents = [join_blocks(blocks, name) for name, blocks in itertools.islice(read_files(path), 2)]
    if len(contents) != 1:
        raise InputError(f"{name_of(path)} is a zip that holds no file, or several. Unzip it, and name one table.")
    return contents[0]


def peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first block, and all of them."""
    head = next(blocks, b"")
    return head, itertools.chain([head], blocks)


def _open(path: Input) -> Any:
    if isinstance(path, InMemory):
        return io.BytesIO(path.content)
    return sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb")


class _Meter(io.BufferedIOBase):
    """Counts a file's bytes, packed and unpacked. It has no name, so xopen goes by content and not by extension."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.file, self.peek, self.readable = file, file.peek, file.readable  # type: ignore[method-assign]
        self.packed = self.unpacked = 0

    def read(self, size: int | None = _BLOCK) -> bytes:
        data = self.file.read(min(size or 0, _BLOCK))  # an unpacker that read far ahead would hide a bomb's ratio
        self.packed += len(data)
        return data


def _unpack(file: Any, name: str, meter: _Meter) -> Iterator[bytes]:
    with explaining(name), xopen(file, "rb", threads=0) as content:
        while block := content.read(_BLOCK):
            meter.unpacked += len(block)
            if meter.unpacked > max(_RATIO_CHECKED_FROM, _MAX_RATIO * meter.packed):
                problem = f"{name} unpacks to over {_MAX_RATIO} times its size, which is the limit."
                raise InputError(f"{problem} If it is sound, unpack it first.")
            yield block


def join_blocks(blocks: Iterable[bytes], name: str) -> bytes:
    content = io.BytesIO()
    for block in blocks:
        if content.tell() + len(block) > MAX_BYTES:
            raise InputError(f"{name} is over the limit of {MAX_BYTES >> 20} MiB. Import it in parts.")
        content.write(block)
    return content.getvalue()


@contextmanager
def explaining(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except zipfile.BadZipFile as error:
        raise InputError(f"{name} is not a sound xlsx or zip file ({error}). Copy it again.") from error
    except Exception as error:  # each unpacker has errors of its own, and which ones xopen uses depends on the machine
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {name}: {reason}. Check the path.") from error
        raise InputError(f"{name} is damaged or cut short ({error}). Copy it again.") from error
