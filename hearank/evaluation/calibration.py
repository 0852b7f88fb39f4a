"""Whether probabilities can be taken at their word. Rows have `as_of`, `probability`, `failed` and perhaps `weight`."""

from typing import Annotated, TypedDict

import polars as pl

_RISK, _FAILED, _WEIGHT = pl.col("probability"), pl.col("failed"), pl.col("weight")


def calibration_summary(rows: pl.DataFrame) -> dict[str, float]:
    """The Brier score, and failures expected and observed: in the fleet, and in each date's top 5%."""
    rows = _weighted(rows)
    in_top = _WEIGHT * share_in_top(rows, "probability")
    figures = rows.select(
        brier=((_RISK - _FAILED) ** 2 * _WEIGHT).sum() / _WEIGHT.sum(),
        expected=(_RISK * _WEIGHT).sum(),
        observed=(_FAILED * _WEIGHT).sum(),
        expected_top=(_RISK * in_top).sum(),
        observed_top=(_FAILED * in_top).sum(),
    )
    return figures.row(0, named=True)


def share_in_top(rows: pl.DataFrame, by: str) -> pl.Series:
    """How much of each row is in its date's top 5%. A group of ties that straddles the line counts in proportion."""
    places = _with_place(rows, "as_of", by)
    return ((0.05 - places["above"]) / places["tied"]).clip(0, 1)


class Decile(TypedDict):
    decile: Annotated[int, "From 1, the safest tenth, to 10."]
    rows: Annotated[float, "How many hosts of all the lists fell in it."]
    expected: Annotated[float, "How many should have failed."]
    observed: Annotated[float, "How many did."]
    predicted: Annotated[float, "Their mean probability."]
    failed: Annotated[float, "The share of them that failed."]


def calibration_by_decile(rows: pl.DataFrame) -> pl.DataFrame:
    """Mean probability beside the share that failed. Decile 10 is the riskiest; ties stay together."""
    middle = pl.col("above") + pl.col("tied") / 2
    return (
        _with_place(_weighted(rows).with_columns(everything=0), "everything", "probability")
        .group_by(decile=10 - (middle * 10).floor().cast(pl.Int64))
        .agg(rows=_WEIGHT.sum(), expected=(_RISK * _WEIGHT).sum(), observed=(_FAILED * _WEIGHT).sum())
        .with_columns(predicted=pl.col("expected") / pl.col("rows"), failed=pl.col("observed") / pl.col("rows"))
        .sort("decile")
    )


def _weighted(rows: pl.DataFrame) -> pl.DataFrame:
    return rows if "weight" in rows else rows.with_columns(weight=1.0)


def _with_place(rows: pl.DataFrame, within: str, by: str) -> pl.DataFrame:
    """Add the shares of the row's group that are riskier than it (`above`) and as risky (`tied`)."""
    ties = rows.group_by(within, by).agg(tied=_WEIGHT.sum()).sort(within, by, descending=True)
    ties = ties.with_columns(pl.col("tied") / pl.sum("tied").over(within))
    ties = ties.with_columns(above=pl.col("tied").cum_sum().over(within) - pl.col("tied"))
    return rows.join(ties, on=[within, by], maintain_order="left")
