"""A scheduler knows a host by one name only, which need not be the one in the list."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

import polars as pl

from hearank.core import StoreError, report
from hearank.domain.hostlist import fold_hostlist
from hearank.domain.plain_names import split_plain, withheld
from hearank.domain.spelling import short_names
from hearank.domain.tiers import Scheduler
from hearank.history.names.matching import match_listed
from hearank.store import Store
from hearank.store.node_names import node_names


def scheduler_names(
    store: Store,
    aliases: Mapping[str, str],
    listed: pl.DataFrame,
    hosts: Sequence[str],
    scheduler: Scheduler,
    given: Sequence[str] = (),
) -> list[str]:
    """The nodes that are these `hosts` of a list. `given` are names that came from the scheduler just now."""
    known: dict[str, str] = {}

    def learn(names: Sequence[str]) -> bool:
        for name, host in match_listed(split_plain(names)[0], listed, aliases).items():
            known.setdefault(host, name)
        return known.keys() >= set(hosts)

    if not hosts or learn(given):
        return [known[host] for host in hosts]
    with suppress(StoreError), closing(node_names(store, scheduler)) as seen:  # lists outlast their database
        any(map(learn, seen))
    # Slurm's names are nearly always short, unless those that it has shown are not.
    is_short = scheduler == "slurm" and not any("." in name for name in known.values())
    guessed = short_names(listed["host"].to_list()) if is_short else {}
    return [known.get(host) or guessed.get(host, host) for host in hosts]


def slurm_hostlist(
    store: Store, aliases: Mapping[str, str], listed: pl.DataFrame, hosts: Sequence[str], given: Sequence[str] = ()
) -> str:
    """These `hosts` of a list, fit for a shell. The names that are not are reported."""
    plain, odd = split_plain(scheduler_names(store, aliases, listed, hosts, "slurm", given))
    report(*withheld(odd))
    return fold_hostlist(plain)
