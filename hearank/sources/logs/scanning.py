"""Finding the few records of interest in a stream of blocks, without ever splitting it into lines."""

import codecs
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from hearank.core import InputError
from hearank.core.encodings import detect_encoding
from hearank.sources.inputs import join_blocks, peek
from hearank.sources.logs import loki
from hearank.sources.wrapping import split_prefix

MAX_RECORD = 4 * 2**20
HEAD = 8192  # bytes that show a log's form
_GROUP = 4 * 2**20  # bytes that are searched at once, since each search has to be prepared anew
_SAMPLES = 500  # the gap between sampled lines is this fraction of the log so far

_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_FIELD = re.compile(r"^ *(__REALTIME_TIMESTAMP|_HOSTNAME|_TRANSPORT|SYSLOG_IDENTIFIER)=(.*)", re.MULTILINE)
_MESSAGE_FIELD = re.compile(r"^ *MESSAGE(?:=|\n.{1,8}?\x00+)(.*(?:\n(?! *[A-Z_0-9]+[=\n]).*)*)", re.MULTILINE)
# journalctl writes a message with stray bytes as a list of their values.
_AS_BYTES = ('"MESSAGE":[', '"MESSAGE": [', '"MESSAGE" : [')
_DECODER = json.JSONDecoder(strict=False)  # unlike msgspec, it takes control characters, and text after the value


@dataclass(frozen=True)
class Form:
    """How a log is cut into records, and how one is written as a plain line with its time and host in front."""

    opener: bytes  # stands on the first line of each record, or ends the line before it
    to_line: Callable[[str], str]

    def spelt(self, needles: Sequence[str]) -> list[str]:
        """The needles as they stand in a record."""
        if self.to_line is not _from_json:
            return list(needles)
        escaped = (json.dumps(needle)[1:-1] for needle in needles)
        return list(dict.fromkeys([*needles, *escaped, *_AS_BYTES]))

    def start_of(self, block: bytes, position: int) -> int:
        return block.rfind(b"\n", 0, block.rfind(self.opener, 0, position) + 1) + 1

    def end_of(self, block: bytes, position: int) -> int:
        return end if (end := block.find(self.opener, position)) >= 0 else len(block)


class Block(NamedTuple):
    output: int  # which of a file's it is of
    form: Form
    content: bytes  # whole records


class Found(NamedTuple):
    lines: pl.Series  # in order: those with a needle, and a sample of the others, which shows the months go by
    read: int  # how many there were in all


