"""Whether the last three days' telemetry improves the list."""

from dataclasses import replace

from hearank.core import DAY, NotEnoughDataError, format_duration
from hearank.evaluation.walk_forward import Variant
from hearank.studies.chance import join_with_and
from hearank.studies.question import Question
from hearank.studies.result import Study
from hearank.studies.scoreboard import Scoreboard, try_variants
from hearank.studies.trials import Plan, learning_ranker

# A network needs many failures to pick up a signal. This one needs few, so it shows whether there is any to pick up.
_PROBE = "logistic"
# Of telemetry before the first list. A model's weights see neither the last horizon nor the dates held out.
_LEAST_DAYS = 42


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
    pairs = {_hybrid(name): name for name in (ranker, _PROBE)}
    variants = [
        Variant(name, plain, {"telemetry": name == hybrid})
        for hybrid, plain in pairs.items()
        for name in (plain, hybrid)
    ]
    board = try_variants(question, plan, variants)
    title, notes = "Telemetry as features of the ranker", [plan.describe(ranker)]
    return board.study(title, "ranker", pairs, "history alone", lambda: _finding(board, ranker), notes)


def _hybrid(ranker: str) -> str:
    return f"{ranker} with telemetry"


def _finding(board: Scoreboard, ranker: str) -> str:
    gains, losses = (join_with_and(side) for side in board.changes({_hybrid(ranker): ranker}))
    if losses:
        mixed = f"gains {gains} but " if gains else ""
        return f"With telemetry the list {mixed}loses {losses}, so leave training.telemetry off."
    if gains:
        return f"With telemetry the list gains {gains}, so set training.telemetry = true."
    gains, losses = (join_with_and(side) for side in board.changes({_hybrid(_PROBE): _PROBE}))
    if gains and not losses:
        return (
            f"Telemetry holds a signal, since the {_PROBE} ranker gains {gains} from it, but what the {ranker} ranker "
            "gains can't yet be told from chance, so look again once there is more."
        )
    most = max(board.difference(_hybrid(name), name, "hit@5%").high or 0 for name in (ranker, _PROBE))
    return (
        f"What telemetry adds, at most about {most:z.2f} in hit@5%, can't be told from chance, "
        "so leave training.telemetry off for now."
    )
