"""How fast a model goes stale: each date is ranked by the newest model, and by the three before it."""

import polars as pl

from hearank.core import DAY, NotEnoughDataError
from hearank.evaluation.walk_forward import Fold, Variant
from hearank.studies.chance import join_with_and
from hearank.studies.question import Question
from hearank.studies.result import Study
from hearank.studies.scoreboard import Scoreboard
from hearank.studies.trials import COUNTING, Plan, judge_folds, learning_ranker

_GENERATIONS = 4


def study(question: Question) -> Study:
    ranker = learning_ranker(question)
    plan = Plan.of(question, trainings=6)
    days = plan.retrain_days
    period, variants = days * DAY, [Variant(ranker, ranker), COUNTING]
    times = sorted({time - back * period for time in plan.periods() for back in range(_GENERATIONS)})
    served = {time: [date for date in plan.dates if time <= date < time + _GENERATIONS * period] for time in times}
    folds = [Fold(question.history, plan.settings, time, dates, variants) for time, dates in served.items()]

    ages = [f"{back * days} to {(back + 1) * days - 1} days old" for back in range(_GENERATIONS)]
    generation = (pl.col("as_of") - pl.col("trained")).dt.total_days() // days
    is_model = pl.col("variant") != COUNTING.name
    judged = judge_folds(question, folds).filter(is_model | (generation == 0))
    if not judged.filter(is_model, generation == _GENERATIONS - 1)["learned"].any():
        raise NotEnoughDataError(
            f"The record is too short to have trained a model {ages[-1]}. Lower --retrain-days, or give a later --from."
        )
    named = pl.when(is_model).then(pl.lit(pl.Series(ages)).gather(generation)).otherwise("variant")
    board = Scoreboard.of_trials(judged.with_columns(variant=named), plan.settings.horizon_days)
    older = dict.fromkeys(ages[1:], ages[0])
    caveat = "Only the weights age: features are always fresh. An older model also saw less data."
    title, notes = "How fast a model goes stale", [plan.describe(ranker), caveat]
    return board.study(title, "model", older, "the newest model", lambda: _finding(board, ages, days), notes)


def _finding(board: Scoreboard, ages: list[str], days: int) -> str:
    _, losses = board.changes(dict.fromkeys(ages[1:], ages[0]))
    for back, age in enumerate(ages):
        if lost := [change for change in losses if change.variant == age]:
            return f"A model {age} loses {join_with_and(lost)}, so retrain at least every {back * days} days."
    return (
        f"What a model loses in up to {len(ages) * days - 1} days is negligible or can't be told from chance, "
        "so a missed retraining is no cause for alarm."
    )
