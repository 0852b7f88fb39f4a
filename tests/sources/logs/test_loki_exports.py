import json
from datetime import UTC, datetime

import pytest

from hearank.core import InputError
from tests.support.logs import read_log as read

TIME, NANOSECONDS = datetime(2026, 3, 4, 3, 2, 6, 123456, tzinfo=UTC), "1772593326123456789"
XID = "NVRM: Xid (PCI:0000:3b:00): 79, name=<unknown>"
STREAMS = [
    {"stream": {"job": "journal", "hostname": "a"}, "values": [[NANOSECONDS, XID], [NANOSECONDS, "quiet"]]},
    {"stream": {"node": "b"}, "values": [[NANOSECONDS, XID, {"structuredMetadata": {}}]]},
]
ENTRIES = [
    {"labels": stream["stream"], "line": line, "timestamp": "2026-03-04T04:02:06.123456789+01:00"}
    for stream in STREAMS
    for _, line, *_ in stream["values"]
]


def reply(streams, **layout):
    return json.dumps({"status": "success", "data": {"resultType": "streams", "result": streams}}, **layout)


@pytest.mark.parametrize(
    "text",
    [
        reply(STREAMS),
        reply(STREAMS, indent=2),
        reply(STREAMS[:1]) + "\n" + reply(STREAMS[1:]),
        json.dumps(STREAMS),
        "\n".join(map(json.dumps, ENTRIES)).replace("<", "\\u003c"),
        json.dumps(ENTRIES, indent=2),
        json.dumps([{"line": XID, "timestamp": NANOSECONDS, "fields": {"host": host}} for host in "ab"]),
        "".join(f'\x1b[34m2026-03-04T03:02:06.123456Z\x1b[0m {{host="{host}"}} {XID}\n' for host in "ba"),
    ],
    ids=["reply", "indented", "pages", "result", "jsonl", "list", "grafana", "logcli"],
)
def test_the_time_is_the_entrys_and_the_host_is_in_its_labels(text):
    assert sorted(read(text).select("host", "start", "detail").rows()) == [("a", TIME, XID), ("b", TIME, XID)]


def test_an_empty_reply_is_healthy_and_a_torn_one_is_not():
    assert read(reply([])).is_empty()
    with pytest.raises(InputError, match="not a whole reply"):
        read(reply(STREAMS)[:-20])


def test_logcli_drops_the_label_of_a_lone_host():
    line = f"2026-03-04T03:02:06Z {{}} {XID}"
    with pytest.raises(InputError, match="--include-common-labels"):
        read(line)
    assert read(line, host="a")["host"].to_list() == ["a"]
