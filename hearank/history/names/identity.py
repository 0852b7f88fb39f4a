"""Signs that sources do not agree on what a host is called."""

from collections.abc import Iterator, Mapping

import polars as pl

from hearank.core import Diagnostic, Subject, count_of, some_of
from hearank.domain.monitoring import CONTAINER_ID, POD_NAME
from hearank.history.names.matching import all_aliases, listed_aliases, unify_names

# Two sources that each lack this share of the other's hosts more likely name them differently.
_MANY = 0.1
_FLEET = Subject("fleet")
_HAS_UUIDS = pl.col("gpus").str.contains("=[^ ]{4}")


def with_stand_ins(aliases: Mapping[str, str], sightings: pl.DataFrame) -> dict[str, str]:
    """Add an alias for each exporter's container or pod whose GPUs were also seen under one machine's name.

    So what was read before a better label was chosen stays with its host, and is not doubled by reading it again.
    """
    stands_in = pl.col("host").str.contains(f"{CONTAINER_ID}|{POD_NAME}")
    if not sightings.select(stands_in.any()).item():
        return dict(aliases)
    (lineups,) = unify_names([sightings.select("host", "gpus").unique().filter(_HAS_UUIDS)], aliases)
    pairs = lineups.filter(stands_in).join(lineups.filter(~stands_in), on="gpus").select("host", "host_right").unique()
    return dict(pairs.filter(pl.col("host").is_unique()).rows()) | dict(aliases)


def identity_problems(sightings: pl.DataFrame, aliases: Mapping[str, str]) -> Iterator[Diagnostic]:
    (sightings,) = unify_names([sightings], with_stand_ins(aliases, sightings))
    # One GPU that moves is a repair. All of a host's GPUs moving together is a host that changed its name.
    with_uuids = sightings.filter(_HAS_UUIDS)
    moved = with_uuids.group_by("gpus").agg(pl.col("host").unique().sort()).filter(pl.col("host").list.len() > 1)
    if not moved.is_empty():
        one, other, *_ = moved.sort("gpus").item(0, "host")
        message = f"The GPUs of {count_of(moved.height, 'host')} changed host, such as those of {one} and {other}."
        remedy = (
            "If these are the exporter's pods, set `host_label` to the label that names the node; "
            "if not, add `fleet.aliases`."
        )
        yield Diagnostic("host-label.gpus-changed-host", "warning", _FLEET, message, remedy)
    clusters = sightings.group_by("host").agg(pl.col("cluster", "gpus").n_unique())
    shared = clusters.filter(pl.col("cluster") > 1, pl.col("gpus") > 1).get_column("host").sort()
    if not shared.is_empty():
        message = (
            f"Different clusters share {count_of(shared.len(), 'host name')}, such as {shared[0]}, "
            "so their histories are mixed."
        )
        remedy = "Set `qualify_hosts = true`, and ingest into a new store."
        yield Diagnostic("host-label.shared-by-clusters", "warning", Subject("hosts", *shared), message, remedy)


def unjoined_caveats(listed: pl.Series, monitored: pl.Series) -> Iterator[Diagnostic]:
    """Whether the hosts table and monitoring seem to hold the same hosts under different names."""
    listed, monitored = listed.unique(), monitored.unique()
    unlisted, unseen = (
        one.filter(~one.is_in(other.implode())).sort().to_list()
        for one, other in ((monitored, listed), (listed, monitored))
    )
    if min(len(unlisted), len(unseen)) >= max(2, _MANY * min(len(listed), len(monitored))):
        message = (
            f"Hosts are probably counted twice: monitoring sees {len(unlisted):,} that the hosts table lacks "
            f"({some_of(unlisted, 3)}), and never saw {len(unseen):,} that it has ({some_of(unseen, 3)})."
        )
        remedy = "Join them with `hearank import hosts FILE --alias-from COLUMN`, or in fleet.aliases."
        yield Diagnostic("record.counted-twice", "warning", _FLEET, message, remedy)


def naming_caveats(
    listed: pl.DataFrame, sightings: pl.DataFrame, configured: Mapping[str, str]
) -> Iterator[Diagnostic]:
    """The same, for names as they are stored."""
    serving = listed.filter(pl.col("in_service_until").is_null()).select("host")
    joined = unify_names([serving, sightings.select("host").unique()], all_aliases(configured, listed))
    return unjoined_caveats(*(hosts["host"] for hosts in joined))


def shared_alias_caveats(listed: pl.DataFrame, configured: Mapping[str, str]) -> Iterator[Diagnostic]:
    settled = list(all_aliases(configured, listed))
    shared = listed_aliases(listed).filter(pl.col("hosts").list.len() > 1, ~pl.col("alias").is_in(settled))
    if shared.height:
        alias, hosts = shared.row(0)
        message = (
            f"Several hosts claim {count_of(shared.height, 'alias', 'aliases')}, such as {alias} "
            f"({some_of(hosts, 3)}), so none of them gets it."
        )
        remedy = "Correct the table, or choose in fleet.aliases."
        yield Diagnostic("inventory.shared-alias", "warning", _FLEET, message, remedy)
