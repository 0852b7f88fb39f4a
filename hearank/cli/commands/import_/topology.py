from pathlib import Path
from typing import Any

import click

from hearank.cli.commands.import_.receipts import show_receipt, store_for
from hearank.cli.impact_options import refuse_options
from hearank.cli.options import Parsed, cluster_options, format_option, read_settings
from hearank.cli.table_options import FILE, dry_run_option, source_options
from hearank.core import InputError
from hearank.domain.tiers import Scheduler


def _parse_label(text: str) -> tuple[str, str]:
    level, _, key = (part.strip() for part in text.partition("="))
    if not level or not key:
        raise InputError(f"{text!r} is not LEVEL=KEY, such as rack=example.com/rack.")
    return level, key


@click.command("topology")
@click.argument("file", type=FILE, required=False)
@click.option("--from", "scheduler", type=click.Choice(["slurm", "kubernetes"]), help="Ask the cluster, not a file.")
@cluster_options
@click.option("--name", help="Which of Slurm's topologies to read.  [default: the cluster's default]")
@click.option(
    "--label",
    "labels",
    type=Parsed("level=key", _parse_label),
    multiple=True,
    help="A label of Kubernetes nodes, in place of the known ones. Repeat it, narrowest first.",
)
@source_options
@dry_run_option
@format_option()
def command(
    file: Path | None,
    scheduler: Scheduler | None,
    slurm_conf: Path | None,
    kubeconfig: Path | None,
    name: str | None,
    labels: list[tuple[str, str]],
    output: str,
    **stated: Any,
) -> None:
    """Import the network's switches, blocks or NVLink domains.

    FILE is Slurm's topology.conf or topology.yaml, or what `scontrol show topology` or `kubectl get nodes -o json`
    prints.

    \b
    Examples:
      hearank import topology /etc/slurm/topology.conf
      hearank import topology --from kubernetes
    """
    from hearank.edits.imports import Stated
    from hearank.edits.topology_imports import ask_cluster, import_topology
    from hearank.sources.inputs import name_of
    from hearank.sources.topology import read_topology

    if scheduler != "slurm":
        refuse_options("without --from slurm", ["slurm_conf"])
    if scheduler != "kubernetes":
        refuse_options("without --from kubernetes", ["kubeconfig"])
    settings = read_settings().with_clusters(slurm_conf, kubeconfig)
    if file and not scheduler:
        network, origin = read_topology(file, name=name, labels=dict(labels)), name_of(file)
    elif scheduler and not file:
        refuse_options(f"with --from {scheduler}", ["labels" if scheduler == "slurm" else "name"])
        network, origin = ask_cluster(settings, scheduler, name, dict(labels)), f"from {scheduler}"
    else:
        raise click.UsageError("Give either a FILE or --from.")
    show_receipt(output, import_topology(store_for(stated), settings, network, origin, Stated(**stated)))
