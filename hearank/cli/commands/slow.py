from datetime import datetime

import click

from hearank.cli.options import TIME, format_option, open_store, read_settings
from hearank.cli.output import show
from hearank.cli.views import simulated_label
from hearank.core import count_of, report


@click.command("slow")
@click.option("--from", "start", type=TIME, help="Those that were degraded at this UTC time or later.")
@click.option("--to", "end", type=TIME, help="Those that had been found by this one, as they were known then.")
@click.option("--host", help="Only this host's, or those of a host list.")
@format_option()
def command(start: datetime | None, end: datetime | None, host: str | None, output: str) -> None:
    """List the cards and links that are degraded now, or were in a range.

    \b
    Examples:
      hearank slow
      hearank slow --from 2025-03-01 --to 2025-04-01 --format json
    """
    from hearank.domain.slowdowns import say_part
    from hearank.queries.slow import list_slowdowns

    found = list_slowdowns(open_store(), read_settings(), start, end, host)
    rows, columns = found.spells.to_dicts(), dict.fromkeys(found.spells.columns, "")
    what = count_of(len(rows), "slowdown" if start or end else "degraded part")
    what = (
        f"{what} on {count_of(found.spells['host'].n_unique(), 'host')}" if rows else "No degraded card or link found"
    )
    when = f"from {start:%Y-%m-%d %H:%M} to" if start else "up to" if end else "as of"
    title = f"{simulated_label(found.simulated)}{what}, {when} {found.as_of:%Y-%m-%d %H:%M} UTC"
    if output == "table":
        rows = [row | {"part": say_part(row)} for row in rows]
        shown = "host", "part", "cause", "speed", "temperature", "start", "last_seen", "end", "ended_by", "detail"
        formats = {"speed": ".0%", "temperature": ".0f"}
        columns = {name: formats.get(name, "") for name in shown if any(row[name] is not None for row in rows)}
    notes = ["", "Speed is a share of its peers', and the temperature its highest. `hearank explain HOST` plots them."]
    show(output, rows, columns, title=title, notes=notes if "speed" in columns and rows else [])
    report(*found.diagnostics)  # also with JSON, which is the rows alone
