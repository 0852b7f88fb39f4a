"""How fast a model goes stale: each date is ranked by the newest model, and by the three before it."""

import polars as pl

from hearank.core.errors import NotEnoughDataError
from hearank.core.times import DAY
from hearank.studies.chance import listed
from hearank.studies.question import Question
from hearank.studies.result import Study
from hearank.studies.scoreboard import TOO_FEW_DATES, Scoreboard
from hearank.studies.trials import COUNTING, Fold, Plan, Variant, learning_ranker, run_folds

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
    judged = run_folds(question, folds).filter(is_model | (generation == 0))
    if not judged.filter(is_model, generation == _GENERATIONS - 1)["learned"].any():
        raise NotEnoughDataError(
            f"The record is too short to have trained a model {ages[-1]}. Lower --retrain-days, or give a later --from."
        )
    named = pl.when(is_model).then(pl.lit(pl.Series(ages)).gather(generation)).otherwise("variant")
    board = Scoreboard.of(judged.with_columns(variant=named), plan.settings.horizon_days)
    older = dict.fromkeys(ages[1:], ages[0])
    return Study(
        "How fast a model goes stale",
        _finding(board, ages, days),
        board.tables("model", older, "the newest model"),
        board.panels(older, "the newest model"),
        [plan.describe(ranker), "Only the weights age: features are always fresh. An older model also saw less data."],
    )


def _finding(board: Scoreboard, ages: list[str], days: int) -> str:
    if not board.has_intervals:
        return TOO_FEW_DATES
    _, losses = board.changes(dict.fromkeys(ages[1:], ages[0]))
    for back, age in enumerate(ages):
        if lost := [change for change in losses if change.variant == age]:
            return f"A model {age} loses {listed(lost)}, so retrain at least every {back * days} days."
    return (
        f"What a model loses in up to {len(ages) * days - 1} days is negligible or can't be told from chance, "
        "so a missed retraining is no cause for alarm."
    )
