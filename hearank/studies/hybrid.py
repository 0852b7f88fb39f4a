"""Whether the last three days' telemetry improves the list, as it is or beside that of each host's peers."""

import json
from dataclasses import replace

import polars as pl

from hearank.core import DAY, NotEnoughDataError, count_of, format_duration
from hearank.evaluation.walk_forward import Variant
from hearank.features.index import Index
from hearank.features.spec import FeatureSpec
from hearank.features.table import add_features, feature_names
from hearank.studies.chance import join_with_and
from hearank.studies.question import Question
from hearank.studies.result import Study
from hearank.studies.scoreboard import Scoreboard, try_variants
from hearank.studies.trials import Plan, learning_ranker

# A network needs many failures to pick up a signal. This one needs few, so it shows whether there is any to pick up.
_PROBE = "logistic"
# Of telemetry before the first list. A model's weights see neither the last horizon nor the dates held out.
_LEAST_DAYS = 42
# The paper's way and ours, each with its `training.telemetry`.
_WAYS = {"with telemetry": True, "with telemetry against peers": "peers"}


def study(question: Question) -> Study:
    ranker = learning_ranker(question)
    first, last = question.telemetry_span()
    start = question.start or first.replace(hour=0) + max(_LEAST_DAYS + 1, (last - first).days // 2) * DAY
    if start - first < _LEAST_DAYS * DAY or start > last:
        raise NotEnoughDataError(
            f"The store has {format_duration(last - first)} of telemetry, from {first.date()} to {last.date()}. This "
            f"study needs {_LEAST_DAYS} days of it before its first list, and some after. Ingest more, or move --from."
        )
    plan = Plan.of(replace(question, start=start))
    plan = replace(plan, dates=[date for date in plan.dates if date <= last])
    pairs = _pairs(ranker) | _pairs(_PROBE)
    variants = [
        Variant(f"{plain} {way}".strip(), plain, {"telemetry": setting})
        for plain in dict.fromkeys(pairs.values())
        for way, setting in {"": False, **_WAYS}.items()
    ]
    board = try_variants(question, plan, variants)
    title, notes = "Telemetry as features of the ranker", [plan.describe(ranker), _say_peers(question, plan)]
    return board.study(title, "ranker", pairs, "history alone", lambda: _finding(board, ranker), notes)


def _say_peers(question: Question, plan: Plan) -> str:
    index = Index.of(question.history)
    rows = add_features(index, index.queries(plan.dates[-1:]), FeatureSpec(["peers"]))
    compared = rows.filter(pl.any_horizontal(pl.col(feature_names(rows)).is_not_null())).height
    return f"On the last date, {compared:,} of {count_of(rows.height, 'host')} had peers at a known load."


def _pairs(ranker: str) -> dict[str, str]:
    return {f"{ranker} {way}": ranker for way in _WAYS}


def _best_way(board: Scoreboard, ranker: str) -> tuple[str, str, str]:
    """With its gains and losses in words. That is the one with the largest gain, of those with no loss if any is."""
    gains, losses = board.changes(_pairs(ranker))
    changed, losers = ([change.variant for change in some] for some in ((*gains, *losses), losses))
    best = min(changed, key=lambda variant: variant in losers, default="")
    gained, lost = (join_with_and([change for change in side if change.variant == best]) for side in (gains, losses))
    return best.removeprefix(f"{ranker} "), gained, lost


def _finding(board: Scoreboard, ranker: str) -> str:
    way, gains, losses = _best_way(board, ranker)
    if losses:
        mixed = f"gains {gains} but " if gains else ""
        return f"{way.capitalize()} the list {mixed}loses {losses}, so leave training.telemetry off."
    if gains:
        return f"{way.capitalize()} the list gains {gains}, so set training.telemetry = {json.dumps(_WAYS[way])}."
    way, gains, losses = _best_way(board, _PROBE)
    if gains and not losses:
        return (
            f"Telemetry holds a signal, since the {_PROBE} ranker gains {gains} {way}, but what the {ranker} ranker "
            "gains can't yet be told from chance, so look again once there is more."
        )
    most = max(board.difference(*pair, "hit@5%").high or 0 for pair in (_pairs(ranker) | _pairs(_PROBE)).items())
    return (
        f"What telemetry adds, at most about {most:z.2f} in hit@5%, can't be told from chance, "
        "so leave training.telemetry off for now."
    )
