"""Which groups of features matter: the ranker is trained again without each."""

from hearank.core import InputError
from hearank.evaluation.walk_forward import Variant
from hearank.rankers.registry import ranker_class
from hearank.studies.chance import join_with_and
from hearank.studies.question import Question
from hearank.studies.result import Study
from hearank.studies.scoreboard import Pairs, Scoreboard, try_variants
from hearank.studies.trials import Plan, learning_ranker

_ALL = "all features"
# Either can stand in for the other, so only leaving both out shows what recent failures are worth.
_ALIKE = ("recurrence", "decay")


def study(question: Question) -> Study:
    ranker = learning_ranker(question)
    groups = ranker_class(ranker).groups
    if len(groups) < 2:
        raise InputError(f"The ranker '{ranker}' reads only one group of features. Try --ranker default.")
    omissions: list[tuple[str, ...]] = [(group,) for group in (*groups, *question.settings.telemetry_groups)]
    if set(_ALIKE) < set(groups):
        omissions.append(_ALIKE)
    variants = [Variant(f"without {' or '.join(omitted)}", ranker, without=omitted) for omitted in omissions]
    plan = Plan.of(question)
    board = try_variants(question, plan, [Variant(_ALL, ranker), *variants])
    pairs = {variant.name: _ALL for variant in variants}
    notes = [plan.describe(ranker), "Groups overlap, so one that can be left out may still be useful on its own."]
    title = "What each group of features is worth"
    return board.study(title, "features", pairs, _ALL, lambda: _finding(board, pairs), notes)


def _finding(board: Scoreboard, pairs: Pairs) -> str:
    gains, losses = board.changes(pairs)
    clauses = [
        f"{name} the list {verb} {join_with_and([change for change in changes if change.variant == name])}"
        for verb, changes in (("loses", losses), ("gains", gains))
        for name in dict.fromkeys(change.variant for change in changes)
    ]
    if not clauses:
        return "No group of features stands out here: what leaving out any one does can't be told from chance."
    if len(clauses) < len(pairs):
        clauses.append("what the others add is negligible or can't be told from chance")
    sentence = "; ".join(clauses)
    return f"{sentence[0].upper()}{sentence[1:]}."
