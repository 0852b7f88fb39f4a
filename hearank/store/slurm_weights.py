"""The weights that Slurm's nodes had before hearank raised them."""

from collections.abc import Mapping
from typing import NamedTuple

from hearank.store.directory import Store


class RaisedWeight(NamedTuple):
    """While a change is under way the node may have either `old` or `new`. Afterwards they are equal."""

    site: int
    old: int
    new: int


def read_weights(store: Store, cluster: str) -> dict[str, RaisedWeight]:
    with store.reading() as connection:
        rows = connection.execute("SELECT node, site, old, new FROM slurm_weights WHERE cluster = ?", [cluster])
        return {node: RaisedWeight(*weights) for node, *weights in rows}


def replace_weights(store: Store, cluster: str, weights: Mapping[str, RaisedWeight]) -> None:
    rows = [(cluster, node, *weight) for node, weight in weights.items() if len(set(weight)) > 1]
    with store.writing() as connection:
        connection.execute("DELETE FROM slurm_weights WHERE cluster = ?", [cluster])
        connection.executemany("INSERT INTO slurm_weights VALUES (?, ?, ?, ?, ?)", rows)
