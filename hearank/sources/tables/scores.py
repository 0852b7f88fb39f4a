"""Files of scores, as `backtest --scores` writes them."""

from pathlib import Path

import polars as pl

from hearank.core import InputError, did_you_mean
from hearank.domain.records import TIME


def read_scores(path: Path, ranker: str | None, preferred: str) -> pl.DataFrame:
    """One ranker's rows. If none is named, those of `preferred`, or else of the file's first."""
    remedy = "Write one with `hearank backtest --scores FILE`."
    try:
        file = pl.scan_parquet(path, glob=False)
        names = file.select(pl.col("ranker").cast(pl.String).drop_nulls().unique(maintain_order=True)).collect()
        known = names.to_series().to_list()
        ranker = ranker or (preferred if preferred in known else next(iter(known), preferred))
        if ranker not in known:
            raise InputError(f"{path} has no scores of '{ranker}'.{did_you_mean(ranker, known)} {remedy}")
        probability = pl.col("probability") if "probability" in file.collect_schema() else pl.lit(None)
        columns = pl.col("ranker", "host").cast(pl.String), pl.col("as_of").cast(TIME), pl.col("score").cast(pl.Float64)
        scores = file.select(*columns, probability=probability.cast(pl.Float64)).filter(ranker=ranker).collect()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read {path} as Parquet with ranker, as_of, host and score. {remedy}") from error
    if scores.drop("probability").fill_nan(None).drop_nulls().height < scores.height:
        raise InputError(f"{path} has rows without a time, a host or a score. {remedy}")
    return scores
