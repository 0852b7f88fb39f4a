"""Which spellings are one host's name: capitals and a domain make no difference."""

from collections import Counter, defaultdict
from collections.abc import Collection

import polars as pl


def host_keys(hosts: pl.Series) -> pl.Series:
    """The identity of each name, among these names."""
    if not hosts.str.contains(".", literal=True).any():
        return hosts.str.to_lowercase()
    return hosts.replace_strict(identities(set(hosts.unique())))


def identities(names: set[str]) -> dict[str, str]:
    """A key that is equal for the names of one host. A short name joins a full one only if no other could be meant."""
    plain = {name: plain_name(name) for name in names}
    full_names = defaultdict(set)
    for name in plain.values():
        if short := without_domain(name):
            full_names[short].add(name)
    only = {short: min(full) for short, full in full_names.items() if len(full) == 1}
    return {name: only.get(key, key) for name, key in plain.items()}


def plain_name(name: str) -> str:
    return name.lower().removesuffix(".")


def short_names(names: Collection[str]) -> dict[str, str]:
    """Each name that has a domain, without it, unless that would make two names one."""
    shortened = {name: short for name in names if (short := without_domain(name.removesuffix(".")))}
    uses = Counter(shortened.get(name, name) for name in names) if shortened else {}
    return {name: short for name, short in shortened.items() if uses[short] == 1}


def without_domain(name: str) -> str | None:
    short, _, domain = name.partition(".")
    # In 10.0.0.7 or gpu.7, what follows the dot is no domain.
    return short if domain.rpartition(".")[2][:1].isalpha() else None
