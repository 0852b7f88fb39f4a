"""The random share of domains that is left unsteered, so that the rest can be compared with it."""

import hashlib
from collections.abc import Sequence

import polars as pl

from hearank.domain.risk_list import RiskList
from hearank.domain.topology import domains_at
from hearank.settings.control import ControlSettings


def draw_control(hosts: pl.DataFrame, topology: Sequence[str], control: ControlSettings) -> pl.DataFrame:
    """Each `host`, the `domain` that it is drawn with, and whether that is a `control`.

    A domain's lot depends on its own name and the test's first day alone, so it stays put as the fleet changes.
    """
    level = control.level or next(iter(topology), "host")
    domains = domains_at(hosts, topology, level).fill_null(hosts["host"]).alias("domain")
    drawn = [name for name in domains.unique() if _lot(f"{control.since} {name}") < control.percent]
    return pl.DataFrame([hosts["host"], domains, domains.is_in(drawn).alias("control")])


def control_hosts(risks: RiskList, control: ControlSettings) -> set[str]:
    """Those that this list must not steer."""
    if not control.runs_at(risks.as_of):
        return set()
    return set(draw_control(risks.hosts, risks.topology, control).filter("control")["host"])


def _lot(text: str) -> float:
    """From 0 to 100."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) * 100 / 2**64
