from dataclasses import asdict
from datetime import datetime

import click

from hearank.cli.options import TIME, dask_option, format_option, open_store, read_settings
from hearank.cli.output import show


@click.command("ingest")
@click.option("--url", help="The Prometheus to read.  [default: those configured]")
@click.option("--from", "start", type=TIME, help="Read from this UTC time.  [default: where the last ingest stopped]")
@click.option("--to", "end", type=TIME, help="Read up to this UTC time.  [default: now]")
@click.option("--again", is_flag=True, help="Also read what has been read before, as after a change of settings.")
@dask_option
@format_option()
def command(
    url: str | None, start: datetime | None, end: datetime | None, again: bool, dask: str | None, output: str
) -> None:
    """Pull failures, hosts and telemetry from Prometheus.

    The first ingest takes all that the server retains. One that is stopped resumes where it was.

    \b
    Examples:
      hearank ingest --url http://prometheus:9090
      hearank ingest --from 2025-01-01 --to 2025-02-01
    """
    from hearank.jobs.ingest import ingest

    settings = read_settings()
    settings.prometheus.resolve(url)  # a mistaken address should not leave an empty store behind
    pulls = ingest(open_store(create=True), settings, url=url, start=start, end=end, again=again, dask=dask)
    counts = dict.fromkeys(["hosts", "changes", "telemetry_rows", "rejected_readings"], ",")
    show(output, [asdict(pull) for pull in pulls], dict.fromkeys(["server", "start", "end"], "") | counts)
