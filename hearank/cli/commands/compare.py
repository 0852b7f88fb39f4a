import logging
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.options import DURATION, TIME, format_option, open_store, read_settings
from hearank.cli.output import show
from hearank.cli.views import simulated_label
from hearank.core import Diagnostic, count_of, some_of

if TYPE_CHECKING:
    from hearank.advice.comparing.result import Comparison, Group
    from hearank.advice.stock import Stock

log = logging.getLogger(__name__)

_MOST_ROWS = 40


@click.command("compare")
@click.option("--by", "field", metavar="FIELD", help="A field of the hosts, such as lot or driver.")
@click.option("--from", "start", type=TIME, help="Only the time from this UTC time on.  [default: the whole record]")
@click.option("--to", "end", type=TIME, help="Only the time before this one, as it was known then.")
@click.option("--lead-time", type=DURATION, help="Say how many spares to stock, if an order takes this long.")
@click.option("--service-level", type=float, metavar="SHARE", help="The chance that they last.  [default: 0.95]")
@click.option(
    "--figure",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the ratios in this .png, .svg or .pdf file.",
)
@format_option()
def command(
    field: str | None,
    start: datetime | None,
    end: datetime | None,
    lead_time: timedelta | None,
    service_level: float | None,
    figure: Path | None,
    output: str,
) -> None:
    """Compare failure rates by lot, model, driver or another field.

    Each group's ratio is to the other groups, among hosts that are alike in the other fields and served at the same
    time. Outages do not count, and no one host can condemn its group.

    \b
    Examples:
      hearank compare --by lot
      hearank compare --by driver --from 2025-01-01 --figure drivers.png
      hearank compare --lead-time 6w
    """
    from hearank.core.results import as_document
    from hearank.queries.compare import compare, stock_alone

    if field is None:
        if lead_time is None or start or figure:
            raise click.UsageError("Missing option '--by'. Only the stock, with --lead-time, needs none.")
        stock = stock_alone(open_store(), read_settings(), end, lead_time, service_level)
        if output == "table":
            _show_stock(stock, stock.diagnostics)
        else:
            show(output, stock.spares, {}, document={"stock": as_document(stock)}, diagnostics=stock.diagnostics)
        return
    if figure:
        from hearank.studies.figure import check_figure_path

        check_figure_path(figure)
    found = compare(open_store(), read_settings(), field, start, end, lead_time, service_level)
    if output == "table":
        _show_table(found)
        if found.stock and found.stock.spares:
            click.echo()
            _show_stock(found.stock)
    else:
        rows = found.stock.spares if found.stock else _flat(found.groups)
        show(output, rows, {}, document=as_document(found), diagnostics=found.diagnostics)
    if figure:
        from hearank.report.ratios import save_figure

        save_figure(found, figure)
        log.info("The figure is in %s.", figure)


def _flat(groups: list["Group"]) -> list[dict[str, Any]]:
    """With a column for each category."""
    causes = sorted({cause for group in groups for cause in group["categories"]})
    return [
        {key: value for key, value in group.items() if key != "categories"}
        | {f"failures_{cause}": group["categories"].get(cause, 0) for cause in causes}
        for group in groups
    ]


def _show_table(found: "Comparison") -> None:
    from hearank.advice.comparing.result import say_ratio

    groups = found.most_telling(_MOST_ROWS)
    rows = [
        {
            "group": group["value"],
            "hosts": group["hosts"],
            "GPU-years": group["gpu_years"],
            "failures": group["failures"],
            "rate": group["rate"],
            "hours_down": group["downtime_hours"],
            "raw_ratio": say_ratio(group["raw_ratio"], group["raw_low"], group["raw_high"]),
            "adjusted": say_ratio(group["ratio"], group["low"], group["high"]) + "*" * bool(group["confounded_with"]),
            "verdict": group["verdict"],
            "causes": some_of([f"{count:,} {cause}" for cause, count in group["categories"].items()], 3),
        }
        for group in groups
    ]
    formats = {"hosts": ",", "GPU-years": ",.1f", "failures": ",", "rate": ".1%", "hours_down": ",.0f"}
    optional = "hours_down", "raw_ratio", "adjusted", "causes"
    columns = {key: formats.get(key, "") for key in rows[0] if key not in optional or any(row[key] for row in rows)}
    title = (
        f"{simulated_label(found.simulated)}{count_of(len(found.groups), 'group')} by {found.field}, "
        f"from {found.start:%Y-%m-%d %H:%M} to {found.end:%Y-%m-%d %H:%M} UTC"
    )
    notes = ["", found.verdict(), "The rate is annual: 10% is 10 failures in 100 GPU-years."]
    if factors := list(dict.fromkeys(name for group in groups for name in group["adjusted_for"])):
        notes[-1] += f" Ratios are to the other groups, with 95% intervals, and adjusted for {', '.join(factors)}."
    if names := sorted({name for group in groups for name in group["confounded_with"]}):
        notes.append(f"* Not adjusted for what cannot be told apart from the group: {', '.join(names)}.")
    if hidden := len(found.groups) - len(groups):
        notes.append(f"--format csv has the other {count_of(hidden, 'group')} too.")
    show("table", rows, columns, title=title, notes=notes, diagnostics=found.diagnostics)


def _show_stock(stock: "Stock", diagnostics: tuple[Diagnostic, ...] = ()) -> None:
    rows = [row | {"model": row["model"] or "unknown"} for row in stock.spares]
    columns = {"model": "", "part": "", "in_service": ",", "replaced": ",", "expected": ",.1f", "stock": ","}
    title = f"Spares that last {stock.lead_time_days:g} days, {100 * stock.service_level:g}% of the time"
    notes = ["", "Expected: how many that time will use. Stock: how many to have on the shelf and on order together."]
    if stock.planned:
        notes.append(f"Left out: {count_of(stock.planned, 'replacement')} in planned campaigns. Order for those apart.")
    show("table", rows, columns, title=title, notes=notes if rows else [], diagnostics=diagnostics)
