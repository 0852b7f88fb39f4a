"""Lines that have been through Loki. All are written as logcli prints them: the time, the labels, and the line."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from hearank.core import InputError
from hearank.domain.placeholders import real_host

# No label is standard. The first of these that a line has names its host.
HOST_LABELS = ("host", "hostname", "host_name", "nodename", "node_name", "node", "k8s_node_name", "instance")
LABELS = r'^ +\{(?:[^\s{}"=]+="(?:[^"\\]|\\.)*",? ?)*\} *'
FABRIC_MANAGER = r"(?:nv|nvidia)-fabricmanager[\w.-]*"  # which repeats what the kernel says of NVSwitches
# A reply of query_range, or a part of it, or Grafana's download. Each is one document, often on one line.
DOCUMENT = re.compile(
    rb'\A\s*[\[{](?s:.*?)"(?:resultType"\s*:\s*"streams"|stream"\s*:\s*\{)|\A\s*\[\s*\{\s*"(?:line|labels)"'
)


def entry_line(time: object, labels: Mapping[str, object], line: object) -> str:
    """`time` is in ISO 8601, or in seconds since 1970, or in thousandths or billionths of them."""
    stamp = f"{digits[:10]}.{digits[10:] or 0}" if (digits := str(time)).isdecimal() else digits
    pairs = ", ".join(f"{name}={json.dumps(str(value), ensure_ascii=False)}" for name, value in labels.items())
    return f"{stamp} {{{pairs}}} {line}".encode(errors="replace").decode()  # JSON can interval half a character


def dated_lines(lines: pl.DataFrame) -> pl.Series:
    """`entry_line` for a frame of `time`, `host` and `text`."""
    labels = pl.format('host="{}"', pl.col("host").str.replace_all(r'["\\]', "")).fill_null("")
    stamp = pl.col("time").dt.convert_time_zone("UTC").dt.to_string("%FT%T%.6fZ").fill_null("")
    return lines.select(stamp + " {" + labels + "} " + pl.col("text").fill_null("")).to_series()


def document_lines(content: bytes, name: str) -> list[str]:
    """The entries of one document, or of several in a row, as paging with curl leaves them."""
    text, decoder, position = content.decode("utf-8-sig", "replace"), json.JSONDecoder(strict=False), 0
    lines: list[str] = []
    try:
        while found := re.compile(r"\S").search(text, position):
            document, position = decoder.raw_decode(text, found.start())
            lines += _entries(document)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} is not a whole reply of Loki's ({error}). Export it again.") from None
    return lines


def _entries(part: Any) -> Iterator[str]:
    if isinstance(part, list):
        for item in part:
            yield from _entries(item)
    elif "values" in part:
        yield from (entry_line(time, part["stream"], line) for time, line, *_ in part["values"])
    elif "line" in part:
        yield entry_line(part["timestamp"], part.get("fields") or part.get("labels") or {}, part["line"])
    else:
        yield from _entries(part["streams"] if "streams" in part else part.get("data", part)["result"] or [])


def host_in_labels(labels: pl.DataFrame) -> pl.DataFrame:
    values = (pl.col("labels").str.extract(rf'(?i)[{{, ]_?{name}="([^"]+)"') for name in HOST_LABELS)
    hosts = [value.str.replace(r"^([^:]+):[0-9]+$", "$1") for value in values]  # without a port
    return labels.with_columns(host=pl.coalesce(*map(real_host, hosts), *hosts))


def unwrap_record(entries: pl.DataFrame) -> pl.DataFrame:
    """Fluent Bit and Vector send a whole record in JSON as the `text`. It may name the `host`, and a program."""
    record = pl.when(pl.col("text").str.starts_with("{")).then("text")

    def field(*names: str) -> pl.Expr:
        return pl.coalesce(record.str.json_path_match(f"$.{name}") for name in names)

    return entries.select(
        text=pl.coalesce(field("MESSAGE", "message", "msg", "log"), "text"),
        host=pl.coalesce(real_host(field("_HOSTNAME", "HOSTNAME", "hostname", "host")), "host"),
        of_program=~field("SYSLOG_IDENTIFIER").fill_null("kernel").str.contains(f"^(?:kernel|{FABRIC_MANAGER})$"),
    )
