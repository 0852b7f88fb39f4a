"""How often Titan's cards failed after `actions` had flagged them, beside the fleet's and a plain rule's.

python -m benchmarks.flagged_cards gc_full.csv
"""

import logging
import sys
import tempfile
from datetime import UTC, datetime

import polars as pl
from scipy.stats import gamma

from hearank import Workspace
from hearank.advice.actions.offenders import offender_actions
from hearank.core import DAY
from hearank.features.index import Index
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import Store

_STEP = 14 * DAY
_DATES = pl.datetime_range(datetime(2016, 1, 4, tzinfo=UTC), datetime(2017, 12, 4, tzinfo=UTC), _STEP, eager=True)


def main(path: str) -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        Workspace(folder).import_trace("titan", path)
        history = load_history(Store.open(folder), Settings())
    rows = pl.concat(_next_fortnight(history, date) for date in _DATES)
    groups = {
        "All in service": pl.lit(value=True),
        "Failed once": pl.col("before") == 1,
        "Failed twice or more": pl.col("before") >= 2,
        "`replace`": pl.col("action") == "replace",
        "In a slot or host to `inspect`": pl.col("action") == "inspect",
    }
    print("| Cards | How many | Years in service | Failures | A year, with 95% interval |\n|---|---|---|---|---|")
    for name, belongs in groups.items():
        cards, years, failures = rows.filter(belongs).select(pl.n_unique("gpu"), pl.sum("years", "failures")).row(0)
        low, high = gamma.ppf([0.025, 0.975], failures + 0.5) / years if years else (0, 0)
        rate = f"{failures / years:.2f} ({low:.2f} to {high:.2f})" if years else ""
        print(f"| {name} | {cards:,} | {years:,.1f} | {failures:,} | {rate} |")


def _next_fortnight(history: History, date: datetime) -> pl.DataFrame:
    """Each card in service on the date: its `action`, its failures `before`, and what it did until the next date."""
    known, end = history.until(date), date + _STEP
    blamed = blamed_incidents(known, 1)
    found = offender_actions(Index.of(known), blamed, Settings())
    advice = [(one.action, one.host) for one in found]
    actions = pl.DataFrame(advice, dict.fromkeys(("action", "host"), pl.String), orient="row").unique("host")
    before = blamed.group_by(gpu="card").len("before")
    later = blamed_incidents(history.until(end), 1).filter(pl.col("start") >= date).group_by(gpu="card").len("failures")
    served = (pl.col("until").fill_null(end).clip(date, end) - pl.col("since").fill_null(date).clip(date, end)).sum()
    return (
        known.cards.filter(pl.col("until").is_null())
        .select("gpu", "host")
        .join(history.cards.group_by("gpu").agg(years=served / (365.25 * DAY)), on="gpu")
        .join(actions, on="host", how="left")
        .join(before, on="gpu", how="left")
        .join(later, on="gpu", how="left")
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
