"""Logs as CSV from Grafana, Kibana or Splunk. Each label has a column, except in Grafana's inspector, which has one."""

import csv
import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date

from hearank.core import InputError
from hearank.sources.logs.loki import entry_line

_GRAFANAS_LINE = ("line", "body")
_LINE = (*_GRAFANAS_LINE, "_raw", "message")
# Exact times first. What is left is in the browser's zone, unless "Formatted data" was off.
_EXACT = {
    "tsns": re.compile(r"([0-9]{19})"),
    "date": re.compile(r"([0-9-]{10}T[0-9:.]+(?:Z|[+-][0-9:]{4,5}))"),
    "id": re.compile(r"([0-9]{19})_.*"),
}
_GRAFANAS_TIME = ("time", "timestamp", "ts", "date")
_SHOWN = ("@timestamp", "_time", *_GRAFANAS_TIME)
_KIBANAS_TIME = re.compile(r"^([A-Za-z]{3} [0-9]{1,2}), ([0-9]{4}) @")
_SPLUNKS_TIME = re.compile(r"[0-9-]{10} [0-9:.]+ [A-Z]{3,5}")  # from its command line or API
_ELASTICS_HOSTS = {"host.name": "host_name", "host.hostname": "hostname", "kubernetes.node.name": "k8s_node_name"}
_HAS = r"""(?=(?:.*[,;\t])?[ "]*+(?:{})[ "]*+(?:[,;\t]|$))"""
_PAIRS = ("|".join(_GRAFANAS_LINE), "|".join(["tsns", *_GRAFANAS_TIME])), ("message", "@timestamp"), ("_raw", "_time")
_HEADER = re.compile(f"(?im)^(?:{'|'.join(_HAS.format(line) + _HAS.format(time) for line, time in _PAIRS)}).*")


def is_csv(head: str) -> bool:
    return bool(_HEADER.search(head))


def csv_lines(text: str, name: str) -> list[str]:
    """As logcli prints them. What stands above the header, such as `sep=,`, is passed over."""
    if not (header := _HEADER.search(text)):
        return text.splitlines()
    table = io.StringIO(text[header.start() :].rstrip().removesuffix("```"))
    rows = csv.reader(table, delimiter=max(",;\t", key=header[0].count), skipinitialspace=True, strict=True)
    try:
        headings, lines = [heading.strip().lower() for heading in next(rows)], []
        headings = [_ELASTICS_HOSTS.get(heading, heading) for heading in headings]
        for row in filter(lambda cells: "".join(cells).strip(), rows):
            if len(row) != len(headings):
                raise csv.Error(f"{len(row)} cells under {len(headings)} headings")
            # A label may have the name of one of Grafana's own columns, which come first.
            lines.append(_entry(dict(reversed(list(zip(headings, row, strict=True))))))
    except csv.Error as error:
        line = rows.line_num + text.count("\n", 0, header.start())
        raise InputError(f"{name}, line {line}: this is not sound CSV ({error}). Download it again.") from None
    return lines


def _entry(cells: Mapping[str, str]) -> str:
    exact = (found[1] for column, form in _EXACT.items() if (found := form.fullmatch(cells.get(column, "").strip())))
    time = next(exact, None) or next((cells[column].strip() for column in _SHOWN if cells.get(column)), "")
    time = _KIBANAS_TIME.sub(r"\1 \2", time)
    if _SPLUNKS_TIME.fullmatch(time):
        with suppress(ValueError):
            time = f"{date.fromisoformat(time[:10]).ctime()[:3]} {time}"  # as `journalctl -o short-full` has it
    labels = {**_labels(cells.get("labels", "")), **{name: cell.strip() for name, cell in cells.items() if cell}}
    own = {name: value for name, value in labels.items() if name.isidentifier() and name not in (*_LINE, "labels")}
    return entry_line(time, own, next((cells[column] for column in _LINE if column in cells), ""))


def _labels(cell: str) -> dict[str, object]:
    try:
        return {**json.loads(cell)}
    except (ValueError, TypeError, RecursionError):
        return dict(re.findall(r'\b(\w+)="?([^",}]*)', cell))  # as older versions show them
