"""Which events stood in format 5."""

import polars as pl

from hearank.domain.spelling import host_keys

_IMPORT, _TICKET = pl.col("import"), pl.col("ticket")
_INSTANT = ("host", "start", "source")
# What makes two rows of one instant the same event, whatever their ends and details.
_KIND = ("signal", "xid", "category", "gpu", "fatal", "dated", "words")
_WORDS = pl.when(pl.col("signal") == "message").then("detail")  # which alone tell such lines apart


def standing_events(rows: pl.DataFrame, imports: pl.DataFrame) -> pl.DataFrame:
    """`rows` are `EVENTS`, each with a list of every `import` that gave it."""
    rows = rows.with_row_index("row")
    given = each_giving(rows.select("row", "import", "start", "ticket"), imports)
    if given["import"].n_unique() > 1:
        given = _without_replaced(given, imports)
        revised = _TICKET.is_not_null() & _is_older_than(_IMPORT.max().over("scope", "ticket"))
        given = given.filter(~revised).join(_corrected(given, rows), on=["row", "import"], how="anti")
    givers = given.sort("import").group_by("row").agg(pl.last("import", "scope"), scopes=pl.col("scope").unique())
    return rows.drop("import").join(givers, on="row").drop("row")


def each_giving(rows: pl.DataFrame, imports: pl.DataFrame) -> pl.DataFrame:
    """A row for each `import` in a row's list, with its `scope`."""
    return rows.explode("import", empty_as_null=False).join(imports.select("import", "scope"), on="import")


def _without_replaced(given: pl.DataFrame, imports: pl.DataFrame) -> pl.DataFrame:
    """Drop what starts in a span for which a later import is the whole truth of its source."""
    spans = imports.drop_nulls("replaces_since").select("import", "scope", "replaces_since", "replaces_until")
    if spans.is_empty():
        return given
    # Spans overlap, so time is cut at each of their ends, and each piece gets the newest import that covers it.
    cuts = spans.unpivot(["replaces_since", "replaces_until"], index="scope", value_name="start").drop("variable")
    covers = pl.col("start").is_between("replaces_since", "replaces_until", closed="left")
    pieces = cuts.unique().join(spans, on="scope").group_by("scope", "start").agg(newest=_IMPORT.filter(covers).max())
    placed = given.sort("start").join_asof(pieces.sort("start"), on="start", by="scope", check_sortedness=False)
    return placed.filter(~_is_older_than(pl.col("newest"))).drop("newest")


def _corrected(given: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The `row` and `import` of what a later import gave anew, with the same host and start."""
    shared = rows.with_columns(host_keys(rows["host"]), words=_WORDS).filter(pl.struct(_INSTANT).is_duplicated())
    if shared.is_empty():
        return given.clear()
    rivals = given.join(shared.select("row", "host", "source", "open", *_KIND), on="row")

    def is_repeated(*alike: str) -> pl.Expr:
        # Two tickets are two failures, so a row that has an id yields only to one that has the same, or none.
        newest = pl.when(_TICKET.is_null()).then(_IMPORT.max().over(*alike))
        return _is_older_than(newest.otherwise(pl.when(_TICKET.is_null()).then(_IMPORT).max().over(*alike)))

    same_ticket = _TICKET.is_not_null() & _is_older_than(_IMPORT.max().over(*_INSTANT, "ticket"))
    # Whoever closes a ticket often fills in its cause too. The open row must go even so, or the host stays down.
    closed = pl.col("open") & is_repeated(*_INSTANT)
    # A host can fail in two ways at once. A later file restates that instant only if it has as many rows for it.
    group = [*_INSTANT, "scope"]
    sizes = (
        rivals.filter(pl.col("source") != "log")  # a log is never corrected, and may be cut within a second
        .group_by(*group, "import")
        .agg(size=pl.len(), later=pl.len(), later_without_id=_TICKET.null_count())
        .sort("import", descending=True)
        .with_columns(pl.col("later", "later_without_id").cum_max().shift().over(group))
    )
    restated = pl.when(_TICKET.is_null()).then("later").otherwise("later_without_id") >= pl.col("size")
    return rivals.join(sizes, on=[*group, "import"], how="left").filter(
        same_ticket | is_repeated(*_INSTANT, *_KIND) | closed | restated
    )


def _is_older_than(newest: pl.Expr) -> pl.Expr:
    return (newest > _IMPORT).fill_null(False)
