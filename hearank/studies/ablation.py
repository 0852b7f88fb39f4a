"""Which groups of features matter: the ranker is trained again without each."""

from hearank.core.errors import InputError
from hearank.rankers.registry import ranker_class
from hearank.studies.chance import listed
from hearank.studies.question import Question
from hearank.studies.result import Study
from hearank.studies.scoreboard import TOO_FEW_DATES, Pairs, Scoreboard
from hearank.studies.trials import COUNTING, Plan, Variant, learning_ranker, try_variants

_ALL = "all features"
# Either can stand in for the other, so only leaving both out shows what recent failures are worth.
_ALIKE = ("recurrence", "decay")


def study(question: Question) -> Study:
    ranker = learning_ranker(question)
    groups = ranker_class(ranker).groups
    if len(groups) < 2:
        raise InputError(f"The ranker '{ranker}' reads only one group of features. Try --ranker default.")
    omissions: list[tuple[str, ...]] = [(group,) for group in (*groups, *["telemetry"] * question.settings.telemetry)]
    if set(_ALIKE) < set(groups):
        omissions.append(_ALIKE)
    variants = [Variant(f"without {' or '.join(omitted)}", ranker, without=omitted) for omitted in omissions]
    plan = Plan.of(question)
    judged = try_variants(question, plan, [Variant(_ALL, ranker), *variants, COUNTING])
    board, pairs = Scoreboard.of(judged, plan.settings.horizon_days), {variant.name: _ALL for variant in variants}
    return Study(
        "What each group of features is worth",
        _finding(board, pairs),
        board.tables("features", pairs, _ALL),
        board.panels(pairs, _ALL),
        [plan.describe(ranker), "Groups overlap, so one that can be left out may still be useful on its own."],
    )


def _finding(board: Scoreboard, pairs: Pairs) -> str:
    if not board.has_intervals:
        return TOO_FEW_DATES
    gains, losses = board.changes(pairs)
    clauses = [
        f"{name} the list {verb} {listed([change for change in changes if change.variant == name])}"
        for verb, changes in (("loses", losses), ("gains", gains))
        for name in dict.fromkeys(change.variant for change in changes)
    ]
    if not clauses:
        return "No group of features stands out here: what leaving out any one does can't be told from chance."
    if len(clauses) < len(pairs):
        clauses.append("what the others add is negligible or can't be told from chance")
    sentence = "; ".join(clauses)
    return f"{sentence[0].upper()}{sentence[1:]}."
