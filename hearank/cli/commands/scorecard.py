from datetime import datetime
from typing import TYPE_CHECKING

import click

from hearank.cli.options import as_of_option, format_option, open_store, read_settings
from hearank.cli.output import show, show_table
from hearank.cli.views import simulated_label
from hearank.core import count_of
from hearank.core.results import as_document

if TYPE_CHECKING:
    from hearank.evaluation.as_seen import Warned
    from hearank.evaluation.kept_lists import Kind
    from hearank.evaluation.scorecard import Scorecard

_ROWS_SHOWN = 15


@click.command("scorecard")
@click.option("--days", type=click.IntRange(1, 36_500), help="Judge this many days of lists.  [default: 90]")
@click.option(
    "--lists",
    "kind",
    type=click.Choice(["auto", "published", "backdated", "all"]),
    default="auto",
    show_default=True,
    help="`auto` is the published lists, or the backdated ones if there are no others.",
)
@click.option("--missed", is_flag=True, help="Show only the failures that no list had in its top 5%, all of them.")
@as_of_option
@format_option()
def command(days: int | None, kind: "Kind", missed: bool, as_of: datetime | None, output: str) -> None:
    """Show how past lists did, against the baselines.

    A list is judged once its horizon has passed, and one a day at most. It counts as published if it was made
    within a day of its as-of time, and otherwise as backdated.

    \b
    Examples:
      hearank scorecard
      hearank scorecard --days 182 --format json
      hearank scorecard --missed --format csv
    """
    from hearank.queries.scorecard import scorecard

    card = scorecard(open_store(), read_settings(), as_of, days, kind)
    if missed:
        _show_missed(card, output, card.missed.height)
    elif output == "table":
        _show_tables(card)
    else:
        show(output, card.by_list().to_dicts(), {}, document=as_document(card))


def _show_tables(card: "Scorecard") -> None:
    shares = [
        {"ranking": result.label} | {f"in_top_{top}%": share for top, share in result.hits.items()}
        for result in card.results
    ]
    title = f"{simulated_label(card.simulated)}Failing hosts caught by {card.subject()}"
    if card.lead.low is not None:
        title += ", with 95% intervals"
    show_table(shares, dict.fromkeys(shares[0], ".0%"), title=title, notes=["", card.verdict(), ""])

    if warned := card.warned:
        _show_warned(warned, card.simulated)

    by_list = card.by_list().tail(_ROWS_SHOWN)
    columns = {"as_of": "%Y-%m-%d", "failed": "d"} | {name: ".1f" for name in by_list.columns if "@" in name}
    more = [f"The last {_ROWS_SHOWN} lists; --format csv has all."] if len(card.outcomes) > _ROWS_SHOWN else []
    show_table(
        by_list.to_dicts(), columns, title="Hosts caught, list by list (tied hosts count in part)", notes=[*more, ""]
    )
    _show_missed(card, "table", _ROWS_SHOWN, notes=(*_why_counts_differ(card), "", *card.notes))


def _why_counts_differ(card: "Scorecard") -> list[str]:
    if not card.warned or card.warned.failures == card.failures:
        return []
    return [
        f"This counts {card.failures:,}, and not the {card.warned.failures:,} above, since a judged list takes only "
        "the first failure within its horizon of each host that it ranked."
    ]


def _show_warned(warned: "Warned", simulated: bool) -> None:
    from hearank.evaluation.as_seen import LABELS

    rows = [{"lists": LABELS[name]} | shares for name, shares in warned.shares.items()]
    title = (
        f"{simulated_label(simulated)}Of {count_of(warned.failures, 'failure')} from {warned.since.date()} to "
        f"{warned.until.date()}, the share at the top of the newest list"
    )
    note = f"For {warned.after_refresh:,} of them, the newest list was a refreshed one."
    show_table(rows, dict.fromkeys(rows[0], ".0%"), title=title, notes=[note, ""])


def _show_missed(card: "Scorecard", output: str, most: int, notes: tuple[str, ...] = ()) -> None:
    title = (
        f"{simulated_label(card.simulated)}Missed: {card.missed.height:,} of {count_of(card.failures, 'failure')} "
        "came on hosts that no list had in its top 5%"
    )
    more = [f"The newest {most}; --missed has all."] if card.missed.height > most else []
    columns = {"host": "", "start": "", "category": "", "best_rank": ",d", "ranked": ",d"}
    show(output, card.missed.head(most).to_dicts(), columns, title=title, notes=[*more, *notes])
