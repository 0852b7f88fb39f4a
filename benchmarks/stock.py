"""How often does the advised stock last for its lead time? On simulated demand, and on Titan's real replacements.

python -m benchmarks.stock [gc_full.csv]
"""

import logging
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import scipy

from hearank.advice.stock import SERVICE_LEVEL, advise_stock
from hearank.core import DAY, parse_time
from hearank.core.arrays import Floats
from hearank.edits.imports import import_trace
from hearank.history.loading import load_history
from hearank.history.replacements import replacements
from hearank.impact.stock import forecast_demand
from hearank.settings import Settings
from hearank.store import Store

_DAYS, _LEAD_DAYS, _FLEETS = 365 + 42, 42, 1000
_DEMANDS: dict[str, Callable[[np.random.Generator], Floats]] = {
    "1 a month": lambda random: random.poisson(1 / 30, _DAYS),
    "1 a day": lambda random: random.poisson(1, _DAYS),
    "1 a day, in batches of about 8": lambda random: random.poisson(8 * random.poisson(1 / 8, _DAYS)),
    "1 a day, wandering": lambda random: random.poisson(np.exp(random.normal(0, 0.03, _DAYS).cumsum())),
    "1 a day, doubling each year": lambda random: random.poisson(2 ** (np.arange(-_DAYS, 0) / 365)),
}


def main(titan: Path | None = None) -> None:
    logging.disable(logging.WARNING)
    print("| Replacements | Lead time | Lasted | Mean stock | Mean use | A plain average lasted |\n" + "|---" * 6 + "|")
    for name, draw in _DEMANDS.items():
        trials = [_simulated(draw(np.random.default_rng(seed))) for seed in range(10_000, 10_000 + _FLEETS)]
        _show(f"Simulated: {name}", _LEAD_DAYS, trials)
    if titan:
        _replay(titan)


def _simulated(used: Floats) -> tuple[int, float, float]:
    past, coming = used[:-_LEAD_DAYS], used[-_LEAD_DAYS:]
    stock = forecast_demand(past, np.ones(len(past)), _LEAD_DAYS).stock(SERVICE_LEVEL)
    return stock, coming.sum(), _plain(past.mean() * _LEAD_DAYS)


def _replay(titan: Path) -> None:
    """Every fourth week, ask with what was known then."""
    with tempfile.TemporaryDirectory() as folder:
        store = Store.open(folder, create=True)
        import_trace(store, Settings(), titan, "titan")
        history = load_history(store, Settings())
        every = replacements(history, 1)
        used, began = every.filter(~pl.col("planned"))["time"], every["time"].min()
        dates = pl.datetime_range(parse_time("2014-07-01"), parse_time("2017-10-01"), "4w", eager=True)
        pasts = {date: history.until(date) for date in dates}
        for days in 14, 42, 84:
            trials, with_campaigns = [], []
            for date, past in pasts.items():
                stock = advise_stock(past, 1, days * DAY).spares[0]["stock"]
                plain = _plain((used < date).sum() * days / ((date - began) / DAY))
                trials.append((stock, used.is_between(date, date + days * DAY, "left").sum(), plain))
                with_campaigns.append((stock, every["time"].is_between(date, date + days * DAY, "left").sum(), plain))
            _show(f"Titan, {len(trials)} dates", days, trials)
            _show("The same, with planned campaigns", days, with_campaigns)


def _plain(mean: float) -> float:
    return float(scipy.stats.poisson.ppf(SERVICE_LEVEL, mean))


def _show(name: str, days: int, trials: list[tuple[int, float, float]]) -> None:
    stock, used, plain = np.array(trials).T
    cells = f"{np.mean(used <= stock):.0%} | {stock.mean():.0f} | {used.mean():.0f} | {np.mean(used <= plain):.0%}"
    print(f"| {name} | {days} days | {cells} |", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
