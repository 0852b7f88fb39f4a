"""How far ahead to look. AUC tends to flatter long horizons, so the advice goes by lift in the top 5%."""

from dataclasses import replace

import polars as pl

from hearank.evaluation.intervals import Estimate
from hearank.evaluation.walk_forward import Fold, Variant
from hearank.studies.chance import sure_side
from hearank.studies.figure import Panel
from hearank.studies.question import Question
from hearank.studies.result import Study, Table
from hearank.studies.scoreboard import TOO_FEW_DATES, Scoreboard
from hearank.studies.trials import COUNTING, Plan, judge_folds, quick_settings

_HORIZONS = (3, 7, 14, 30)
_MODEL = "model"


def study(question: Question) -> Study:
    ranker, current = question.ranker or question.settings.ranker, question.settings.horizon_days
    horizons = sorted({*_HORIZONS, current})
    questions = [
        replace(question, settings=question.settings.model_copy(update={"horizon_days": days})) for days in horizons
    ]
    plan = Plan.of(questions[-1], trainings=2)
    folds = [
        Fold(question.history, quick_settings(one), trained, dates, [Variant(_MODEL, ranker), COUNTING])
        for one in questions
        for trained, dates in plan.periods().items()
    ]
    judged = judge_folds(question, folds)
    boards = {days: Scoreboard.of_trials(judged.filter(horizon=days), days) for days in horizons}
    rows = [
        {"horizon_days": days}
        | {metric: board.figure(_MODEL, metric) for metric in ("auc", "lift")}
        | {f"counting_{metric}": board.figure(COUNTING.name, metric) for metric in ("auc", "lift")}
        for days, board in boards.items()
    ]
    lifts = {days: board.figure(_MODEL, "lift") for days, board in boards.items()}
    columns = {"horizon_days": "d", "auc": ".3f", "lift": ".1f", "counting_auc": ".3f", "counting_lift": ".1f"}
    panels = []
    for title, metric, chance in (("AUC", "auc", 0.5), ("Lift in the top 5%", "lift", 1)):
        series = {ranker: metric, COUNTING.name: f"counting_{metric}"}
        panels.append(Panel.of(title, rows, "horizon_days", series, axis="Horizon in days", reference=chance))
    notes = [plan.describe(ranker), "Lift is how many times as often the top 5% fail as the fleet does."]
    tables = [Table("Quality", rows, columns)]
    return Study("Quality at each horizon", _finding(judged, lifts, current), tables, panels, notes)


def _finding(judged: pl.DataFrame, lifts: dict[int, Estimate], current: int) -> str:
    if all(lift.low is None for lift in lifts.values()):
        return TOO_FEW_DATES
    if not any(sure_side(lift, 1, len(lifts)) > 0 for lift in lifts.values()):
        return f"At no horizon can the lift of the top 5% be told from chance, so keep {current} days."
    best, second, *_ = sorted(lifts, key=lambda days: -lifts[days].value)
    rival = second if best == current else current
    pair = judged.filter(pl.col("horizon").is_in([best, rival]), variant=_MODEL)
    board = Scoreboard.of_trials(pair.with_columns(variant=pl.col("horizon").cast(pl.String)), max(best, rival))
    sure = sure_side(board.difference(str(best), str(rival), "lift"), 0, len(lifts) - 1) > 0
    figures = f"Lift is highest at {best} days, {lifts[best].value:.1f} against {lifts[rival].value:.1f} at {rival}"
    if not sure:
        return f"{figures}, but that lead can't be told from chance, so keep {current} days."
    if best == current:
        return f"{figures}, so keep that horizon."
    return f"{figures}, so set training.horizon_days = {best}, unless your jobs outlast it."
