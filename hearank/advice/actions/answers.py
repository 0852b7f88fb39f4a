"""What operators' answers cover: the evidence that they were given on, however it is told again, and no later fault."""

from collections.abc import Sequence

import polars as pl

from hearank.domain.actions import KINDS, OF_A_CARD, Action, Kind
from hearank.domain.faults import IS_FOLLOWED, RESTART
from hearank.domain.records import TIME
from hearank.history.cards.named_cards import named_cards
from hearank.history.fleet import History
from hearank.history.incidents.merging import IS_TICKET

_SUBJECT = ["action", "host", "name"]
_START, _ANSWERED, _NOTHING = pl.col("start"), pl.col("answered"), pl.lit("")


def latest_answers(history: History) -> pl.DataFrame:
    """When each `action` was last `answered`, under every `name` of its part. A card's has an empty `host`.

    One that `should_show` was a reset, done so long ago that monitoring would have seen its fault end.
    """
    answers = history.answers.with_columns(pl.col("host", "gpu").fill_null(""), start="time", category=_NOTHING)
    # A source that came since may call the part by another name.
    named = named_cards(answers.filter(pl.col("gpu") != ""), history)
    names = [answers.with_columns(name="gpu"), *(named.with_columns(name=part) for part in ("card", "slot"))]
    answers = pl.concat(rows.select("kind", *_SUBJECT, answered="time") for rows in names).drop_nulls("name")
    # Nothing more is to be done about the earlier faults of a card that was taken out.
    out = answers.filter(pl.col("action").is_in(OF_A_CARD), kind="done")
    every = [answers, *(out.with_columns(action=pl.lit(kind)) for kind in KINDS)]
    should_show = (pl.col("kind") == "done") & (pl.col("action") == "reset") & (history.as_of - RESTART > _ANSWERED)
    return pl.concat(every).group_by(_SUBJECT).agg(_ANSWERED.max(), should_show=should_show.get(_ANSWERED.arg_max()))


def open_actions(actions: Sequence[Action], answers: pl.DataFrame) -> list[Action]:
    """Those with evidence from after their answer."""
    schema = dict.fromkeys(("action", "host", "card", "slot"), pl.String()) | {"start": TIME, "whole": pl.Boolean()}
    told = [(a.action, a.host or "", a.gpu, a.slot, a.evidence_at, a.is_of_the_host) for a in actions]
    rows = pl.DataFrame(told, schema, orient="row")
    covered = set(_covered(rows.with_row_index("row"), answers)["row"])
    return [action for row, action in enumerate(actions) if row not in covered]


def answered_events(events: pl.DataFrame, kind: Kind, answers: pl.DataFrame) -> pl.DataFrame:
    """Those of some events, each with its `card`, `slot` and `incident`, that need ask for this action no more."""
    did_not_help = pl.col("should_show") & pl.col("open") & IS_FOLLOWED
    covered = _covered(events.with_columns(action=pl.lit(kind), whole=kind not in OF_A_CARD), answers).filter(
        ~did_not_help
    )
    told = covered.select("incident", "answered", told_by="source", told_of="card", by_machine=~IS_TICKET)
    # Other sources tell of the same fault, by names that nothing may link, and a ticket does so days later.
    echoes = events.join(told, on="incident").filter(
        (pl.col("source") != pl.col("told_by")) | (pl.col("part") == ""),
        (pl.col("card") == pl.col("told_of")).fill_null(True),
        (_START <= _ANSWERED) | (IS_TICKET & pl.col("by_machine")),
    )
    return pl.concat(rows.select(events.columns) for rows in (covered, echoes))


def _covered(evidence: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """The rows whose part was `answered` for since. An answer for the host covers those that are of the `whole`."""
    of_the_host = pl.col("whole") | pl.coalesce("card", "slot").is_null()
    subjects = (_NOTHING, "card"), ("host", "card"), ("host", "slot"), ("host", pl.when(of_the_host).then(_NOTHING))
    found = (
        evidence.with_columns(on_host=host, on_name=name).join(
            answers, left_on=["action", "on_host", "on_name"], right_on=_SUBJECT
        )
        for host, name in subjects
    )
    return pl.concat(found).filter(_START <= _ANSWERED)
