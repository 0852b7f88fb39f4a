"""Signs that the host label does not name hosts."""

from collections.abc import Mapping

import polars as pl

from hearank.core import count_of
from hearank.history.names import unify_names


def identity_problems(sightings: pl.DataFrame, aliases: Mapping[str, str]) -> list[str]:
    (sightings,) = unify_names([sightings], aliases)
    problems = []
    # One GPU that moves is a repair. All of a host's GPUs moving together is a host that changed its name.
    with_uuids = sightings.filter(pl.col("gpus").str.contains("=[^ ]{4}"))
    moved = with_uuids.group_by("gpus").agg(pl.col("host").unique().sort()).filter(pl.col("host").list.len() > 1)
    if not moved.is_empty():
        one, other, *_ = moved.sort("gpus").item(0, "host")
        problems.append(
            f"The GPUs of {count_of(moved.height, 'host')} changed host, such as those of {one} and {other}. If these "
            "are the exporter's pods, set `host_label` to the label that names the node; if not, add `fleet.aliases`."
        )
    clusters = sightings.group_by("host").agg(pl.col("cluster", "gpus").n_unique())
    shared = clusters.filter(pl.col("cluster") > 1, pl.col("gpus") > 1).get_column("host").sort()
    if not shared.is_empty():
        problems.append(
            f"Different clusters share {count_of(shared.len(), 'host name')}, such as {shared[0]}, "
            "so their histories are mixed. Set `qualify_hosts = true`, and ingest into a new store."
        )
    return problems
