"""The Include file that carries marks through `scontrol reconfigure`.

Slurm refuses a node that is defined twice, so the file cannot add to the site's NodeName lines: it restates them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from hearank.core.errors import InputError, SettingsError
from hearank.core.hostlist import expand_hostlist, fold_hostlist

MAX_BYTES = 64 * 2**20
_PAIR = re.compile(r'(\w+)\s*=\s*("[^"]*"|\S*)\s*')
_COMMENT = re.compile(r"(?<!\\)#.*")
# Lists that run parallel to NodeName, an entry a node.
_PARALLEL = ("nodeaddr", "nodehostname", "bcastaddr", "port")
_FEATURES = ("feature", "features")


@dataclass(frozen=True)
class Addition:
    feature: str | None = None
    weight: int = 0


def render_include(nodes_file: Path, additions: Mapping[str, Addition]) -> tuple[str, set[str]]:
    """The site's file with these additions, and the nodes that it defines. With none, it is an exact copy."""
    text = _read(nodes_file)
    lines = [f"# Written by `hearank sync slurm` from {nodes_file.name}. Make changes there."]
    defaults: dict[str, str] = {}
    defined = set()
    for number, line in _logical_lines(text):
        if not re.match(r"nodename\s*=", line, re.I):
            lines.append(line)
            continue
        try:
            pairs = _pairs(line)
            values = {"features" if key.lower() in _FEATURES else key.lower(): text.strip('"') for key, text in pairs}
            if values["nodename"].upper() == "DEFAULT":
                defaults |= values
                lines.append(line)
            else:
                defined.update(names := expand_hostlist(values["nodename"]))
                lines += _restate(names, pairs, defaults | values, additions)
        except InputError as error:
            raise SettingsError(f"{nodes_file}, line {number}: {error}") from None
    if not defined:
        raise SettingsError(f"{nodes_file} defines no node. Move slurm.conf's NodeName lines into it.")
    return "\n".join([*lines, ""]) if additions else text, defined


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check sync.slurm.nodes_file.") from error
    if len(raw) > MAX_BYTES:
        raise SettingsError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Check sync.slurm.nodes_file.")
    return raw.decode("utf-8-sig", errors="surrogateescape")


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    joined = ""
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        joined += _COMMENT.sub("", raw).rstrip()
        if joined.endswith("\\"):
            joined = joined[:-1]
        elif joined:
            yield number, joined.strip()
            joined = ""


def _pairs(line: str) -> list[tuple[str, str]]:
    if rest := _PAIR.sub("", line):
        raise InputError(f"{rest[:40]!r} is not of the form Key=Value.")
    return _PAIR.findall(line)


def _restate(
    names: list[str], pairs: list[tuple[str, str]], values: Mapping[str, str], additions: Mapping[str, Addition]
) -> Iterator[str]:
    """One line for each kind of addition, since Slurm schedules faster with few node definitions."""
    lists = {key: entries for key in _PARALLEL if len(entries := _entries(key, values.get(key, ""))) > 1}
    if short := [key for key, entries in lists.items() if len(entries) < len(names)]:
        raise InputError(f"its {short[0]} list has fewer entries than it has nodes. Give one, or one for each node.")
    if not re.fullmatch(r"[0-9]{1,10}", weight := values.get("weight", "1")):
        raise InputError(f"the weight {weight[:40]!r} is not a whole number.")
    spelling = {key.lower(): key for key, _ in pairs}
    kept = [f"{key}={text}" for key, text in pairs if key.lower() not in ("nodename", "weight", *_FEATURES, *lists)]

    groups = defaultdict(list)
    for position, name in enumerate(names):
        groups[additions.get(name, Addition())].append(position)
    for addition, positions in groups.items():
        chosen = [names[position] for position in positions]
        words = [f"NodeName={','.join(chosen) if lists else fold_hostlist(chosen)}"]
        words += [f"{spelling.get(key, key)}={','.join(one[at] for at in positions)}" for key, one in lists.items()]
        features = ",".join(filter(None, [values.get("features"), addition.feature]))
        words += [*kept, f"Weight={int(weight) + addition.weight}", *([f'Features="{features}"'] if features else [])]
        yield " ".join(words)


def _entries(key: str, text: str) -> list[str]:
    if key == "port" and text and not text.startswith("["):
        text = f"[{text}]"
    # Item by item, since several nodes may share an address and a hostlist names each host once.
    return [entry for item in re.findall(r"(?:\[[^\]]*\]|[^,])+", text) for entry in expand_hostlist(item)]
