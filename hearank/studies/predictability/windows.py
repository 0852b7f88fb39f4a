"""Sliding windows: from the last hours of telemetry, is there a failure in as many hours to come?"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import stdtrit

from hearank.core import NotEnoughDataError
from hearank.core.arrays import Flags, Floats, Integers
from hearank.core.threads import one_thread
from hearank.domain.capture import CaptureCurve
from hearank.evaluation.intervals import Estimate
from hearank.studies.predictability.classifiers import CLASSIFIERS
from hearank.studies.predictability.readings import Readings, Values

WINDOW_HOURS = (8, 16, 24, 48)
_STRIDE_HOURS = 4
_LEARNED_SHARE = 0.6
_NEGATIVES_A_POSITIVE = 5
_LEAST_HOSTS = 5
_MAX_DEVIATIONS = 8


@dataclass(frozen=True)
class Windows:
    host: Integers
    hour: Integers  # the last one in the window
    features: Values
    failed: Flags

    def take(self, chosen: NDArray[Any]) -> "Windows":
        return Windows(self.host[chosen], self.hour[chosen], self.features[chosen], self.failed[chosen])


def judge_classifiers(task: tuple[Readings, int]) -> list[dict[str, Any]]:
    readings, hours = task
    learn, test = split_windows(readings, hours)
    if min(len(_mixed_hosts(learn)), len(_mixed_hosts(test))) < _LEAST_HOSTS:
        raise NotEnoughDataError(
            f"The classifiers need {_LEAST_HOSTS} hosts that failed after {hours} hours of telemetry in the earlier "
            "part of these dates, and as many in the later. Give an earlier --from, or ingest more."
        )
    # An alarm goes off in as large a share of the windows as preceded a failure in training.
    alarms, positives = learn.failed.mean() * len(test.failed), test.failed.sum()
    healthy = np.random.default_rng(0).permutation(np.flatnonzero(~learn.failed))
    learn = learn.take(np.r_[np.flatnonzero(learn.failed), healthy[: _NEGATIVES_A_POSITIVE * learn.failed.sum()]])
    rows = []
    for name, classify in CLASSIFIERS.items():
        with one_thread():  # so that sums come out alike on any number of cores
            scores = classify(learn.features, learn.failed, test.features)
        caught = CaptureCurve.of(scores, test.failed).found_within(alarms)
        rows.append(
            {
                "hours": hours,
                "classifier": name,
                "f1": float(2 * caught / (alarms + positives)),
                "f1_by_chance": float(2 * alarms * test.failed.mean() / (alarms + positives)),
                "timing_auc": _timing_auc(test, scores),
            }
        )
    return rows


def split_windows(readings: Readings, hours: int) -> tuple[Windows, Windows]:
    """Earlier windows to learn from and later ones to test on. They share no hour, read or foretold."""
    split = int(readings.values.shape[1] * _LEARNED_SHARE)
    windows = _windows(readings, _standardised(readings.values, split), hours)
    return windows.take(windows.hour + hours < split), windows.take(windows.hour - hours >= split)


def _standardised(values: Values, split: int) -> Values:
    """By the earlier hours alone. A missing reading is put at the mean."""
    earlier = np.ma.masked_invalid(values[:, :split]).astype(np.float64)
    mean, deviation = earlier.mean(axis=(0, 1)).filled(np.nan), earlier.std(axis=(0, 1)).filled(0)
    scaled = (values - mean) / np.where(deviation > 0, deviation, np.inf)
    return np.asarray(np.nan_to_num(scaled).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS), np.float32)


def _windows(readings: Readings, scaled: Values, hours: int) -> Windows:
    def slide(array: NDArray[Any]) -> NDArray[Any]:
        # The last hours begin no window, since what follows them is unknown.
        return sliding_window_view(array[:, :-hours], hours, axis=1)[:, ::_STRIDE_HOURS]

    # An outage shows in telemetry and failures come in bursts, so a window with one in it would pass for a warning.
    seen = np.asarray(~np.isnan(readings.values).all(axis=2))
    usable = ~slide(readings.down).any(axis=2) & (slide(seen).mean(axis=2) >= 0.75)
    host, position = np.nonzero(usable)
    last = position * _STRIDE_HOURS + hours - 1
    features = np.concatenate([_summarise(own[kept]) for own, kept in zip(slide(scaled), usable, strict=True)])
    return Windows(host, last, features, readings.fails_within(hours)[host, last])


def _summarise(windows: Values) -> Values:
    """From windows by metric and hour: the level, spread, extremes, latest reading and rise of each metric."""
    half = windows.shape[2] // 2
    rise = windows[..., half:].mean(axis=2) - windows[..., :half].mean(axis=2)
    return np.hstack([windows.mean(2), windows.std(2), windows.min(2), windows.max(2), windows[..., -1], rise])


def _mixed_hosts(windows: Windows) -> Integers:
    return np.intersect1d(windows.host[windows.failed], windows.host[~windows.failed])


def _timing_auc(test: Windows, scores: Floats) -> Estimate:
    """The mean of each host's own AUC. Recognising a fragile host, which F1 rewards, earns nothing here."""
    own = (test.host == host for host in _mixed_hosts(test))
    aucs = np.array([CaptureCurve.of(scores[rows], test.failed[rows]).auc() for rows in own])
    mean, hosts = float(aucs.mean()), len(aucs)
    # A few hosts that all gave warning would seem to vary too little, so the spread allows for one that gives none.
    variance = (((aucs - mean) ** 2).sum() + (0.5 - mean) ** 2) / (hosts - 1)
    margin = float(stdtrit(hosts - 1, 0.975) * math.sqrt(variance / hosts))
    return Estimate(mean, mean - margin, mean + margin).within(0, 1)
