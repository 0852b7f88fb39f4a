from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.impact_options import POSITIVE_SECONDS, RateChoice
from hearank.cli.options import common_options, format_option, open_store, read_settings
from hearank.cli.output import show, show_table
from hearank.core.times import now

_COLUMNS = {
    "name": "",
    "block_mtbf_hours": ",.0f",
    "spare_blocks": "d",
    "inter_block_spare": ".1%",
    "stranded": ".1%",
    "blocked": ".2%",
    "checkpoint_waste": ".1%",
    "cett": ".2%",
}


@click.command("sparing")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@shared.rate_options
@click.option("--measured-mttr", is_flag=True, help="Take the MTTR from the repairs in the store.")
@click.option("--map", "mapped", is_flag=True, help="Also show the winner at other tray MTBFs and MTTRs.")
@click.option("--map-mtbf", type=POSITIVE_SECONDS, multiple=True, help="A row of the map. May be repeated.")
@click.option("--map-mttr", type=POSITIVE_SECONDS, multiple=True, help="A column of the map. May be repeated.")
@click.option("--simulate", is_flag=True, help="Check each CETT by a simulation of faults and repairs.")
@shared.seed_option
@format_option()
@common_options
def command(
    file: Path,
    choice: RateChoice,
    measured_mttr: bool,
    mapped: bool,
    map_mtbf: list[float],
    map_mttr: list[float],
    simulate: bool,
    seed: int,
    output: str,
) -> None:
    """Compare the block sizes and spare trays in a TOML file by goodput.

    A failure rate, stated or the fleet's own, replaces the file's tray MTBF.

    \b
    Examples:
      hearank impact sparing configs/sparing.toml --map
      hearank impact sparing cluster.toml --rates measured --measured-mttr
    """
    from hearank.advice import sparing
    from hearank.advice.reliability import measure_fleet
    from hearank.history.loading import load_history

    (cluster, strategies), settings = sparing.read_sparing(file), read_settings()
    if rate := choice.read(settings) if choice.is_made else None:
        cluster = sparing.at_rate(cluster, rate)
    if measured_mttr:
        measured = measure_fleet(load_history(open_store(), settings, choice.as_of or now()), settings)
        cluster = replace(cluster, mttr=measured.mean_repair())
    report = sparing.compare_strategies(cluster, strategies, seed if simulate else None)
    report["notes"] = [rate.describe()] if rate else []
    if mapped or map_mtbf or map_mttr:
        report["map"] = sparing.map_winners(cluster, strategies, map_mtbf, map_mttr)

    if output != "table":
        show(output, report.get("map", report["strategies"]), {}, document=report)
    else:
        title = (
            f"{report['cluster_gpus']:,} GPUs, with a tray MTBF of {report['tray_mtbf_hours']:,.6g} h "
            f"and an MTTR of {report['mttr_hours']:,.4g} h"
        )
        columns = _COLUMNS | ({"simulated_cett": ".2%"} if simulate else {}) | {"goodput": ",.0f"}
        notes = ["", f"The best is {report['best']}.", *report["notes"]]
        show_table(report["strategies"], columns, title=title, notes=notes)
        if "map" in report:
            _show_map(report["map"])
    choice.exit_if_stale(rate)


def _show_map(cells: list[dict[str, Any]]) -> None:
    rows: dict[str, dict[str, str]] = {}
    for cell in cells:
        mtbf = f"{cell['tray_mtbf_hours']:,.6g} h"
        rows.setdefault(mtbf, {"tray_MTBF": mtbf})[f"MTTR {cell['mttr_hours']:,.4g} h"] = cell["best"]
    click.echo()
    table = list(rows.values())
    show_table(table, dict.fromkeys(table[0], ""), title="The best strategy, had the hardware been otherwise")
