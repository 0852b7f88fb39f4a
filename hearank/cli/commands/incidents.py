from datetime import datetime

import click

from hearank.cli.options import TIME, format_option, open_store, read_settings
from hearank.cli.output import show
from hearank.cli.views import outage_notes
from hearank.core import count_of

_COLUMNS = dict.fromkeys(["host", "start", "end", "category", "xids", "gpus", "sources"], "")
_TABLE_ROWS = 2000  # more are slow to lay out, and nobody reads them


@click.command("incidents")
@click.option("--host", help="Only this host, by any of its names, or a host list.")
@click.option("--from", "start", type=TIME, help="Only those that began at this UTC time or later.")
@click.option("--to", "end", type=TIME, help="Only those that began before this one.")
@click.option("--uncounted", is_flag=True, help="Show instead the events that are not failures, and why.")
@format_option()
def command(host: str | None, start: datetime | None, end: datetime | None, uncounted: bool, output: str) -> None:
    """List failures, merged into incidents, oldest first. One with no end is still open.

    \b
    Examples:
      hearank incidents --host gpu-07
      hearank incidents --host 'gpu-[01-64]' --from 2025-03-04 --to 2025-03-05
      hearank incidents --uncounted
    """
    from hearank.queries.incidents import list_incidents, list_uncounted

    store, settings = open_store(), read_settings()
    if uncounted:
        rows = list_uncounted(store, settings, host, start, end)
        columns = dict.fromkeys(rows.columns, "")
        notes = ["Every event counts as a failure."] if rows.is_empty() else []
    else:
        rows, columns = list_incidents(store, settings, host, start, end).incidents, _COLUMNS
        notes = [f"{count_of(rows.height, 'incident')} on {count_of(rows['host'].n_unique(), 'host')}."]
        if shared := outage_notes(rows):
            columns, notes = columns | {"outage": ""}, notes + shared
        if output == "table" and (others := list_uncounted(store, settings, host, start, end)).height:
            unknown = others.filter(verdict="unknown")["xid"].drop_nulls().unique().sort()
            codes = f" Xids that the policy does not know: {', '.join(map(str, unknown))}." if unknown.len() else ""
            notes.append(f"Not counted: {count_of(int(others['events'].sum()), 'event')}; see --uncounted.{codes}")
    if output == "table" and rows.height > _TABLE_ROWS:
        rows = rows.tail(_TABLE_ROWS)
        notes.append(f"These are the last {_TABLE_ROWS:,} rows. --format csv gives all; --host or --from, fewer.")
    show(output, rows.to_dicts(), columns, notes=notes)
