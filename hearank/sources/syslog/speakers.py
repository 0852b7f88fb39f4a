"""Which hosts had lines in which hours. Every line is looked at, so only as far as its host's name."""

import polars as pl

from hearank.domain.placeholders import real_host

# Up to the clock's last digit or zone, and the word after it.
_HEAD = r"(?-u)^[ -~]{0,40}?[0-9]{2}:[0-9]{2}:[0-9]{2}[!-~]* +[!-~]+"
_MINUTES = r"([0-9]{2}):[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?"
# That word is a host if a program's tag follows it, or the fields of RFC 5424, or the daemon's own words.
_NAMES_HOST = (
    r"(?-u)^[ -~]{0,40}?[0-9]{2}:[0-9]{2}:[0-9]{2}[!-~]* +\w[\w.:-]*"
    r"(?:(?: [a-z0-9]+\.[a-z]+)? +[!-9;-~]+:(?: |$)| [!-~]+ (?:-|[0-9]+) [!-~]+ [-\[]| -- MARK --| last message )"
)


def distinct_heads(blocks: pl.DataFrame, needles: list[str]) -> pl.DataFrame:
    """For each `host` and hour in which it has a line with no needle, one `text` with that hour's time.

    `blocks` have a `text` of many lines. Their other columns are kept, and `folder` names the host where no line does.
    """
    text, head = pl.col("text"), pl.col("head")
    lines = blocks.lazy().with_columns(text.str.split("\n")).explode("text", empty_as_null=False)
    heads = (
        lines.filter(~text.str.contains_any(needles))
        .with_columns(head=text.str.extract(_HEAD, 0).str.replace(_MINUTES, "$1"))
        .drop_nulls("head")
        .unique(["file", "head"])
    )
    word = head.str.extract(r"\S+$", 0)
    named = pl.when(text.str.contains(_NAMES_HOST), ~word.str.ends_with(":")).then(real_host(word))
    return heads.with_columns(host=pl.coalesce(named, "folder")).drop_nulls("host").drop("head").collect()
