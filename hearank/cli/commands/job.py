import sys
from collections.abc import Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.impact_options import HOSTLIST, job_options
from hearank.cli.options import DURATION, TIME, Exit, format_option, open_store, present_option
from hearank.cli.output import Row, show, show_table, show_text, show_verbatim
from hearank.cli.views import simulated_label
from hearank.core import report
from hearank.core.results import as_document

if TYPE_CHECKING:
    from hearank.queries.job.shapes import Job
    from hearank.queries.job.wording import Account
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile

_ROWS_SHOWN = 20


@click.command("job")
@click.argument("job_id", metavar="[ID]", required=False)
@click.option(
    "--hosts", type=HOSTLIST, help="In place of an id: the hosts of a job that runs, or that died --at a time."
)
@click.option("--at", type=TIME, help="When the job on --hosts died. With an id: go by the attempts begun by then.")
@click.option("--candidates", type=HOSTLIST, help="Choose spares among these hosts.")
@click.option(
    "--horizon",
    type=DURATION,
    help="How much longer it will run.  [default: to its time limit, or the model's horizon]",
)
@job_options
@present_option
@format_option("hostlist")
def command(job_id: str | None, settings: "Settings", job: "JobProfile", output: str, **asked: Any) -> None:
    """Say which host killed a job, or which to swap out of one that runs.

    A hostlist has the hosts to keep the next try off.

    \b
    Examples:
      hearank job 48113
      hearank job --hosts 'gpu-[0321-0384]' --at 2025-03-04T02:57
      hearank job --hosts 'gpu-[0321-0384]' --horizon 2d --restart 15m
      sbatch --exclude="$(hearank job 48113 --format hostlist)" train.sh
    """
    from hearank.queries.job import Question, ask_job

    if bool(job_id) == bool(asked["hosts"]):
        raise click.UsageError("Give either a job's id or --hosts.")
    found = ask_job(open_store(), settings, job, Question(job_id, **asked))
    if output == "table":
        _show_job(found)
    elif output == "hostlist":
        click.echo(found.hostlist)
    else:
        show(output, _by_host(found), {"host": ""}, document=as_document(found))
    if output != "json":
        report(*found.diagnostics)
    if found.stale:
        sys.exit(Exit.STALE)


def _by_host(found: "Job") -> list[Row]:
    suspects, spares = {one["host"]: one for one in found.suspects}, {one["host"]: one["spare"] for one in found.swaps}
    excluded = set(found.exclude)
    return [
        {"host": host, "probability": None, "why": None, **suspects.get(host, {})}
        | {"exclude": host in excluded, "spare": spares.get(host)}
        for host in dict.fromkeys([*suspects, *found.hosts])
    ]


def _show_job(found: "Job") -> None:
    from hearank.queries.job.wording import Account

    account = Account(found)
    first, *rest = account.answers
    show_table([], {}, title=simulated_label(found.simulated) + first, notes=rest)
    if account.next_try:
        _show_next_try(account)
    if odds := [{"suspect": one.suspect, "odds": one.words, "why": one.why} for one in account.odds]:
        show_text([""])
        show_table(odds, dict.fromkeys(odds[0], ""))
    if found.outlook:
        _show_outlook(account)
    if found.hosts:
        _show_events(account)


def _show_next_try(account: "Account") -> None:
    show_text(["", account.next_try])
    if account.exclude:
        show_verbatim([f"  {account.exclude}"])
    show_text(f"  {line}" for line in account.remarks)
    if account.halving:
        show_text(["", account.halving])
        show_verbatim(f"  {half}" for half in account.halves)


def _show_outlook(account: "Account") -> None:
    if swaps := account.found.swaps:
        show_text([""])
        columns = [name for name in ("host", "spare", "within", "why") if any(map(itemgetter(name), swaps))]
        show_table(swaps[:_ROWS_SHOWN], dict.fromkeys(columns, ""), notes=_left_out(swaps))
    show_text(["", *account.costs, ""] if account.costs else [""])
    show_table(account.prospects, dict.fromkeys(account.prospects[0], ""))


def _show_events(account: "Account") -> None:
    show_text([""])
    if not (events := account.found.events):
        show_text([account.events_title])
        return
    rows = [
        {**event, "until": None if event["end"] == event["start"] else event["end"] or "now"}
        for event in account.events(_ROWS_SHOWN)
    ]
    columns = dict.fromkeys(("start", "until", "host", "kind", "detail"), "")
    show_table(rows, columns, title=account.events_title, notes=_left_out(events))


def _left_out(rows: Sequence[object]) -> list[str]:
    return [f"... and {len(rows) - _ROWS_SHOWN:,} more, which --format json lists."] if rows[_ROWS_SHOWN:] else []
