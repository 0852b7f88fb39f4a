"""The syntax that all of Slurm's configuration files share."""

import re
from collections.abc import Iterator

from hearank.core import InputError

_PAIR = re.compile(r'(\w+)\s*=\s*("[^"]*"|\S*)\s*')
_COMMENT = re.compile(r"(?<!\\)#.*")


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that says something, with its number, its continuations, and no comment."""
    joined = ""
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        joined += _COMMENT.sub("", raw).rstrip()
        if joined.endswith("\\"):
            joined = joined[:-1]
        elif joined:
            yield number, joined.strip()
            joined = ""


def pairs_in(line: str) -> list[tuple[str, str]]:
    """The keys and values, as written."""
    pairs, position = [], 0
    while found := _PAIR.match(line, position):
        pairs.append((found[1], found[2]))
        position = found.end()
    if rest := line[position:]:
        raise InputError(f"{rest[:40]!r} is not of the form Key=Value.")
    return pairs
