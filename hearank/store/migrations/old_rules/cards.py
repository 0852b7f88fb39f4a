"""Which inventory records stood in format 5."""

import polars as pl

from hearank.domain.cards import card_key
from hearank.domain.spelling import host_keys

_IMPORT, _NOTED, _SINCE, _UNTIL = map(pl.col, ("import", "noted", "since", "until"))
_NAMES = ("uuid", "serial", "index", "address")
_KEPT = (*_NAMES, "host", "since", "until", "import", "scope")


def standing_inventory_records(given: pl.DataFrame, imports: pl.DataFrame) -> pl.DataFrame:
    """`given` are `INVENTORY_RECORDS`, each with its `import`, and `noted` even if it is dated."""
    keyed = given.with_columns(card=card_key(), place=host_keys(given["host"]))
    rows = keyed.join(_turns(given, imports), on="import").sort("turn")
    if given["import"].n_unique() == 1:
        return rows.select(*_KEPT, scopes=pl.concat_list("scope"), known=_NOTED, seen=_NOTED, over=False)
    dated = rows.filter(_SINCE.is_not_null(), pl.col("replaced").is_null())
    return pl.concat([_revised(dated), _first_noted(rows, dated)], how="diagonal")


def _turns(given: pl.DataFrame, imports: pl.DataFrame) -> pl.DataFrame:
    """Each import's `turn` in the order in which the tables were taken, and when a later one `replaced` it."""
    whole = pl.when(pl.col("replaces_since").is_not_null()).then(_NOTED)
    return (
        given.group_by("import")
        .agg(_NOTED.first())
        .join(imports, on="import")
        .sort("import")
        .with_columns(replaced=whole.shift(-1).backward_fill().over("scope"))
        .sort("noted", "import")
        .select("import", "scope", "has_ends", "replaced", turn=pl.int_range(pl.len()))
    )


def _revised(dated: pl.DataFrame) -> pl.DataFrame:
    """A later row for the same card, host and start takes the earlier one's place, and keeps what it leaves out."""
    installation = "card", "place", "since"
    stated_end = _UNTIL.filter("has_ends").last().over(installation)
    return (
        dated.sort("import")
        .with_columns(
            pl.col(_NAMES).forward_fill().over(installation),
            until=pl.when("has_ends").then(_UNTIL).otherwise(stated_end),
            scopes=pl.col("scope").unique().over(installation, mapping_strategy="join"),
        )
        .filter(_IMPORT.max().over(installation) == _IMPORT)
        .select(*_KEPT, "scopes", known=_NOTED, seen=_NOTED, over=False)
    )


def _first_noted(rows: pl.DataFrame, dated: pl.DataFrame) -> pl.DataFrame:
    """One record for each run of undated tables that show a card in the same place."""
    installation = "card", "place"
    # A count of the tables that spoke of the card, or of its slot. Where it skips one, that table said otherwise.
    counts = {"of_card": pl.col("turn").rank("dense").over("card")} | {
        f"of_{slot}": pl.when(pl.col(slot).is_not_null()).then(pl.col("turn").rank("dense").over("place", slot))
        for slot in ("index", "address")
    }
    slots = (pl.col(f"of_{slot}") < pl.max(f"of_{slot}").over("place", slot) for slot in ("address", "index"))
    is_over = (pl.col("of_card") < pl.max("of_card").over("card")) | pl.coalesce(*slots, False)
    undated = rows.with_columns(**counts).with_columns(over=is_over).filter(_SINCE.is_null()).with_row_index("row")
    dates = dated.select(*installation, dated_by="import", dated_from="since")
    given_a_date = undated.join(dates, on=installation).filter(
        pl.col("dated_by") > _IMPORT, pl.col("dated_from") <= _NOTED
    )

    def before(name: str) -> pl.Expr:
        return pl.col(name).shift()

    def differs(slot: str) -> pl.Expr:
        return pl.col(slot) != before(slot)

    # A new index at the same address is kept apart too, or it would change which card the earlier failures name.
    moved = differs("address") | differs("index")
    skipped = {name: pl.col(name).cast(pl.Int64).diff() > 1 for name in counts}
    contradicted = skipped["of_card"] | pl.coalesce(skipped["of_address"], skipped["of_index"])
    had_left = (before("replaced") < _NOTED) | (~pl.col("has_ends") & (before("until") < _NOTED))
    is_back = _UNTIL.is_null() & (moved | contradicted | had_left)
    begins = pl.any_horizontal(*map(differs, installation), is_back).fill_null(False)
    return (
        undated.join(given_a_date, on="row", how="anti")
        .sort(*installation, "turn")
        .group_by(run=begins.cum_sum())
        .agg(
            pl.col(_NAMES).drop_nulls().last(),
            pl.last("host", "since", "until", "import", "scope", "over"),
            scopes=pl.col("scope").filter(pl.col("replaced").is_null()).unique(),
            known=_NOTED.first(),
            seen=_NOTED.last(),
            left=pl.last("replaced"),
        )
        .filter((pl.col("left") > pl.col("known")).fill_null(True))
        .drop("run")
    )
