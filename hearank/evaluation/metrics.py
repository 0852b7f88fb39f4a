"""AUC, NDCG and hit rates: on each date, and over many."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hearank.domain.capture import CaptureCurve, Floats

NDCG_DEPTHS = (5, 10, 20)
HIT_PERCENTS = (5, 20)
METRICS = ("auc", *(f"ndcg@{k}" for k in NDCG_DEPTHS), *(f"hit@{percent}%" for percent in HIT_PERCENTS))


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
            judged.append((as_of, *figures, float(curve.failures[-1])))
    schema = {"as_of": rows.schema["as_of"], **dict.fromkeys([*METRICS, "failures"], pl.Float64())}
    return pl.DataFrame(judged, schema=schema, orient="row").sort("as_of")


def pool_dates(by_date: pl.DataFrame, draws: NDArray[np.int64] | None = None) -> dict[str, Floats]:
    """AUC and NDCG are means over dates, and a hit rate is a share of all failures.

    With `draws`, a matrix of row numbers, there is one result for each of its rows.
    """
    chosen = np.arange(by_date.height) if draws is None else draws
    means = {name: by_date[name].to_numpy()[chosen].mean(axis=-1) for name in (*METRICS, "failures")}
    return {name: means[name] / means["failures"] if name.startswith("hit") else means[name] for name in METRICS}


def summarise(rows: pl.DataFrame) -> dict[str, float]:
    """Every metric over all the dates of `rows`, or none if no date can be judged."""
    by_date = metrics_by_date(rows)
    return {} if by_date.is_empty() else {name: float(value) for name, value in pool_dates(by_date).items()}
