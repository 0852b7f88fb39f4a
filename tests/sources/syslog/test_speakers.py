"""Whose an ordinary line is."""

import polars as pl
import pytest

from hearank.sources.syslog.speakers import distinct_heads


@pytest.mark.parametrize(
    ("line", "hosts"),
    [
        ("<6>1 2024-01-03T04:05:06.123+01:00 a kernel - - - up", ["a"]),
        ("2024-01-03T04:05:06.123456+00:00 a sshd[1]: Accepted", ["a"]),
        ("Jan  3 04:05:06 a kern.info kernel: up\r", ["a"]),
        ("Jan  3 04:05:06 a -- MARK --", ["a"]),
        ("Jan  3 04:05:06 a last message repeated 2 times", ["a"]),
        ("Jan  3 04:05:06 kernel: eth0: up", ["folder"]),
        ("Jan  3 04:05:06 localhost cron: up", ["folder"]),
        ("Jan  3 04:05:06 words with no tag", ["folder"]),
        ("Jan  3 04:05:06 a kernel: NVRM: Xid 79", []),
        ("  the rest of a long message", []),
    ],
)
def test_a_line_names_its_host_or_its_folder_does(line, hosts):
    blocks = pl.DataFrame({"file": "f", "folder": "folder", "text": f"{line}\n{line.replace(':05:', ':45:')}\n"})
    assert distinct_heads(blocks, ["Xid"])["host"].to_list() == hosts
