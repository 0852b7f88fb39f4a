"""Finding the few records of interest in a stream of blocks, without ever splitting it into lines."""

import codecs
import itertools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hearank.core import InputError
from hearank.core.encodings import detect_encoding
from hearank.sources.logs.messages import FIRST_OF_THREE, NEEDLES

MAX_RECORD = 4 * 2**20
_LOOK_BACK = 1024  # bytes, from the last line of a message to its first
_SAMPLES = 500  # the gap between sampled lines is this fraction of the log so far

_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_MINUTE_OR_DELTA = re.compile(rb"^\[([A-Z][a-z]{2} ?[ 0-9]?[0-9] [0-9]{2}:[0-9]{2})\]|^\[ *\+[0-9.]+\]", re.MULTILINE)
_FIELD = re.compile(r"^ *(__REALTIME_TIMESTAMP|_HOSTNAME|_TRANSPORT|SYSLOG_IDENTIFIER)=(.*)", re.MULTILINE)
_MESSAGE_FIELD = re.compile(r"^ *MESSAGE(?:=|\n.{1,8}?\x00+)(.*(?:\n(?! *[A-Z_0-9]+[=\n]).*)*)", re.MULTILINE)
_DECODER = json.JSONDecoder(strict=False)  # unlike msgspec, it takes control characters, and text after the value


@dataclass(frozen=True)
class Form:
    """How a log is cut into records, and how one is written as a plain line with its time and host in front."""

    opener: bytes  # stands on the first line of each record, or ends the line before it
    to_line: Callable[[str], str]
    needles: tuple[bytes, ...] = NEEDLES

    def start_of(self, block: bytes, position: int) -> int:
        return block.rfind(b"\n", 0, block.rfind(self.opener, 0, position) + 1) + 1


def scan(blocks: Iterator[bytes], name: str) -> Iterator[tuple[str, bool]]:
    """Lines in order, each with whether it holds a needle. The others are a sample, which shows the months go by."""
    head = next(blocks, b"")
    blocks = itertools.chain([head], blocks)
    if head.startswith(b"LPKSHHRH"):
        raise InputError(f"{name} is a binary journal. Import the output of `journalctl -o json --file {name}`.")
    # Any other log is taken as UTF-8, since a stray byte in one line says nothing of the rest.
    if (encoding := detect_encoding(head[:4096])).startswith(("utf_16", "utf_32")):
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding, errors="replace"))
        head = next(blocks, b"")
        blocks = itertools.chain([head], blocks)
    if b"\r" in head:
        blocks = (block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for block in blocks)
    form = _form_of(head[:8192].removeprefix(codecs.BOM_UTF8).replace(b"\r", b""))
    before, minute, size = b"", [b""], 0
    for block in _whole_records(blocks, form, name):
        if b"\x1b" in block:
            block = _COLOUR.sub(b"", block)
        if b"\xa0" in block:  # pasted from a web page
            block = block.replace("\N{NO-BREAK SPACE}".encode(), b" ")
        if minute[0] or (size == 0 and _MINUTE_OR_DELTA.search(block[:8192])):
            block = _spell_out_minutes(block, minute)
        hits = dict(span for needle in form.needles for span in _records_with(needle, block, form))
        sampled = _sample(block, size) if form is _LINES else []
        for start in sorted({*hits, *sampled}):
            if start not in hits:
                yield block[start : start + 80].partition(b"\n")[0].decode(errors="replace"), False
                continue
            record = block[start : hits[start]]
            if form is _LINES and b"NVRM: fallen" in record:
                record = _with_first_line(record, (before + block[max(0, start - _LOOK_BACK) : start])[-_LOOK_BACK:])
            yield form.to_line(record.decode(errors="replace")), True
        before, size = (before + block[-_LOOK_BACK:])[-_LOOK_BACK:], size + len(block)


def _whole_records(blocks: Iterator[bytes], form: Form, name: str) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        block = rest + block
        cut = form.start_of(block, len(block))
        if cut:
            yield block[:cut]
        rest = block[cut:].lstrip(b"\x00")  # a crash, or rotation by truncating, leaves any amount of these
        if len(rest) > MAX_RECORD:
            raise InputError(f"{name} has a line over the limit of {MAX_RECORD >> 20} MiB. Check that it is a log.")
    yield rest


def _records_with(needle: bytes, block: bytes, form: Form) -> Iterator[tuple[int, int]]:
    """The start and end of each."""
    end = 0
    while (position := block.find(needle, end)) >= 0:
        if (end := block.find(form.opener, position)) < 0:
            end = len(block)
        yield form.start_of(block, position), end


def _sample(block: bytes, size_before: int) -> Iterator[int]:
    """Every line at first, since a quiet log may span years in a few. Later, ever fewer."""
    start = 0
    while True:
        yield start
        if not (start := block.find(b"\n", start + (size_before + start) // _SAMPLES) + 1):
            return


def _with_first_line(last: bytes, before: bytes) -> bytes:
    """Only the first line names the GPU, and often only it has a time."""
    if (position := before.rfind(FIRST_OF_THREE)) < 0:
        return last
    start = before.rfind(b"\n", 0, position) + 1
    prefix, _, ending = last.rpartition(b"NVRM")
    if prefix.strip() and prefix != before[start:position]:  # another host's, or another time's
        return last
    return before[start:].partition(b"\n")[0] + b" NVRM" + ending


def _spell_out_minutes(block: bytes, minute: list[bytes]) -> bytes:
    """`dmesg -H` gives the time only when the minute changes. `minute` carries it from block to block."""

    def spell(stamp: re.Match[bytes]) -> bytes:
        minute[0] = stamp[1] or minute[0]
        return b"[" + minute[0] + b"]"

    return _MINUTE_OR_DELTA.sub(spell, block)


def _from_json(record: str) -> str:
    try:
        # A record of `dmesg -J` is cut below its opening brace.
        fields, _ = _DECODER.raw_decode("{" + record if '"pri":' in record[:40] else record[record.index("{") :])
        if "msg" in fields and "MESSAGE" not in fields:
            # Reading from a file, dmesg 2.38 runs each message on to the end of the buffer.
            return _without_surrogates(
                f"[{fields.get('time')}] " + re.split(r"\n<[0-9]+>\[", fields["msg"], maxsplit=1)[0]
            )
        message = fields["MESSAGE"]
        return _journal_line(fields, message if isinstance(message, str) else bytes(message).decode(errors="replace"))
    except (ValueError, KeyError, TypeError, RecursionError):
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


_LINES = Form(b"\n", str)
# journalctl writes a message with stray bytes as a list of their values.
_JSON_NEEDLES = (*NEEDLES, b'"MESSAGE":[', b'"MESSAGE": [', b'"MESSAGE" : [')
_FORMS = {
    rb'\A\s*\{\s*"dmesg"': Form(b'"pri":', _from_json),
    rb"^\{\n\s+\"": Form(b"\n{", _from_json, _JSON_NEEDLES),
    rb'^(data: |\x1e)? *\{ ?"': Form(b"\n", _from_json, _JSON_NEEDLES),
    rb"^__CURSOR=": Form(b"__CURSOR=", _from_fields),
    rb"^\S.* \[s=[0-9a-f]+;": Form(b" [s=", _from_fields),
}


def _form_of(head: bytes) -> Form:
    return next((form for sign, form in _FORMS.items() if re.search(sign, head, re.MULTILINE)), _LINES)
