"""Slurm's topology.conf and topology.yaml, and what `scontrol show topology` prints."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
import polars as pl

from hearank.core import InputError, Subject, did_you_mean, some_of, warn
from hearank.domain.hostlist import expand_hostlist
from hearank.sources.slurm.conf import logical_lines, pairs_in
from hearank.sources.topology.network import MAX_LINKS, Switch, block_domains, tree_domains

_KINDS = "Only switches and blocks can be read"


@dataclass
class _Described:
    switches: dict[str, Switch] = field(default_factory=dict)
    blocks: dict[str, Switch] = field(default_factory=dict)
    block_sizes: list[int] = field(default_factory=list)
    links: int = 0

    def add(self, to: dict[str, Switch], name: str, nodes: str, children: str = "") -> None:
        if expand_hostlist(name) != [name]:
            raise InputError(f"{name[:40]!r} is not one name. Give each switch or block its own.")
        if name in to:
            raise InputError(f"{name} is defined twice. Keep one definition.")
        # scontrol repeats, for each upper switch, all the nodes below it.
        to[name] = Switch(children=_names(children)) if _names(children) else Switch(_names(nodes))
        self.links += sum(map(len, to[name]))
        if self.links > MAX_LINKS:
            raise InputError(f"there are over {MAX_LINKS:,} links, which is the limit. Check the ranges.")

    def domains(self) -> pl.DataFrame:
        if self.switches and self.blocks:
            raise InputError("It has both switches and blocks. Import each kind from a file and --source of its own.")
        return block_domains(self.blocks, self.block_sizes) if self.blocks else tree_domains(self.switches)


def parse_lines(text: str) -> pl.DataFrame:
    """The domains in topology.conf, or in the output of `scontrol show topology`."""
    described = _Described()
    for number, line in logical_lines(text):
        try:
            _read_line(described, line)
        except InputError as error:
            raise InputError(f"Line {number}: {error}") from None
    return described.domains()


def leaves_of(shown: Iterable[str]) -> list[list[str]]:
    """The nodes under each leaf switch of what scontrol showed. Leaves that share a node count as one."""
    hostlists = (nodes for text in shown for nodes in re.findall(r" Level=0 .*?Nodes=(\S+)", text))
    leaves = {f"leaf{number}": Switch(nodes) for number, nodes in enumerate(filter(None, map(_names, hostlists)))}
    if not leaves:
        return []
    groups: list[list[str]] = block_domains(leaves, []).group_by(pl.nth(1)).agg("host")["host"].to_list()
    return groups


def _read_line(described: _Described, line: str) -> None:
    if re.match(r"include\s", line, re.I):
        raise InputError("it includes another file. Import the output of `scontrol show topology` instead.")
    values = {key.lower(): value.strip('"') for key, value in pairs_in(line)}
    if "switchname" in values:
        if unknown := values.keys() - {"switchname", "nodes", "switches", "level", "linkspeed"}:
            raise InputError(f"a switch has no key {min(unknown)!r}. Give it Nodes or Switches.")
        described.add(described.switches, values["switchname"], values.get("nodes", ""), values.get("switches", ""))
    elif "blockname" in values:
        described.add(described.blocks, values["blockname"], values.get("nodes", ""))
    elif "blocksizes" not in values and "aggregatedblock" not in values:
        raise InputError(f"{line[:40]!r} is no SwitchName or BlockName. {_KINDS}.")
    if sizes := values.get("blocksizes") or values.get("blocksize"):
        if not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", sizes):
            raise InputError(f"{sizes[:40]!r} is no list of sizes, such as 18,36.")
        described.block_sizes = sorted({*described.block_sizes, *map(int, sizes.split(","))})


class _Switch(msgspec.Struct):
    switch: str
    nodes: str | list[str] = ""
    children: str | list[str] = ""


class _Block(msgspec.Struct):
    block: str
    nodes: str | list[str] = ""


class _Tree(msgspec.Struct):
    switches: list[_Switch]


class _Blocks(msgspec.Struct):
    blocks: list[_Block]
    block_sizes: list[int] = []


class _Topology(msgspec.Struct):
    topology: str
    cluster_default: str = ""
    tree: _Tree | None = None
    block: _Blocks | None = None


def parse_yaml(document: Any, wanted: str | None) -> pl.DataFrame:
    """The domains of one of topology.yaml's topologies: the one `wanted`, or else the cluster's default."""
    try:
        topologies = msgspec.convert(document, list[_Topology], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"It is not Slurm's topology.yaml: {error}.") from None
    usable = {one.topology: one for one in topologies if one.tree or one.block}
    if not usable:
        raise InputError(f"None of its topologies has a tree or blocks. {_KINDS}.")
    if wanted is not None and wanted not in usable:
        raise InputError(
            f"It has no tree or blocks named {wanted!r}.{did_you_mean(wanted, usable)} It has: {some_of(list(usable))}."
        )
    defaults = (one for one in usable.values() if one.cluster_default.lower() in ("true", "yes"))
    chosen = usable[wanted] if wanted is not None else next(defaults, next(iter(usable.values())))
    if wanted is None and (others := [one.topology for one in topologies if one is not chosen]):
        warn(
            "topology.one-of-several",
            Subject("input"),
            f"Read the topology {chosen.topology}, and not {some_of(others)}.",
            "--name chooses another.",
        )

    described = _Described(block_sizes=sorted(chosen.block.block_sizes) if chosen.block else [])
    for switch in chosen.tree.switches if chosen.tree else ():
        described.add(described.switches, switch.switch, _hostlist(switch.nodes), _hostlist(switch.children))
    for block in chosen.block.blocks if chosen.block else ():
        described.add(described.blocks, block.block, _hostlist(block.nodes))
    return described.domains()


def _hostlist(given: str | Iterable[str]) -> str:
    return given if isinstance(given, str) else ",".join(given)


def _names(hostlist: str) -> list[str]:
    return [] if hostlist == "(null)" else expand_hostlist(hostlist)