def as_utf8(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """With plain line ends and no byte-order mark. What is not UTF-16 or UTF-32 is UTF-8, whatever its stray bytes."""
    head, blocks = peek(blocks)
    if head.startswith(b"LPKSHHRH"):
        raise InputError(f"{name} is a binary journal. Import the output of `journalctl -o json --file {name}`.")
    if (encoding := detect_encoding(head[:4096])).startswith(("utf-16", "utf-32")):
        head, blocks = peek(text.encode() for text in codecs.iterdecode(blocks, encoding, errors="replace"))
    blocks = itertools.chain([next(blocks).removeprefix(codecs.BOM_UTF8)], blocks)
    return (block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for block in blocks) if b"\r" in head else blocks


def scan(blocks: Iterator[bytes], name: str, needles: Sequence[str]) -> Iterator[Found]:
    return (found for _, found in search(cut_into_records(blocks, name), needles))


def cut_into_records(blocks: Iterator[bytes], name: str, output: int = 0, head_size: int = HEAD) -> Iterator[Block]:
    head, blocks = peek(blocks)
    head = head[:head_size]
    if loki.DOCUMENT.search(head):
        return iter([as_block(loki.document_lines(join_blocks(blocks, name), name), output)])
    form = _form_of(head)
    return (Block(output, form, cleaned(block)) for block in _whole_records(blocks, form, name))


def as_block(entries: Iterable[str], output: int) -> Block:
    """Of a form that is read whole. An entry may have several lines."""
    text = "".join(entry.replace("\n", "\r") + "\n" for entry in entries)
    return Block(output, _ENTRIES, text.encode(errors="replace"))


def search(blocks: Iterator[Block], needles: Sequence[str], *, afresh: bool = False) -> Iterator[tuple[int, Found]]:
    """With the number of its output. The sample thins over all of them, unless each begins `afresh`."""
    size = latest = 0
    for group in _searched(blocks, needles):
        for output, same in itertools.groupby(group, lambda searched: searched[0].output):
            lines, read = list[str](), 0
            for (_, form, block), positions in same:
                size, latest = 0 if afresh and output != latest else size, output
                spans = dict(_sample(block, size, form)) | dict(_records_at(positions, block, form))
                records = [block[start : spans[start]].decode(errors="replace") for start in sorted(spans)]
                lines += records if form is _LINES else map(form.to_line, records)
                size, read = size + len(block), read + _count_lines(block)
            yield output, Found(pl.Series(lines, dtype=pl.String), read)


def _whole_records(blocks: Iterator[bytes], form: Form, name: str) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        block = rest + block
        cut = form.start_of(block, len(block))
        if cut:
            yield block[:cut]
        rest = block[cut:].lstrip(b"\x00")  # a crash, or rotation by truncating, leaves any amount of these
        if len(rest) > MAX_RECORD:
            raise InputError(
                f"{name} has a line over the limit of {MAX_RECORD >> 20} MiB: {rest[:40]!r}. Check that it is a log."
            )
    if rest:
        yield rest


def cleaned(block: bytes) -> bytes:
    if b"\x1b" in block:
        block = _COLOUR.sub(b"", block)
    if not block.isascii():  # a web page turns blanks into no-break ones
        block = block.decode(errors="replace").replace("\N{NO-BREAK SPACE}", " ").encode()
    return block


def _searched(blocks: Iterator[Block], needles: Sequence[str]) -> Iterator[Iterator[tuple[Block, list[int]]]]:
    """Groups of blocks, each block with the places of its needles. A thread searches one while the next is read."""

    def find(group: list[Block]) -> Iterator[tuple[Block, list[int]]]:
        spelt = {needle for form in {block.form for block in group} for needle in form.spelt(needles)}
        texts = pl.Series([block.content for block in group]).cast(pl.String)
        return zip(group, texts.str.find_many(sorted(spelt), leftmost=True).to_list(), strict=True)

    def next_group() -> list[Block]:
        group, size = [], 0
        while size < _GROUP and (block := next(blocks, None)):
            group.append(block)
            size += len(block.content)
        return group

    with ThreadPoolExecutor(1) as pool:
        earlier = None
        while group := next_group():
            later = pool.submit(find, group)
            if earlier:
                yield earlier.result()
            earlier = later
        if earlier:
            yield earlier.result()


def _records_at(positions: list[int], block: bytes, form: Form) -> Iterator[tuple[int, int]]:
    """The start and end of each."""
    end = 0
    for position in positions:
        if position >= end:
            end = form.end_of(block, position)
            yield form.start_of(block, position), end


def _sample(block: bytes, size_before: int, form: Form) -> Iterator[tuple[int, int]]:
    """Every record at first, since a quiet log may span years in a few. Later, ever fewer."""
    position = 0
    while position < len(block):
        end = form.end_of(block, position + 1)
        yield form.start_of(block, position + 1), end
        position = end + len(form.opener) + (size_before + end) // _SAMPLES


def _count_lines(block: bytes) -> int:
    return len(block) - len(block.replace(b"\n", b"")) + (not block.endswith(b"\n"))  # quicker than `count`


def _from_json(record: str) -> str:
    try:
        # A record of `dmesg -J` is cut below its opening brace.
        fields, _ = _DECODER.raw_decode("{" + record if '"pri":' in record[:40] else record[record.index("{") :])
        if "line" in fields:
            return loki.entry_line(fields["timestamp"], fields.get("labels") or {}, fields["line"])
        if "msg" in fields and "MESSAGE" not in fields:
            # Reading from a file, dmesg 2.38 runs each message on to the end of the buffer.
            return _without_surrogates(
                f"[{fields.get('time')}] " + re.split(r"\n<[0-9]+>\[", fields["msg"], maxsplit=1)[0]
            )
        message = fields["MESSAGE"]
        message = message if isinstance(message, str) else bytes(message).decode(errors="replace")
        relay = split_prefix(record)[0]
        return (f"{relay}: " if relay else "") + _journal_line(fields, message)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return record


def _from_fields(record: str) -> str:
    fields, message = dict(_FIELD.findall(record)), _MESSAGE_FIELD.search(record)
    stamp = record.partition(" [s=")[0] if "__REALTIME_TIMESTAMP" not in fields else None
    return _journal_line(fields, message[1], stamp) if message else ""


def _journal_line(fields: dict[str, object], message: str, stamp: str | None = None) -> str:
    micros = str(fields.get("__REALTIME_TIMESTAMP"))
    tag = fields.get("SYSLOG_IDENTIFIER") or fields.get("_TRANSPORT") or "kernel"
    stamp = stamp or f"{micros[:-6]}.{micros[-6:]}"
    return _without_surrogates(f"{stamp} {fields.get('_HOSTNAME') or ''} {tag}: {message}")


def _without_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()  # JSON can spell half a character


_LINES, _ENTRIES = Form(b"\n", str), Form(b"\n", lambda entry: entry.replace("\r", "\n"))
_FORMS = {
    rb'\A\s*\{\s*"dmesg"': Form(b'"pri":', _from_json),
    rb"^\{\n\s+\"": Form(b"\n{", _from_json),
    rb'^([\w.-]+: |\x1e)? *\{ ?"': Form(b"\n", _from_json),
    rb"^__CURSOR=": Form(b"__CURSOR=", _from_fields),
    rb"^\S.* \[s=[0-9a-f]+;": Form(b" [s=", _from_fields),
}


def _form_of(head: bytes) -> Form:
    return next((form for sign, form in _FORMS.items() if re.search(sign, head, re.MULTILINE)), _LINES)
