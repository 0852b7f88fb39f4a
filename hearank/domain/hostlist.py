"""Slurm hostlists, such as `gpu[01-03,07],login1`. The libraries for this are under the GPL or LGPL."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable

from hearank.core import InputError

MAX_HOSTS = 250_000  # more than any fleet has
MAX_NAME = 255
RANGE = r"\[[0-9]+[-,][0-9,-]+\]"  # in a name, it can only mean several hosts

_NAME = re.compile(r"[^\s,\[\]]+")
_ITEM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*+\])++")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})")
_Ranges = list[tuple[range, int]]  # numbers, and the width to pad them to


def expand_hostlist(text: str) -> list[str]:
    """The names in a hostlist, in order, each once. Brackets multiply, and zero padding stays."""
    names = []
    for texts, brackets in _parse(text)[0]:
        choices = [[f"{number:0{width}}" for numbers, width in ranges for number in numbers] for ranges in brackets]
        for chosen in itertools.product(*choices):
            names.append("".join(itertools.chain(*zip(texts, (*chosen, ""), strict=True))))
    return list(dict.fromkeys(names))


def is_hostlist(text: str) -> bool:
    """Whether it is written as several names, and not as one."""
    return "[" in text or "," in text


def count_hostlist(text: str) -> int:
    """How many names it has, with any repeats, without making them."""
    return _parse(text)[1]


def check_total(hosts: int, whose: str) -> None:
    """Many hostlists that are each within the limit cost as much as one that is past it."""
    if hosts > MAX_HOSTS:
        raise InputError(f"{whose} name over {MAX_HOSTS:,} hosts in all, which is the limit. Check their ranges.")


def _parse(text: str) -> tuple[list[tuple[list[str], list[_Ranges]]], int]:
    if _ITEM.sub("", text).replace(",", "").strip():
        raise InputError(f"The hostlist {text[:80]!r} has an unmatched bracket. Write it as gpu[01-03,07].")
    items, total = [], 0
    for item in _ITEM.findall(text):
        pieces = _BRACKETS.split(item)
        texts, brackets = pieces[::2], [_ranges(piece) for piece in pieces[1::2]]
        digits = sum(max(max(width, len(str(numbers[-1]))) for numbers, width in ranges) for ranges in brackets)
        if sum(map(len, texts)) + digits > MAX_NAME:
            raise InputError(f"The host name {item[:80]!r} is over the limit of {MAX_NAME} characters.")
        total += math.prod(sum(len(numbers) for numbers, _ in ranges) for ranges in brackets)
        if total > MAX_HOSTS:
            raise InputError(f"The hostlist {text[:80]!r} is over the limit of {MAX_HOSTS:,} hosts. Check its ranges.")
        items.append((texts, brackets))
    return items, total


def fold_hostlist(hosts: Iterable[str]) -> str:
    """A short hostlist that names exactly these hosts."""
    plain, numbered = [], defaultdict(list)
    for host in set(hosts):
        if not _NAME.fullmatch(host) or not host.isprintable():
            raise InputError(f"The host name {host!r} cannot stand in a hostlist. Use the JSON, or an alias.")
        if match := _NUMBERED.fullmatch(host):
            numbered[match[1]].append(match[2])
        else:
            plain.append(host)
    folded = [
        prefix + (numbers[0] if len(numbers) == 1 else f"[{_fold_numbers(numbers)}]")
        for prefix, numbers in numbered.items()
    ]
    return ",".join(sorted(plain + folded))


def _ranges(text: str) -> _Ranges:
    ranges = []
    for part in text.split(","):
        match = _RANGE.fullmatch(part.strip())
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not match or not numbers:
            raise InputError(f"{part[:40]!r} in a hostlist is not a number or a rising range, such as 01-08.")
        ranges.append((numbers, len(match[1])))
    return ranges


def _fold_numbers(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for number in sorted(numbers, key=lambda digits: (len(digits), digits)):
        if runs and number == f"{int(runs[-1][1]) + 1:0{len(runs[-1][0])}}":
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)
