from datetime import datetime
from functools import partial

import click

from hearank.cli.options import TIME, dask_option, format_option, open_store, read_settings
from hearank.cli.outcomes import outcome_of
from hearank.cli.output import show
from hearank.core.diagnostics import diagnostic_keys


@click.command("ingest")
@click.option("--url", help="The Prometheus to read.  [default: those configured]")
@click.option("--from", "start", type=TIME, help="Read from this UTC time.  [default: where the last ingest stopped]")
@click.option("--to", "end", type=TIME, help="Read up to this UTC time.  [default: now]")
@click.option("--again", is_flag=True, help="Also read what has been read before, as after a change of settings.")
@click.option("--only", metavar="KIND", multiple=True, help="Read only this kind of source, such as loki. Repeatable.")
@click.option("--forget", metavar="SOURCE", help="Read nothing, and remove all that this log source has given.")
@dask_option
@format_option()
def command(
    url: str | None,
    start: datetime | None,
    end: datetime | None,
    again: bool,
    only: tuple[str, ...],
    forget: str | None,
    dask: str | None,
    output: str,
) -> None:
    """Pull failures, hosts and telemetry from Prometheus, and kernel logs, drains and jobs from the log sources.

    Those are set under [loki], [syslog], [sacctmgr] and [sacct]. The first ingest takes all that a source retains.
    One that is stopped resumes where it was. A source that fails stops no other, and the exit status is then 1.

    \b
    Examples:
      hearank ingest --url http://prometheus:9090
      hearank ingest --from 2025-01-01 --to 2025-02-01
      hearank ingest --only syslog --again
    """
    from hearank.tasks import ingest as task

    if forget is not None:
        task.forget(open_store(), forget)
        return
    settings = read_settings()
    settings.servers(url)  # a mistaken address should not leave an empty store behind
    store = open_store(create=True)
    ingest = partial(task.ingest, store, settings, url=url, start=start, end=end, again=again, dask=dask, only=only)
    counts = ["hosts", "changes", "telemetry_rows", "rejected_readings"] if settings.servers(url) else []
    counts += ["events"] * bool(settings.log_sources) + ["read", "used", "skipped"]
    columns = dict.fromkeys(["server", "start", "end"], "") | dict.fromkeys(counts, ",") | {"unit": ""}
    with outcome_of(ingest) as (pulls, _):
        rows = [{key: value for key, value in vars(pull).items() if key != "diagnostics"} for pull in pulls]
        document = [row | diagnostic_keys(pull.diagnostics) for row, pull in zip(rows, pulls, strict=True)]
        rows = [row | {"notes": pull.notes} for row, pull in zip(rows, pulls, strict=True)]
        show(output, rows, columns, document=document)
