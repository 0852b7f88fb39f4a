"""Choosing hosts by their metadata."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from hearank.core import InputError, did_you_mean
from hearank.domain.records import METADATA_PREFIX, field_name, metadata_columns

Selector = Mapping[str, Sequence[str]]  # a metadata field, or `host`, and the values that it may have
Where = Mapping[str, str | int | Iterable[str | int]] | str | Sequence[str]  # the same, loosely, or as FIELD=VALUE


def as_selector(where: Where | None) -> Selector:
    if not isinstance(where, Mapping):
        return parse_selector([where] if isinstance(where, str) else where or ())
    return {
        name: list(map(str, wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]))
        for name, wanted in where.items()
    }


def parse_selector(conditions: Sequence[str]) -> Selector:
    selector: dict[str, list[str]] = {}
    for condition in conditions:
        field, equals, value = condition.partition("=")
        if not (field and equals and value):
            raise InputError(f"Write {condition!r} as FIELD=VALUE, such as rack=r13.")
        selector.setdefault(field.strip(), []).append(value.strip())
    return selector


def select_hosts(hosts: pl.DataFrame, selector: Selector) -> pl.DataFrame:
    for name, values in selector.items():
        hosts = hosts.filter(hosts.get_column(field_column(hosts, name)).is_in(list(values)))
    return hosts


def select_pool(hosts: pl.DataFrame, pools: Mapping[str, Selector], name: str) -> pl.DataFrame:
    return select_hosts(hosts, pool_named(pools, name))


def pool_named(pools: Mapping[str, Selector], name: str) -> Selector:
    if name not in pools:
        remedy = did_you_mean(name, pools) or " Define it under [fleet.pools] in the configuration."
        raise InputError(f"There is no pool '{name}'.{remedy}")
    return pools[name]


def check_values(hosts: pl.DataFrame, selector: Selector) -> None:
    """A value that no host has is an error, since a misspelt one would quietly exclude nothing from a job."""
    for name, values in selector.items():
        known = set(hosts.get_column(field_column(hosts, name)).drop_nulls())
        if unknown := [value for value in values if value not in known]:
            raise InputError(f"No host has {name} '{unknown[0]}'.{did_you_mean(unknown[0], known)}")


def field_column(hosts: pl.DataFrame, name: str) -> str:
    """The column that holds a metadata field."""
    columns = {"host": "host"} | {column.removeprefix(METADATA_PREFIX): column for column in metadata_columns(hosts)}
    if name not in columns:
        name = field_name(name)
    if name not in columns:
        raise InputError(f"Hosts have no field '{name}'.{did_you_mean(name, columns)} They have: {', '.join(columns)}.")
    return columns[name]
