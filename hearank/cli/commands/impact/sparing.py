from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.impact_options import POSITIVE_SECONDS
from hearank.cli.options import format_option, read_settings
from hearank.cli.output import show, show_table
from hearank.cli.terms import glosses
from hearank.core import HOUR_SECONDS

if TYPE_CHECKING:
    from hearank.queries.impact import RateSource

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
_IDLE = (
    "Inter block spare, stranded: GPUs idle in spare blocks, and in blocks that fill no group. "
    "Blocked: time with no spare left."
)


@click.command("sparing")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@shared.rate_options
@click.option("--measured-mttr", is_flag=True, help="Take the mean time to repair (MTTR) from the store.")
@click.option("--map", "mapped", is_flag=True, help="Also show the winner at other tray MTBFs and MTTRs.")
@click.option("--map-mtbf", type=POSITIVE_SECONDS, multiple=True, help="An MTBF for the map's rows. May be repeated.")
@click.option("--map-mttr", type=POSITIVE_SECONDS, multiple=True, help="An MTTR for its columns. May be repeated.")
@click.option("--simulate", is_flag=True, help="Check each cluster effective training time (CETT) by simulation.")
@shared.seed_option
@format_option()
def command(
    file: Path,
    source: "RateSource",
    measured_mttr: bool,
    mapped: bool,
    map_mtbf: list[float],
    map_mttr: list[float],
    simulate: bool,
    seed: int,
    output: str,
) -> None:
    """Compare the block sizes and spare trays in a TOML file by the useful work that they yield.

    A failure rate, stated or the fleet's own, replaces the file's mean time between failures (MTBF) of a tray.
    For how many cards and hosts to keep on the shelf, see `hearank compare --lead-time`.

    \b
    Examples:
      hearank impact sparing configs/sparing.toml --map
      hearank impact sparing cluster.toml --rates measured --measured-mttr
    """
    from hearank.advice.sparing import compare_strategies, map_winners
    from hearank.queries.impact import read_cluster

    cluster, strategies, rate = read_cluster(file, read_settings(), source, measured_mttr=measured_mttr)
    compared = compare_strategies(cluster, strategies, seed if simulate else None)
    rows = [asdict(result) for result in compared.assessments]
    for row in rows:
        row["block_mtbf_hours"] = row.pop("block_mtbf") / HOUR_SECONDS
        row |= {"simulated_cett": compared.simulated_cett[row["name"]]} if simulate else {}
    winners = map_winners(cluster, strategies, map_mtbf, map_mttr) if mapped or map_mtbf or map_mttr else {}
    cells = [_hours(*hardware) | {"best": best.name, "goodput": best.goodput} for hardware, best in winners.items()]
    gpus, notes = cluster.zones * cluster.zone_gpus, [rate.describe()] if rate else []

    if output == "table":
        mtbf, mttr = _hours(cluster.tray_mtbf, cluster.mttr).values()
        title = f"{gpus:,} GPUs, with a tray MTBF of {mtbf:,.6g} h and an MTTR of {mttr:,.4g} h"
        columns = _COLUMNS | ({"simulated_cett": ".2%"} if simulate else {}) | {"goodput": ",.0f"}
        terms = [*glosses(title, *columns), _IDLE]
        show_table(rows, columns, title=title, notes=["", *terms, "", f"The best is {compared.best.name}.", *notes])
        if cells:
            _show_map(cells)
    else:
        document = {"cluster_gpus": gpus, **_hours(cluster.tray_mtbf, cluster.mttr), "best": compared.best.name}
        document |= {"strategies": rows, "notes": notes} | ({"map": cells} if cells else {})
        show(output, cells or rows, {}, document=document)
    shared.exit_if_rate_is_stale(rate, source.as_of)


def _hours(tray_mtbf: float, mttr: float) -> dict[str, Any]:
    return {"tray_mtbf_hours": tray_mtbf / HOUR_SECONDS, "mttr_hours": mttr / HOUR_SECONDS}


def _show_map(cells: list[dict[str, Any]]) -> None:
    rows: dict[str, dict[str, str]] = {}
    for cell in cells:
        mtbf = f"{cell['tray_mtbf_hours']:,.6g} h"
        rows.setdefault(mtbf, {"tray_MTBF": mtbf})[f"MTTR {cell['mttr_hours']:,.4g} h"] = cell["best"]
    click.echo()
    table = list(rows.values())
    show_table(table, dict.fromkeys(table[0], ""), title="The best strategy, had the hardware been otherwise")
