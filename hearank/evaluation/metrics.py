"""AUC, NDCG and hit rates: on each date, and over many."""

import numpy as np
import polars as pl

from hearank.core.arrays import Floats
from hearank.domain.capture import CaptureCurve
from hearank.domain.risk_list import share_of

NDCG_DEPTHS = (5, 10, 20)
HIT_PERCENTS = (5, 20)
HEADLINE = {"auc": "AUC", "ndcg@5": "NDCG@5", "hit@5%": "hit@5%"}
METRICS = ("auc", *(f"ndcg@{k}" for k in NDCG_DEPTHS), *(f"hit@{percent}%" for percent in HIT_PERCENTS))
_SPREAD_OF_PLACES = 12**-0.5  # the deviation of a place that is anywhere from 0 to 1


def metrics_by_date(rows: pl.DataFrame) -> pl.DataFrame:
    """Judge rows of `as_of`, `score`, `failed` and perhaps `weight`, on each date where some but not all failed.

    The `hit` columns count hosts, not shares, so that dates can be pooled.
    """
    judged = []
    for (as_of,), day in rows.group_by("as_of"):
        failed = day["failed"].to_numpy()
        if failed.any() and not failed.all():
            weight = day["weight"].to_numpy() if "weight" in day else None
            curve = CaptureCurve.of(day["score"].to_numpy(), failed, weight)
            figures = curve.auc(), *map(curve.ndcg, NDCG_DEPTHS), *map(curve.hits, HIT_PERCENTS)
            hosts, failures = round(curve.hosts[-1]), float(curve.failures[-1])
            judged.append((as_of, *figures, failures, failures * (share_of(hosts, 5) / hosts)))
    schema = {"as_of": rows.schema["as_of"], **dict.fromkeys([*METRICS, "failures", "by_chance"], pl.Float64())}
    return pl.DataFrame(judged, schema=schema, orient="row").sort("as_of")


def ratio_terms(by_date: pl.DataFrame, metric: str) -> tuple[Floats, Floats]:
    """Over many dates a metric is one sum over another: AUC and NDCG are means, and a hit rate a share of all failures.

    `lift` is the failures in the top 5% over `by_chance`, those that as many random hosts would hold.
    """
    if metric == "lift":
        return by_date["hit@5%"].to_numpy(), by_date["by_chance"].to_numpy()
    wholes = by_date["failures"].to_numpy() if metric.startswith(("hit", "warned")) else np.ones(by_date.height)
    return by_date[metric].to_numpy(), wholes


def failure_grain(by_date: pl.DataFrame, metric: str, lists_a_horizon: float) -> float:
    """About how much one failure adds to the parts of `ratio_terms`, over all the lists whose horizon it is in."""
    failures = float(by_date["failures"].to_numpy().mean())
    match metric.split("@"):
        case ["warned", _]:
            return 1
        case ["auc"]:
            return lists_a_horizon * _SPREAD_OF_PLACES / failures
        case ["ndcg", depth]:
            return lists_a_horizon / min(failures, int(depth))
    return lists_a_horizon


def pooled(by_date: pl.DataFrame, metric: str) -> float:
    parts, wholes = ratio_terms(by_date, metric)
    return float(parts.sum() / wholes.sum())


def summarise(rows: pl.DataFrame) -> dict[str, float]:
    """Every metric over all the dates of `rows`, or none if no date can be judged."""
    by_date = metrics_by_date(rows)
    return {} if by_date.is_empty() else {metric: pooled(by_date, metric) for metric in METRICS}
