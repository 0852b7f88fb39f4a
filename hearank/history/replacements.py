"""The spare cards and hosts that a site has used."""

from datetime import timedelta
from typing import Literal

import polars as pl

from hearank.core import DAY, EARLIEST
from hearank.domain.actions import OF_A_CARD
from hearank.domain.records import model_column
from hearank.history.fleet import History
from hearank.history.repairs import OWN_WORDS, new_hardware, said_done
from hearank.history.runs import before

_Side = Literal["backward", "forward", "nearest"]

_TIME = pl.col("time")
_SAME_REPAIR = 14 * DAY  # between two records of one swap
_AFTER_A_FAULT = 60 * DAY  # a swap may wait for its part, and then for the next inventory
_CARRIED = 2 * DAY  # a card that goes in this soon after it came out was never on the shelf
_CAMPAIGN, _LEAST_CAMPAIGN = 0.01, 10  # sound hosts in a day: a share of the fleet, and a number


def replacements(history: History, usual_gpus: int) -> pl.DataFrame:
    """The `host`, `model` and `part` of each, a `card` or a `host`, and whether it was `planned`.

    Its `time` is when the old part came out, since the spare was needed from then on.
    """
    hardware, faults = parts_in_service(history, usual_gpus).sort("since"), _faults(history)
    seen, vacant = _seen(history), _vacant(history)
    told = _once_each(_told(history))
    recorded = pl.concat([_dated_back(seen, history), vacant.filter(_is_near(vacant, faults, _AFTER_A_FAULT))])
    told = told.filter(~_is_near(told, pl.concat([seen, recorded]), _SAME_REPAIR, "nearest"))

    used = pl.concat([recorded, told]).filter(history.as_of > _TIME).sort("time")
    # What came out is described by the interval that it ended.
    used = used.with_columns(sound=~_is_near(used, faults, _AFTER_A_FAULT)).join_asof(
        hardware, left_on="time", right_on="since", by="host", allow_exact_matches=False, check_sortedness=False
    )
    many = max(_CAMPAIGN * hardware["host"].n_unique(), _LEAST_CAMPAIGN)
    planned = pl.col("sound") & (pl.col("host").filter("sound").n_unique().over(_TIME.dt.date()) >= many)
    part = pl.when("whole", pl.col("cards") > 1).then(pl.lit("host")).otherwise(pl.lit("card"))
    return used.drop_nulls("since").select("host", "time", "model", part=part, planned=planned)


def unreplaced(history: History, replaced: pl.DataFrame) -> pl.Series:
    """For each incident, whether none of the `replaced` parts came out of its host then or soon after."""
    # An inventory may have last seen the part on the day before.
    times = pl.col("start") - DAY, pl.coalesce("end", "start")
    incidents = (history.failures.filter("opens_incident").select("host", time=time) for time in times)
    after_start, after_end = (_is_near(rows, replaced, _AFTER_A_FAULT, "forward") for rows in incidents)
    return ~(after_start | after_end)


def parts_in_service(history: History, usual_gpus: int) -> pl.DataFrame:
    """The `host`, `since`, `until`, `model` and number of `cards` of each service interval."""
    model = model_column(history.service_intervals)
    return history.service_intervals.select(
        "host",
        since=pl.col("in_service_from").fill_null(EARLIEST),
        until="in_service_until",
        model=model or pl.lit(None, pl.String),
        cards=pl.col("gpus").fill_null(1 if history.has_one_card_a_host else usual_gpus),
    )


def _seen(history: History) -> pl.DataFrame:
    """Those that changed the inventory or the hosts table."""
    cards = history.cards.sort("gpu", "since")
    carried = cards.filter(pl.col("since") - pl.col("until").shift().over("gpu") <= _CARRIED)
    carried = carried.select("host", "slot", time="since")
    swaps = history.swaps.join(carried, on=["host", "slot", "time"], how="anti", nulls_equal=True)
    hosts = new_hardware(history).sort("host", "time")
    hosts = hosts.filter(~_is_near(hosts, history.swaps, _SAME_REPAIR, "nearest")).with_columns(whole=True)
    # A whole host's cards may be seen to change over a day, and only the last of them shows that it was whole.
    boards = swaps.filter("whole").unique(["host", "time"]).select(hosts.columns)
    single = swaps.filter(~pl.col("whole")).select(hosts.columns)
    single = single.filter(~_is_near(single, boards, DAY, "forward"))
    return pl.concat([hosts, boards, single])


