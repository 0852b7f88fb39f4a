"""What each metric is like: how well it follows its own past, how noisy it is, and whether failures disturb it."""

from typing import Any

import numpy as np
from scipy.stats import entropy, kendalltau

from hearank.core.arrays import Flags, Floats, Integers
from hearank.studies.chance import ALPHA
from hearank.studies.predictability.readings import Readings, Values

# A job holds its memory while it runs, so that marks workloads best. Each has the jump, as a share of the metric's
# range, that is taken for a new workload.
_MARKERS = {"fb_used": 0.05, "gpu_util": 0.25, "power": 0.25}
_LAG_HOURS = 3  # so that a pair can skip the hour in which one workload gave way to the next
_MAX_PAIRS = 20_000
_LEAST_PAIRS = 30
_BEFORE_HOURS = 24
_BINS = 10
_SHIFTS = 200


def describe_signals(readings: Readings) -> tuple[list[dict[str, Any]], float]:
    """A row for each metric, and how large the largest KL distance gets by chance."""
    workloads = infer_workloads(readings)
    same = None if workloads is None else workloads[:, _LAG_HOURS:] == workloads[:, :-_LAG_HOURS]
    before = readings.fails_within(_BEFORE_HOURS) & ~readings.down
    rows, by_chance = [], [np.zeros(_SHIFTS)]
    for index, metric in enumerate(readings.metrics):
        values = np.where(readings.down, np.nan, readings.values[..., index])
        distances = _kl_distances(values, before)
        rows.append(
            {
                "metric": metric,
                "tau_within": None if same is None else _tau(values, same),
                "tau_across": None if same is None else _tau(values, ~same),
                "snr_db": _signal_to_noise(values, readings.spreads[..., index]),
                "kl": None if distances is None else float(distances[0]),
            }
        )
        if distances is not None:
            by_chance.append(distances[1:])
    return rows, float(np.quantile(np.max(by_chance, axis=0), 1 - ALPHA, method="higher"))


def infer_workloads(readings: Readings) -> Integers | None:
    """A number for each host and hour, which changes wherever a marker jumps or the readings break off."""
    marker = next((name for name in _MARKERS if name in readings.metrics), None)
    if marker is None:
        return None
    level = readings.values[..., readings.metrics.index(marker)]
    steady = np.abs(np.diff(level, axis=1, prepend=np.nan)) <= _MARKERS[marker] * np.nanquantile(level, 0.99)
    numbers: Integers = (~steady).cumsum(axis=1)
    return numbers


def _tau(values: Values, chosen: Flags) -> float | None:
    """Kendall's tau between a host's reading and its reading a little later."""
    earlier, later = values[:, :-_LAG_HOURS][chosen], values[:, _LAG_HOURS:][chosen]
    pairs = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(earlier + later)))[:_MAX_PAIRS]
    tau = kendalltau(earlier[pairs], later[pairs]).statistic if len(pairs) >= _LEAST_PAIRS else np.nan
    return None if np.isnan(tau) else float(tau)


def _signal_to_noise(values: Values, spreads: Values) -> float | None:
    """The median host's squared mean over its variance, within and between hours, in decibels."""
    means = np.ma.masked_invalid(values.astype(np.float64))
    variance = means.var(axis=1) + np.ma.masked_where(means.mask, np.nan_to_num(spreads) ** 2).mean(axis=1)
    decibels = (10 * np.ma.log10(means.mean(axis=1) ** 2 / variance)).compressed()
    return float(np.median(decibels)) if len(decibels) else None


def _kl_distances(values: Values, before: Flags) -> Floats | None:
    """From the hours before failures to the others: as they are, and then with each host's failures moved in time.

    Moving them keeps all that is not a warning: which hosts fail, in what bursts, and how slowly readings change.
    """
    seen = ~np.isnan(values)
    if not (seen & before).any():
        return None
    edges = np.unique(np.quantile(values[seen], np.arange(1, _BINS) / _BINS))
    unseen = len(edges) + 1
    bins = np.where(seen, edges.searchsorted(values), unseen)
    everywhere = np.bincount(bins[seen], minlength=unseen)
    host, hour = np.nonzero(before)
    shifts = np.random.default_rng(0).integers(values.shape[1], size=(1 + _SHIFTS, len(values)))
    shifts[0] = 0
    moved = (bins[host, (hour + shift[host]) % values.shape[1]] for shift in shifts)
    counts = np.array([np.bincount(some, minlength=unseen)[:unseen] for some in moved])
    # A few readings' worth of the usual distribution keeps the distance finite where a bin is empty.
    usual = _BINS * everywhere / everywhere.sum()
    return np.asarray(entropy(counts + usual, everywhere - counts + usual, axis=1))
