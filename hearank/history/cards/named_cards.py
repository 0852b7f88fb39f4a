"""Which card and slot an event means, whether it gives an index, a PCI address, a UUID or a serial."""

import polars as pl

from hearank.core import EARLIEST, LATEST
from hearank.domain.cards import plain_name
from hearank.domain.installations import names_a_card
from hearank.domain.records import moment
from hearank.history.cards.renumbering import with_boots
from hearank.history.fleet import History

_CARD_CATEGORIES = ["dbe", "gpu_lost", "gsp", "nvlink", "row_remap"]
_SEVERAL = r"(?i)^(?:(?:gpu-?)?[0-9a-f:.-]+(?:[ ,;+]+|$)){2,}$"  # as in "0,1" or "GPU0 GPU1"
_RANGE = r"(?i)^(?:gpu-?)?([0-9]{1,2})-([0-9]{1,2})$"
_ONLY_CARD = "only card"  # in place of a name, where a host has no other

SINCE = pl.col("since").fill_null(moment(EARLIEST))
UNTIL = pl.col("until").fill_null(moment(LATEST))
_NAME, _IS_THERE = pl.col("name"), pl.col("at").is_between(SINCE, UNTIL)


def named_cards(events: pl.DataFrame, history: History) -> pl.DataFrame:
    """A row for each event and each `card` or `slot` that it names. Either is null if it cannot be told.

    Slots are read as of an event's `at`, or else its `start`.
    """
    installations, gpu = history.cards, pl.col("gpu")
    if history.fleet.has_one_card_a_host:
        gpu = gpu.fill_null(pl.when(pl.col("category").is_in(_CARD_CATEGORIES)).then(pl.lit(_ONLY_CARD)))
    rows = events.with_columns(text=gpu, at="at" if "at" in events else "start").drop_nulls("text")
    rows = rows.join(_names(rows["text"], installations), on="text", maintain_order="left").with_row_index("naming")
    installations = installations.filter(pl.col("host").is_in(rows["host"].implode()))

    by_slot = rows.filter(pl.col("card").is_null()).select("naming", "host", "at", "name")
    holders = pl.concat(
        by_slot.join(installations.select("host", "gpu", "index", "since", "until", name=name), on=["host", "name"])
        for name in ("slot", "index", pl.lit(_ONLY_CARD))
    )
    # A failure at the very moment of a swap is the old card's. A lost card's index goes to the last that took it.
    claims = pl.col("at") > SINCE, _NAME.eq_missing(pl.col("index")), SINCE
    holders = holders.filter(_IS_THERE).sort(*claims, "gpu", descending=[True, True, True, False])
    rows = _with_first(rows, holders, held="gpu", held_until="until")
    if history.renumberings["host"].is_in(rows["host"].implode()).any():
        rows = _renumbered(rows, with_boots(history))
    rows = rows.with_columns(pl.coalesce("card", "held"))
    # A card that is named outright is meant, even before any source has seen it there.
    places = rows.select("naming", "host", "at", gpu="card").join(installations, on=["host", "gpu"])
    rows = _with_first(rows, places.sort(~_IS_THERE, SINCE), slot="slot")
    as_typed = pl.when(pl.col("card").ne_missing(_NAME), ~pl.col("outright")).then(_NAME.replace(_ONLY_CARD, "0"))
    return rows.select(*events.columns, "card", pl.coalesce("slot", as_typed))


def _renumbered(rows: pl.DataFrame, renumberings: pl.DataFrame) -> pl.DataFrame:
    """After the boot that renumbered a host, an index is the new card's. While that may have been, it names none."""
    at, shown = pl.col("at"), pl.col("first_new")
    found = (
        rows.filter(pl.col("card").is_null())
        .select("naming", "host", "at", "held_until", index="name")
        .join(renumberings, on=["host", "index"])
        .filter((at >= pl.col("first_boot")).fill_null(at > pl.col("last_old")), at <= shown)
        .filter((pl.col("held_until") >= shown).fill_null(True))  # a verdict stands once its card has left
        .with_columns(gpu=pl.when(at >= pl.coalesce("last_boot", shown)).then("gpu"))
        .sort("gpu")
    )
    rows, is_found = _with_first(rows, found, new="gpu"), pl.col("naming").is_in(found["naming"].implode())
    return rows.with_columns(held=pl.when(is_found).then("new").otherwise("held"), name=pl.when(~is_found).then(_NAME))


def _names(texts: pl.Series, installations: pl.DataFrame) -> pl.DataFrame:
    """For each `text`, each plain `name` in it, and the `card` if it names one `outright`."""
    whole, text = texts.unique().to_frame(), pl.col("text")
    cards = installations["gpu"].filter(installations["gpu"].is_in(whole["text"].implode()))
    if cards.n_unique() == whole.height:  # as with metrics' events, which need none of the patterns
        return whole.with_columns(name=text, card=text, outright=True)
    # A table may call a card `GPU-3`, which would otherwise be a slot.
    is_known = text.is_in(cards.implode())
    whole = whole.with_columns(name=pl.coalesce(plain_name(pl.when(~is_known).then(text)), text))
    several = ~is_known & (text == _NAME) & (_NAME.str.contains(_SEVERAL) | _NAME.str.contains(_RANGE))
    ends = [_NAME.str.extract(_RANGE, end).cast(pl.Int64) for end in (1, 2)]
    run = pl.when(ends[0] < ends[1]).then(pl.int_ranges(ends[0], ends[1] + 1).cast(pl.List(pl.String)))
    parts = whole.filter(several).with_columns(_NAME.str.extract_all("[^ ,;+]+")).explode("name", empty_as_null=False)
    parts = parts.with_columns(name=run.otherwise(pl.concat_list(_NAME))).explode("name", empty_as_null=False)
    names = pl.concat([whole.filter(~several), parts.with_columns(name=plain_name(_NAME))])
    wanted = names["name"].implode()
    # A board's serial may stand for several GPUs, and then it names none.
    serials = installations.filter(pl.col("serial").is_in(wanted)).select(name="serial", card="gpu").unique()
    own = installations.filter(pl.col("gpu").is_in(wanted)).select(name="gpu", card="gpu")
    known = pl.concat([own, serials.filter(_NAME.is_unique())]).unique("name", keep="first")
    card = pl.coalesce("card", pl.when(names_a_card(_NAME)).then(_NAME))
    return names.join(known, on="name", how="left").with_columns(card=card, outright=card.is_not_null())


def _with_first(rows: pl.DataFrame, found: pl.DataFrame, **columns: str) -> pl.DataFrame:
    first = found.unique("naming", keep="first").select("naming", **columns)
    return rows.join(first, on="naming", how="left", maintain_order="left")
