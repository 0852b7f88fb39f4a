import logging
from datetime import datetime
from pathlib import Path

import click

from hearank.cli.options import TIME
from hearank.core import count_of, now

log = logging.getLogger(__name__)


@click.command("simulate")
@click.option("--hosts", type=click.IntRange(1, 1_000_000), default=400, show_default=True, help="The fleet's size.")
@click.option("--days", type=click.IntRange(1), default=365, show_default=True, help="The record's length.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The same seed repeats a fleet.")
@click.option("--end", type=TIME, help="When the record stops.  [default: today's 00:00 UTC]")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder to write to.")
@click.option("--series", is_flag=True, help="Also write dcgm.om, the exporter's series for promtool to backfill.")
@click.option(
    "--series-days",
    type=click.IntRange(1, 36_500),
    default=2,
    show_default=True,
    help="How many of the last days --series covers.",
)
@click.option("--logs", is_flag=True, help="Also write kernel.log.")
@click.option(
    "--accidents",
    default="",
    metavar="NAMES",
    help="Spoil the files as real operations do: `all`, or some names with commas, such as flapping,late-tickets.",
)
@click.option("--cards", is_flag=True, help="Simulate card by card, with some bad cards and slots, and write gpus.csv.")
def command(
    hosts: int,
    days: int,
    seed: int,
    end: datetime | None,
    out: Path,
    series: bool,
    series_days: int,
    logs: bool,
    accidents: str,
    cards: bool,
) -> None:
    """Write a simulated fleet's hosts.csv and failures.csv.

    \b
    Examples:
      hearank simulate --hosts 1000 --days 730 --seed 1 --out fleet
      hearank simulate --accidents all --logs --out messy
    """
    from hearank.simulation import files
    from hearank.simulation.accidents import named_accidents, with_accidents
    from hearank.simulation.fleet import Scenario, simulate
    from hearank.simulation.paperwork import Paperwork

    names, end = named_accidents(accidents), end or now().replace(hour=0, minute=0, second=0)
    if cards:
        if series or logs or names:
            raise click.UsageError("--cards writes only tables. Leave out --series, --logs and --accidents.")
        _write_cards(hosts, days, seed, end, out)
        return
    fleet = simulate(Scenario(hosts, days, seed), end)
    papers = with_accidents(Paperwork.of(fleet), names, seed)
    if series:
        files.write_series(papers, out / "dcgm.om", series_days)
    if logs:
        files.write_kernel_log(papers, out / "kernel.log")
    files.write_tables(papers.tables(), out)
    log.info(
        "Simulated %s on %s, %s to %s, in %s.",
        count_of(fleet.failures.height, "failure"),
        count_of(hosts, "host"),
        fleet.start.date(),
        fleet.end.date(),
        out,
    )
    if papers.mistakes:
        log.info("Import them in this order: %s.", ", ".join([*papers.tables(), *(["kernel.log"] if logs else [])]))


def _write_cards(hosts: int, days: int, seed: int, end: datetime, out: Path) -> None:
    from hearank.simulation.cards import CardScenario, simulate_cards
    from hearank.simulation.files import write_tables

    fleet = simulate_cards(CardScenario(hosts, days, seed), end)
    write_tables({f"{name}.csv": getattr(fleet, name) for name in ("hosts", "failures", "gpus", "planted")}, out)
    failures = count_of(fleet.failures.height, "failure")
    log.info("Simulated %s on %s, in %s. planted.csv names the bad parts.", failures, count_of(hosts, "host"), out)
