"""Jobs as a scheduler's accounting records them. A job that was requeued has several attempts."""

import hashlib

import polars as pl

from hearank.domain.hostlist import count_hostlist, expand_hostlist
from hearank.domain.records import TIME

ATTEMPTS = pl.Schema(
    {
        "cluster": pl.String(),
        "job": pl.String(),
        "hosts": pl.String(),  # a hostlist
        "start": TIME,
        "end": TIME,
        "state": pl.String(),  # one of Slurm's words for an end, such as NODE_FAIL, or `POD_GONE`
        "failed_host": pl.String(),
        "gpus": pl.Int64(),  # null: not known. Slurm also gives 0 where it does not count them
        # Who ran it, and what they called it. A reader gives the texts, and the store keeps only `with_names_hashed`.
        "user": pl.String(),
        "name": pl.String(),
        # Slurm's `JobIDRaw`, which is `job` itself for a plain one. Null where the record does not say which it is.
        "raw_id": pl.String(),
    }
)
SHARED_BLAME = pl.Schema({"host": pl.String(), "time": TIME, "job": pl.String(), "share": pl.Float64()})

# A pod went between two scrapes, and its controller took that for a failure. It does so for a deleted pod too.
POD_GONE = "POD_GONE"
IS_KILLED = (pl.col("state") == "NODE_FAIL") | (pl.col("failed_host").is_not_null() & (pl.col("state") != "COMPLETED"))
_NAMES = "user", "name"
_PLAIN_ITEM = r"^(?<prefix>[^\[]*)(?:\[(?<ranges>[^\]]*)\](?<suffix>[^\[]*))?$"


def with_names_hashed(attempts: pl.DataFrame, salt: bytes) -> pl.DataFrame:
    """Equal hashes mean the same user, or the same user's same job. Its name's numbers may change, as in `run-17`."""
    user, name = (pl.col(part).cast(pl.String) if part in attempts else pl.lit(None, pl.String) for part in _NAMES)
    stem = name.str.replace_all(r"[0-9]+", "0")
    texts = attempts.with_columns(user=user, name=pl.concat_str("u" + user, "n" + stem, ignore_nulls=True)).select(
        _NAMES
    )

    def hashed(cells: pl.Series) -> pl.Series:
        distinct = filter(None, cells.unique())
        hashes = {text: hashlib.blake2s(text.encode(), digest_size=6, key=salt).hexdigest() for text in distinct}
        return cells.replace_strict(hashes, default=None, return_dtype=pl.String) if hashes else cells.clear(len(cells))

    return attempts.with_columns(map(hashed, texts))


def with_each_host(attempts: pl.DataFrame) -> pl.DataFrame:
    """A row for each `host` of each row, with the `size` of its hostlist in place of that."""
    hostlists = attempts["hosts"].unique()
    members = hosts_of(hostlists).select("host", hosts=pl.lit(hostlists).gather("row"), size=pl.len().over("row"))
    return attempts.join(members, on="hosts", maintain_order="left_right").drop("hosts")


def hosts_of(hostlists: pl.Series) -> pl.DataFrame:
    """`expand_hostlist` of many that are known to be valid, at once: each `host` of each `row`, in order."""
    items = _items(hostlists)
    ranges, others = _ranges(items["item"])
    plain = (
        ranges.with_columns(number=pl.int_ranges("first", pl.col("last") + 1))
        .explode("number", empty_as_null=True)
        .with_columns(pl.col("number").cast(pl.String).str.zfill(pl.col("width")))
        .select("item", host=pl.concat_str("prefix", "number", "suffix", ignore_nulls=True))
    )
    rest = [(item, host) for item in others for host in expand_hostlist(item)]
    named = pl.concat([plain, pl.DataFrame(rest, plain.schema, orient="row")])
    return items.join(named, on="item", maintain_order="left_right").drop("item").unique(maintain_order=True)


def count_ranged_hosts(hostlists: pl.Series) -> int:
    """How many different hosts the brackets of many valid hostlists name, without making them."""
    ranges, others = _ranges(_items(hostlists.unique())["item"])
    first, last = pl.col("first"), pl.col("last")
    padding = pl.when(pl.col("width") > first.cast(pl.String).str.len_bytes()).then("width")
    # `n[098-102]` and `n[100-102]` overlap, so a range is counted apart only as far as its zeros tell it apart.
    unpadded_from = pl.when(padding.is_not_null()).then(pl.lit(10, pl.Int64).pow(padding - 1)).otherwise(first)
    ranges = ranges.drop_nulls("first")
    pieces = pl.concat(
        [
            ranges.with_columns(width=padding, last=pl.min_horizontal(last, unpadded_from - 1)),
            ranges.with_columns(width=pl.lit(None, pl.UInt32), first=unpadded_from),
        ]
    ).filter(first <= last)
    counted_to = last.cum_max().shift().over("prefix", "suffix", "width")
    new = (last - pl.max_horizontal(first - 1, counted_to)).clip(lower_bound=0)
    return int(pieces.sort("first").select(new.sum()).item()) + sum(map(count_hostlist, others))


def _items(hostlists: pl.Series) -> pl.DataFrame:
    items = hostlists.str.extract_all(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+").to_frame("item").with_row_index("row")
    return items.explode("item", empty_as_null=False)


def _ranges(items: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """The ranges of the distinct items that have at most one pair of brackets, and the other items."""
    parts = items.unique().to_frame().with_columns(pl.col("item").str.extract_groups(_PLAIN_ITEM).struct.unnest())
    ends = pl.col("ranges").str.strip_chars().str.split_exact("-", 1).struct
    ranges = (
        parts.drop_nulls("prefix")
        .with_columns(pl.col("ranges").str.split(","))
        .explode("ranges", empty_as_null=True)
        .with_columns(
            width=ends[0].str.len_bytes(), first=ends[0].cast(int), last=pl.coalesce(ends[1], ends[0]).cast(int)
        )
    )
    return ranges, parts.filter(pl.col("prefix").is_null())["item"]
