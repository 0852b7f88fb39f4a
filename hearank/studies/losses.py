"""Whether a loss that compares hosts ranks them better than pointwise cross-entropy."""

from hearank.core import InputError
from hearank.evaluation.walk_forward import Variant
from hearank.studies.chance import join_with_and
from hearank.studies.question import Question
from hearank.studies.result import Study
from hearank.studies.scoreboard import Change, Scoreboard, try_variants
from hearank.studies.trials import Plan

# `mlp` is first, since the default ranker's network stays at zero, under any loss, where it finds nothing to add.
_NETWORKS = ("mlp", "default")
_POINTWISE = "pointwise"
_RIVALS = dict.fromkeys(("pairwise", "listnet"), _POINTWISE)


def study(question: Question) -> Study:
    ranker = question.ranker or _NETWORKS[0]
    if ranker not in _NETWORKS:
        raise InputError(f"Only a network has a choice of loss. Give --ranker {' or '.join(_NETWORKS)}.")
    plan = Plan.of(question, trainings=2)
    variants = [Variant(loss, ranker, {"loss": loss}) for loss in (_POINTWISE, *_RIVALS)]
    board = try_variants(question, plan, variants)
    notes = [plan.describe(ranker), "The intervals cover the choice of dates, but not of training.seed."]
    title = "Pointwise, pairwise and listwise losses"
    return board.study(title, "loss", _RIVALS, _POINTWISE, lambda: _finding(board), notes)


def _finding(board: Scoreboard) -> str:
    gains, losses = board.changes(_RIVALS)
    if not gains and not losses:
        return "The differences between the three losses can't be told from chance, so keep the pointwise one."
    clauses = join_with_and(_clauses(gains, "gains") + _clauses(losses, "loses"))
    losers = {change.variant for change in losses}
    winner = next((change.variant for change in gains if change.variant not in losers), None)
    advice = f'training.loss = "{winner}" is worth a try' if winner else "keep the pointwise loss"
    return f"Against the pointwise loss, {clauses}, so {advice}."


def _clauses(changes: list[Change], verb: str) -> list[str]:
    return [f"{change.variant} {verb} {change}" for change in changes]
