"""Importing a topology, from a file or from the cluster itself."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import polars as pl

from hearank.core import InputError, SourceError, Subject, count_of, warn
from hearank.domain.evidence.receipt import Receipt
from hearank.domain.tiers import Scheduler
from hearank.domain.topology import as_places, straddling
from hearank.edits.imports import Stated, keep, known_hosts
from hearank.history.diagnostics.caveats import hosts_in, named_hosts
from hearank.history.names.matching import match_names
from hearank.schedulers.kubernetes.api import NodeApi
from hearank.schedulers.slurm.cli import SlurmCli
from hearank.settings import Settings
from hearank.sources.topology import Network
from hearank.sources.topology.labels import label_domains
from hearank.sources.topology.slurm import parse_lines
from hearank.store import Store


def ask_cluster(settings: Settings, scheduler: Scheduler, name: str | None, labels: Mapping[str, str]) -> Network:
    if scheduler == "kubernetes":
        return Network(label_domains(NodeApi(settings.sync.kubernetes).nodes(), labels), scheduler)
    try:
        return Network(parse_lines(SlurmCli(settings.sync.slurm.conf).topology(name)), scheduler)
    except InputError as error:
        raise SourceError(f"`scontrol show topology` gave no topology that can be used. {error}") from None


def import_topology(store: Store, settings: Settings, network: Network, origin: str, stated: Stated) -> Receipt:
    domains, stated = network.domains, replace(stated, source=stated.source or network.scheduler)
    receipt = keep(store, f"topology {origin}", stated, places=as_places(domains, network.scheduler))
    hosts, aliases = known_hosts(store, settings)
    meant = match_names(domains["host"].to_list(), hosts["host"].to_list(), aliases)
    if (strangers := domains.filter(~pl.col("host").is_in(list(meant)))).height:
        warn(
            "import.unknown-hosts",
            hosts_in(strangers),
            f"The inventory lacks {named_hosts(strangers)} of this topology.",
            "A topology adds no host: import those with GPUs, or if their names differ, map them in fleet.aliases.",
        )
    for narrower, wider in pairwise(receipt.domains):
        if count := straddling(domains, narrower, wider):
            warn(
                "topology.straddling",
                Subject("input"),
                f"{count_of(count, 'domain')} by {narrower} lie under more than one {wider}, and placement takes each "
                "part for a domain.",
                "To go by one of the two levels alone, name it in fleet.topology.",
            )
    if not receipt.repeated and (former := _former_levels(receipt)):
        warn(
            "topology.former-levels",
            Subject("input"),
            f"Some hosts still have the levels {', '.join(former)} of an earlier import, which the hosts of this one "
            "have lost.",
            "Repeat it with --replace to forget them, or undo it and give it a --source of its own to keep both.",
        )
    chosen = settings.fleet.topology
    if unused := [level for level in receipt.domains if chosen and level not in chosen]:
        message = f"fleet.topology does not name {', '.join(unused)}, so placement will not go by that."
        warn("topology.unused-levels", Subject("settings"), message)
    return receipt


def _former_levels(receipt: Receipt) -> list[str]:
    (places,), scope = receipt.differences, pl.col("scope")
    own = places.after.filter(scope == scope.filter(pl.col("import") == places.number).first())
    levels = own["levels"].explode(empty_as_null=False).unique(maintain_order=True)
    return [level for level in levels if level not in receipt.domains]
