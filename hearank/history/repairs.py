"""What the record says was done to a host, and when."""

import polars as pl

from hearank.history.cards.blame import numbered
from hearank.history.fleet import History
from hearank.history.incidents.merging import IS_TICKET

# Where several apply, the last one counts: a card that is swapped is reset too.
KIND = pl.Enum(["none", "other", "reset", "swap"])
_DONE = {"return": "swap", "replace": "swap", "reset": "reset", "inspect": "other"}

# What a person wrote of a failure. A driver's line says which reset it wants, and never that one was done.
OWN_WORDS = pl.when(IS_TICKET | (pl.col("source") == "slurm")).then("detail")

_PART = r"(?:gpu|card|(?:base|mother)?board|tray)s?"
_SWAP = rf"\b(?:replaced|swapped|exchanged|rma'?e?d|{_PART} (?:swap|replacement))\b"
_RESET = r"\b(?:reset|reboot(?:ed)?|restarted|power[ -]?cycled?)\b"
_EITHER = rf"(?:{_SWAP}|{_RESET})"
_DOUBT = (
    r"(?:\b(?:no|not|never|cannot|without|need(?:s|ed)?|requires?|await(?:s|ing)?|pending|waiting|should|must|will|"
    r"please|to|unexpected(?:ly)?|spontaneous(?:ly)?|random(?:ly)?|connection)|n['\u2019]t)"
)
_FILLER = rf"(?:yet|be|been|get|to|for|an?|the|node|host|{_PART})"
_UNDONE = r"(?:(?:is|was) )?(?:required|needed|pending|requested|planned|scheduled|failed|unexpectedly|itself|loop)\b"
# A repair that is only asked for, that was denied, or that was itself the fault.
_NOT_DONE = rf"{_DOUBT}(?: {_FILLER})* {_EITHER}(?: or {_EITHER})?|{_EITHER} {_UNDONE}"


def said_done(text: pl.Expr) -> pl.Expr:
    """A person's words in lower case, without the repairs that were not done."""
    return text.str.to_lowercase().str.replace_all(r"[ \t_]+", " ").str.replace_all(_NOT_DONE, ";")


def kind_in_words(text: pl.Expr) -> pl.Expr:
    """`swap` or `reset` where a person's words say that one was done, and else null."""
    said = said_done(text)
    return pl.when(said.str.contains(_SWAP)).then(pl.lit("swap")).when(said.str.contains(_RESET)).then(pl.lit("reset"))


def told_with_failures(history: History) -> pl.DataFrame:
    """The `incident`, `time` and `kind` of each repair that a failure's own row tells of."""
    closed = pl.when(pl.col("end") > pl.col("start"), pl.col("back_because").is_null()).then(pl.lit("other"))
    kind = pl.coalesce(kind_in_words(OWN_WORDS), closed).cast(KIND)
    return numbered(history.failures).select("incident", time=pl.coalesce("end", "start"), kind=kind).drop_nulls()


def told_of_hosts(history: History) -> pl.DataFrame:
    """The `host`, `time` and `kind` of all others, with the `slot` where one card of several was swapped."""
    done = history.answers.filter(kind="done")
    told = [
        history.swaps.select("host", "time", kind=pl.lit("swap"), slot=pl.when(~pl.col("whole")).then("slot")),
        new_hardware(history).with_columns(kind=pl.lit("swap")),
        done.select("host", "time", kind=pl.col("action").replace_strict(_DONE, default=None, return_dtype=pl.String)),
        history.repairs.select("host", "time", kind=kind_in_words(pl.col("reason")).fill_null("other")),
    ]
    return pl.concat(told, how="diagonal").drop_nulls(["host", "kind"]).cast({"kind": KIND})


def new_hardware(history: History) -> pl.DataFrame:
    """The `host` and `time` of each further interval that a hosts table gives, unless a card was only put back then."""
    monitored = history.observed.filter("monitored")["host"].unique()
    # Monitoring alone also begins a interval when a host is heard again after a long silence.
    is_listed = pl.col("host").is_in(history.listed.implode()) | ~pl.col("host").is_in(monitored.implode())
    later = history.service_intervals.filter(~pl.col("host").is_first_distinct(), is_listed).select(
        "host", time="in_service_from"
    )
    put_back = history.cards.sort("since").filter(~pl.struct("host", "gpu").is_first_distinct())
    return later.drop_nulls().join(put_back.select("host", time="since"), on=["host", "time"], how="anti")
