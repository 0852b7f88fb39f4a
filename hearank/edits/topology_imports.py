"""Importing a topology, from a file or from the cluster itself."""

import logging
from collections.abc import Mapping
from itertools import pairwise

import polars as pl

from hearank.core import InputError, SourceError, count_of
from hearank.domain.tiers import Scheduler
from hearank.domain.topology import straddling
from hearank.edits.imports import known_hosts
from hearank.history.diagnostics.caveats import named_hosts
from hearank.history.names.matching import match_names
from hearank.schedulers.kubernetes.api import NodeApi
from hearank.schedulers.slurm.cli import SlurmCli
from hearank.settings import Settings
from hearank.sources.topology import Network
from hearank.sources.topology.labels import label_domains
from hearank.sources.topology.slurm import parse_lines
from hearank.store import Store
from hearank.store.topology import TopologyReceipt, add_topology_import, read_topologies

log = logging.getLogger(__name__)


def ask_cluster(settings: Settings, scheduler: Scheduler, name: str | None, labels: Mapping[str, str]) -> Network:
    if scheduler == "kubernetes":
        return Network(label_domains(NodeApi(settings.sync.kubernetes).nodes(), labels), scheduler)
    try:
        return Network(parse_lines(SlurmCli(settings.sync.slurm.conf).topology(name)), scheduler)
    except InputError as error:
        raise SourceError(f"`scontrol show topology` gave no topology that can be used. {error}") from None


def import_topology(
    store: Store, settings: Settings, network: Network, origin: str, *, source: str | None = None, replace: bool = False
) -> TopologyReceipt:
    domains = network.domains
    receipt = add_topology_import(
        store, f"topology {origin}", domains, network.scheduler, source=source, replace=replace
    )
    hosts, aliases = known_hosts(store, settings)
    meant = match_names(domains["host"].to_list(), hosts["host"].to_list(), aliases)
    if (strangers := domains.filter(~pl.col("host").is_in(list(meant)))).height:
        log.warning(
            "The inventory lacks %s of this topology. A topology adds no host: import those with GPUs, or if their "
            "names differ, map them in fleet.aliases.",
            named_hosts(strangers),
        )
    for narrower, wider in pairwise(receipt.domains):
        if count := straddling(domains, narrower, wider):
            log.warning(
                "%s by %s lie under more than one %s, and placement takes each part for a domain. To go by one of "
                "the two levels alone, name it in fleet.topology.",
                count_of(count, "domain"),
                narrower,
                wider,
            )
    if not receipt.repeated and (former := read_topologies(store)[0].drop(domains.columns, strict=False).columns):
        log.warning(
            "Some hosts still have the levels %s of an earlier import, which the hosts of this one have lost. Repeat "
            "it with --replace to forget them, or undo it and give it a --source of its own to keep both.",
            ", ".join(former),
        )
    if unused := [
        level for level in receipt.domains if settings.fleet.topology and level not in settings.fleet.topology
    ]:
        log.warning("fleet.topology does not name %s, so placement will not go by that.", ", ".join(unused))
    return receipt
