"""Opening what a user names: a file or standard input, packed or not, in whatever encoding it was saved."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hearank.core.errors import InputError

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
MAX_BYTES = 256 * 2**20  # of a file that is read whole, once unpacked
_BLOCK = 2**18  # small enough to stay in the processor's cache
# Text packs some tenfold, and a flood of one message a hundredfold. Only a bomb goes beyond.
_MAX_RATIO, _RATIO_CHECKED_FROM = 500, 64 * 2**20
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path).encode(errors="replace").decode()


def read_blocks(path: Path) -> Iterator[bytes]:
    """The content, unpacked, a block at a time."""
    with _opened(path) as file:
        head = file.read(_BLOCK)
        if head.startswith(b"\x28\xb5\x2f\xfd"):
            raise InputError(f"{name_of(path)} is packed with zstd. Pipe it through zstdcat, and name the file as -.")
        unpack = next((unpack for magic, unpack in _UNPACKERS.items() if head.startswith(magic)), None)
        if unpack is None:
            yield head
            yield from iter(lambda: file.read(_BLOCK), b"")
            return
        packed, size = _Resumed(head, file), 0
        with unpack(packed) as unpacked:
            while block := unpacked.read(_BLOCK):
                size += len(block)
                if size > max(_RATIO_CHECKED_FROM, _MAX_RATIO * packed.given):
                    raise InputError(
                        f"{name_of(path)} unpacks to over {_MAX_RATIO} times its size, which is the limit. "
                        "If it is sound, unpack it first."
                    )
                yield block


def read_whole(path: Path) -> bytes:
    content = io.BytesIO()
    for block in read_blocks(path):
        if content.tell() + len(block) > MAX_BYTES:
            raise InputError(f"{name_of(path)} is over the limit of {MAX_BYTES >> 20} MiB. Import it in parts.")
        content.write(block)
    return content.getvalue()


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    """Text with plain line ends and no byte-order mark."""
    try:
        text = content.decode(encoding or wide_encoding(content) or "utf-8")
    except LookupError:
        raise InputError(f"'{encoding}' is not an encoding. Give one such as cp1251 or shift_jis.") from None
    except ValueError as error:
        if encoding or wide_encoding(content):
            raise InputError(f"{name} cannot be read as text ({error}). Save it again as UTF-8.") from None
        # The 8-bit encodings agree on ASCII, so a wrong guess spoils only free text.
        log.warning("%s is not UTF-8, and was read as Windows-1252. If text looks wrong, give --encoding.", name)
        text = content.decode("cp1252", errors="replace")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def wide_encoding(content: bytes) -> str | None:
    """UTF-16 or UTF-32, as Excel and PowerShell write, if that is how the content begins."""
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    for text, zeros, encoding in ((0, 1, "utf-16-le"), (1, 0, "utf-16-be")):
        if content[zeros:8:2] == bytes(4) and all(content[text:8:2]):
            return encoding
    return None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with ExitStack() as stack:
            yield sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {name_of(path)}: {reason}. Check the path.") from error
        raise InputError(f"{name_of(path)} is damaged or cut short ({error}). Copy it again.") from error


class _Resumed:
    """A stream whose first bytes were already taken, since a pipe cannot seek back."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self.head, self.rest, self.given = io.BytesIO(head), rest, 0

    def read(self, size: int) -> bytes:
        data: bytes = self.head.read(size) or self.rest.read(size)
        self.given += len(data)
        return data
