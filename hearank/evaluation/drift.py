"""Noticing that the fleet is no longer the one that a model was trained on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl
from scipy.special import pdtr, pdtrc

from hearank.core import DAY, DAY_SECONDS, count_of
from hearank.domain.records import METADATA_PREFIX, metadata_columns
from hearank.domain.risk_list import RiskList
from hearank.evaluation.outcomes import weigh_observed
from hearank.features.index import Index
from hearank.features.labels import add_labels
from hearank.features.spec import FeatureSpec
from hearank.features.table import add_features
from hearank.history.fleet import History
from hearank.history.observation.gaps import covered_until, record_start, unobserved_spans

_FIELD = "metadata.field."
_MAX_VALUES = 50  # a field with more, such as the rack, gains values whenever the fleet grows
_NEW_SHARE = 0.05
_UNOBSERVED_SHARE = 0.2
_RATE_FACTOR = 2.0
_CALIBRATION_FACTOR = 1.5
_CHANCE = 0.001
WHAT_DRIFT_MEANS = (
    "After such a change, the probabilities may be off for a while. "
    "Unless a model is pinned, `hearank run` retrains early, so there is nothing to do if you know the cause."
)
_SLOW_DAYS = 30
# For each feature: its slow form, its fast form, that one's days and their name, and how full either form is once the
# record is some multiple of its days long.
_RATES: dict[str, tuple[str, str, int, str, Callable[[float], float]]] = {
    "Incidents": ("recurrence.count_30d", "recurrence.count_7d", 7, "7 days", lambda spans: min(spans, 1)),
    "Warning signs": ("signs.count_30d", "signs.count_4d", 4, "few days", lambda spans: 1 - 0.5**spans),
}


def fleet_profile(history: History) -> dict[str, Any]:
    """What `feature_drift` later compares with, ready for JSON."""
    rows, spans = _features(history), _days_on_record(history) / _SLOW_DAYS
    values = {
        name: sorted(rows.get_column(name).drop_nulls().unique()) for name in rows.columns if name.startswith(_FIELD)
    }
    return {
        "means": {slow: rows.select(pl.mean(slow) / full(spans)).item() or 0.0 for slow, *_, full in _RATES.values()},
        "values": {name: seen for name, seen in values.items() if len(seen) <= _MAX_VALUES},
    }


def feature_drift(profile: Mapping[str, Any], history: History) -> list[str]:
    rows, findings = _features(history), []
    shows_a_fall = _unseen_days(history, rows.height) <= _UNOBSERVED_SHARE * 7 * rows.height
    for what, (slow, fast, days, span, full) in _RATES.items():
        scale = days / _SLOW_DAYS * full(_days_on_record(history) / days)
        expected, observed = profile["means"][slow] * scale * rows.height, float(rows[fast].sum())
        if differs(observed, expected, _RATE_FACTOR) and (shows_a_fall or observed > expected):
            findings.append(
                f"{what} have become {'more' if observed > expected else 'less'} frequent: {observed:,.0f} in the last "
                f"{span}, where about {expected:,.0f} were usual when the model was trained."
            )
    for name, seen in profile["values"].items():
        new = (
            rows.select(pl.col(name).cast(pl.String)).filter(~pl.col(name).is_in(seen))
            if name in rows
            else rows.clear()
        )
        if new.height > _NEW_SHARE * rows.height:
            findings.append(
                f"The fleet has changed: {new.height / rows.height:.0%} of hosts have a `{name.removeprefix(_FIELD)}` "
                f"that no host had when the model was trained, such as {new.get_column(name).mode().sort()[0]}."
            )
    return findings


def calibration_drift(past: RiskList, history: History, target: Sequence[str]) -> list[str]:
    """Check a list whose horizon has passed against what happened."""
    index = Index.of(history)
    labelled = add_labels(index, index.queries([past.as_of]), past.horizon_days, target)
    rows = past.ranked.join(labelled.select(*index.names(), "failed", "observed"), on="host")
    expected, observed = weigh_observed(rows).select(pl.col("probability").dot("weight"), pl.sum("failed")).row(0)
    if not differs(observed, expected, _CALIBRATION_FACTOR):
        return []
    return [
        f"The probabilities have been too {'low' if observed > expected else 'high'}: the list of {past.as_of.date()} "
        f"expected {count_of(round(expected), 'host')} to fail, and {observed:,} did."
    ]


def _days_on_record(history: History) -> float:
    began = min([*history.observed["since"].bottom_k(1), record_start(history) or history.as_of])
    days: float = max(history.as_of - began, DAY) / DAY
    return days


def _unseen_days(history: History, hosts: int) -> float:
    """The host-days of the last week that no source covers, whose lack of failures would pass for a fall."""
    week = history.as_of - 7 * DAY
    end = max(week, covered_until(history))
    gaps = unobserved_spans(history).join(history.serving, on="host", how="semi")
    seconds = gaps.select((pl.col("until").clip(week, end) - pl.col("since").clip(week, end)).dt.total_seconds().sum())
    return float(seconds.item() / DAY_SECONDS + hosts * (history.as_of - end) / DAY)


def _features(history: History) -> pl.DataFrame:
    # Every field, since one that was constant in training, such as the GPU model, is the likeliest to matter.
    fields = [name.removeprefix(METADATA_PREFIX) for name in metadata_columns(history.service_intervals)]
    index = Index.of(history)
    flapping = index.keyed(history.failures.filter("flapping"))
    queries = index.current_queries().join(flapping, on="key", how="anti", maintain_order="left")
    return add_features(index, queries, FeatureSpec(("recurrence", "signs", "metadata"), fields=fields))


def differs(observed: float, expected: float, factor: float) -> bool:
    """By enough to matter, and by more than a Poisson count would by chance."""
    expected = max(expected, 1)
    if observed > factor * expected:
        return bool(pdtrc(observed - 1, expected) < _CHANCE)
    return observed < expected / factor and bool(pdtr(observed, expected) < _CHANCE)
