"""The parsers that hearank wrote itself, each as a function of a file. They give a result or a `HearankError`."""

import re
import tomllib
from pathlib import Path

from hearank.domain.hostlist import count_hostlist, expand_hostlist, fold_hostlist
from hearank.history.events.messages import load_line_filter
from hearank.history.events.policy import judge_events
from hearank.settings import Settings
from hearank.sources.logs import LogOptions, read_logs
from hearank.sources.slurm.events import read_slurm_events
from hearank.sources.slurm.jobs import read_jobs
from hearank.sources.tables.cards import read_gpus
from hearank.sources.tables.fleet import read_failures
from hearank.sources.topology.reading import read_topology
from hearank.sources.wrapping import Peel, split_stream, unwrap

_RULES = Settings().incidents
_FILTER = load_line_filter(_RULES)


def hostlist(path):
    hosts = expand_hostlist(text := path.read_text(errors="replace"))
    assert len(hosts) <= count_hostlist(text)
    assert set(expand_hostlist(fold_hostlist(hosts))) == set(hosts)


def wrapper(path):
    content = path.read_bytes()
    for piece in split_stream(iter([content[:200], content[200:]]), Peel("output")):
        assert len(piece.content) <= len(content) + 1
    parts, peel = unwrap(content.decode(errors="replace"), "output", re.compile(r"GPU|\[|JobID").match)
    peel.report()
    assert all(len(part.lines) >= part.text.count("\n") for part in parts)


def log(path):
    size = path.stat().st_size
    options = LogOptions("gpu-9" if size % 2 else None, 2025, "Europe/Berlin", unfiltered=size % 5 > 0)
    judge_events(read_logs([path], options, _FILTER).events, _RULES)


def sacctmgr(path):
    judge_events(read_slurm_events(path), _RULES)


TARGETS = {
    "hostlist": hostlist,
    "wrapper": wrapper,
    "log": log,
    "sacct": read_jobs,
    "sacctmgr": sacctmgr,
    "topology": read_topology,
    "gpus": lambda path: read_gpus(path, host="gpu-9"),
    "failures": read_failures,
}
SEEDS = tomllib.loads(Path(__file__).with_name("seeds.toml").read_text())
