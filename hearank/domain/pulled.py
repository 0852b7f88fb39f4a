"""What stays the same when a log source gives an event again."""

import polars as pl

from hearank.domain.line_filter import ERRORS_PACE, LineFilter, shape_of


def with_identity(events: pl.DataFrame, line_filter: LineFilter) -> pl.DataFrame:
    """Stored rows are found by their `identity`, so with any change to it a pull would double them.

    A drain is known by its start. Lines are known by the period of their pace, so that a log that is read in pieces is
    thinned much as one that is read whole.
    """
    start, rule, is_message = pl.col("start").dt.epoch("s"), line_filter.match(events), pl.col("signal") == "message"
    paces = {position: int(one.pace.total_seconds()) for position, one in enumerate(line_filter.rules) if one.pace}
    pace = pl.when(is_message).then(rule.replace_strict(paces, default=None, return_dtype=pl.Int64))
    period = start - start % pace.fill_null(int(ERRORS_PACE.total_seconds()))
    # A rule may single out some lines of an Xid.
    wording = pl.when(~is_message & rule.is_not_null()).then(shape_of(pl.col("detail"))).fill_null("")
    line, drain = pl.format("{} {}{}", period, line_kind(), wording), pl.format("{} {}", start, "host")
    return events.with_columns(identity=pl.when(source="slurm").then(drain).otherwise(line))


def line_kind() -> pl.Expr:
    """Equal for the lines in which one host says the same thing."""
    shape = pl.when(signal="message").then(shape_of(pl.col("detail")))
    parts = pl.col("host", "signal", "xid", "gpu", "fatal").cast(pl.String), shape
    return pl.concat_str([part.fill_null("") for part in parts], separator=" ")