def _dated_back(seen: pl.DataFrame, history: History) -> pl.DataFrame:
    ends = history.cards.select("host", left="until"), history.service_intervals.select("host", left="in_service_until")
    left = pl.concat(ends).drop_nulls().sort("left")
    dated = seen.sort("time").join_asof(left, left_on="time", right_on="left", by="host", check_sortedness=False)
    return dated.select("host", time=pl.coalesce("left", "time"), whole="whole")


def _vacant(history: History) -> pl.DataFrame:
    """Parts that came out, and whose places are still empty."""
    # Monitoring ends an interval for silence alone, which takes nothing out.
    intervals = history.service_intervals.filter(pl.col("host").is_in(history.listed.implode()))
    hosts = intervals.unique("host", keep="last").select("host", time="in_service_until", whole=True)
    cards = history.cards.sort("since").unique(["host", "slot"], keep="last").join(history.serving, "host", "semi")
    return pl.concat([hosts, cards.select("host", time="until", whole=False)]).drop_nulls()


def _told(history: History) -> pl.DataFrame:
    """Those that a person told of: in a ticket, in a correction, or by answering an action."""
    incident = pl.col("opens_incident").cum_sum()
    words = [
        history.all_failures.select("host", time=pl.coalesce("end", "start"), words=OWN_WORDS, incident=incident),
        history.repairs.select("host", "time", words="reason"),
    ]
    said = said_done(pl.col("words"))
    of_host, of_card = _swap_of("(?:base|mother) ?board|tray|node|server|host"), _swap_of("gpu|card")
    whole = pl.when(said.str.contains(of_host)).then(True).when(said.str.contains(of_card)).then(False)
    done = history.answers.filter(pl.col("action").is_in(OF_A_CARD), kind="done").select("host", "time", whole=False)
    written = pl.concat(words, how="diagonal").select("host", "time", "incident", whole=whole)
    return pl.concat([written, done], how="diagonal").drop_nulls(["host", "time", "whole"])


def _once_each(told: pl.DataFrame) -> pl.DataFrame:
    """Records that are close in time tell of one swap, unless they are the tickets of separate incidents."""
    incident, is_first = pl.col("incident"), (_TIME - before(_TIME) > _SAME_REPAIR).fill_null(True)
    is_another = incident.is_first_distinct() & (incident > incident.min().over(is_first.cum_sum()))
    return told.sort("host", "time").filter(is_first | is_another).drop("incident")


def _swap_of(part: str) -> str:
    """Matches "replaced the faulty GPU" and "GPU 3 was swapped", but not "GPU lost, replaced its cable"."""
    verb, named = "(?:replaced|swapped|exchanged|rma'?e?d)", rf"(?:{part})s?(?: ?#?\d+)?"
    # A further noun would be the thing that was replaced, as in "replaced GPU riser".
    ends = r"(?:\s*(?:$|[^\w\s])| (?:and|with|in|on|at|under|by|for|after|due|per|via|today)\b)"
    verb_first = rf"\b{verb} (?:(?:the|an?|one|its|whole|entire|faulty|failed|bad|dead|gpu|hgx) )*{named}{ends}"
    part_first = rf"(?:^|[^\w\s] ?|\b(?:the|and|gpu|hgx|faulty|failed|bad|dead) ){named} (?:(?:was|were|has been) )?"
    return rf"{verb_first}|{part_first}(?:{verb}|swap|replacement)\b"


def _faults(history: History) -> pl.DataFrame:
    kinds = history.all_failures, history.warnings, history.slowdowns
    return pl.concat(rows.select("host", time=end) for rows in kinds for end in ("start", "end")).drop_nulls()


def _is_near(rows: pl.DataFrame, others: pl.DataFrame, within: timedelta, side: _Side = "backward") -> pl.Series:
    """For each row, whether its host has one of `others` so near in time."""
    others = others.select("host", "time", found=True).sort("time")
    numbered = rows.select("host", "time").with_row_index().sort("time")
    joined = numbered.join_asof(others, on="time", by="host", strategy=side, tolerance=within, check_sortedness=False)
    return joined.sort("index")["found"].is_not_null()
