"""The results of trials, paired by date: each variant's figures, and its difference from another's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from hearank.evaluation.intervals import Estimate
from hearank.evaluation.metrics import HEADLINE
from hearank.evaluation.paired import Paired
from hearank.evaluation.walk_forward import Fold, Variant
from hearank.studies.chance import sure_side
from hearank.studies.figure import Panel
from hearank.studies.question import Question
from hearank.studies.result import Study, Table
from hearank.studies.trials import COUNTING, Plan, judge_folds

TOO_FEW_DATES = "The dates are too few to tell any difference from chance: give an earlier --from, or wait for more."
_NEGLIGIBLE = 0.005

Pairs = Mapping[str, str]  # for each variant, the one that it is compared with


@dataclass(frozen=True)
class Change:
    variant: str
    metric: str
    by: Estimate

    def __str__(self) -> str:
        return f"{abs(self.by.value):.3f} in {HEADLINE[self.metric]}"


class Scoreboard(Paired):
    @classmethod
    def of_trials(cls, judged: pl.DataFrame, horizon_days: int) -> Self:
        return cls.of({str(name): part for (name,), part in judged.group_by("variant")}, horizon_days)

    def changes(self, pairs: Pairs) -> tuple[list[Change], list[Change]]:
        """The gains and the losses that are neither negligible nor chance, the largest first."""
        every = [Change(pair[0], key, self.difference(*pair, key)) for pair in pairs.items() for key in HEADLINE]
        every.sort(key=lambda change: -abs(change.by.value))
        gains, losses = (
            [change for change in every if sure_side(change.by, 0, len(every), _NEGLIGIBLE) == side] for side in (1, -1)
        )
        return gains, losses

    def study(
        self, title: str, heading: str, pairs: Pairs, against: str, finding: Callable[[], str], notes: Sequence[str]
    ) -> Study:
        """Each variant's quality, and its difference from its pair. `finding` is asked only if there are intervals."""
        names = dict.fromkeys([*(name for pair in pairs.items() for name in reversed(pair)), COUNTING.name])
        figures = [{heading: name} | {metric: self.figure(name, metric) for metric in HEADLINE} for name in names]
        differences = [
            {heading: name} | {metric: self.difference(name, reference, metric) for metric in HEADLINE}
            for name, reference in pairs.items()
        ]
        tables = [
            Table("Quality", figures, {heading: ""} | dict.fromkeys(HEADLINE, ".3f")),
            Table(f"Against {against}", differences, {heading: ""} | dict.fromkeys(HEADLINE, "+z.3f")),
        ]
        panels = [
            Panel.of(f"{label}, against {against}", differences, heading, {label: metric}, reference=0)
            for metric, label in HEADLINE.items()
        ]
        has_intervals = self.figure(COUNTING.name, "auc").low is not None
        return Study(title, finding() if has_intervals else TOO_FEW_DATES, tables, panels, notes)


def try_variants(question: Question, plan: Plan, variants: Sequence[Variant]) -> Scoreboard:
    """The variants, beside counting."""
    folds = [Fold(question.history, plan.settings, *period, [*variants, COUNTING]) for period in plan.periods().items()]
    return Scoreboard.of_trials(judge_folds(question, folds), plan.settings.horizon_days)
