"""hearank from Python. Each method does what the command of its name does."""

from hearank.advice.comparing.result import Comparison
from hearank.advice.measured import MeasuredImpact
from hearank.advice.placement import Placement
from hearank.api.costs import Costs
from hearank.api.edge import with_edge
from hearank.api.history import Record
from hearank.api.imports import Imports
from hearank.api.scores import Scores
from hearank.api.tasks import Tasks
from hearank.api.trust import Trust
from hearank.domain.actions import Action
from hearank.domain.risk_list import RiskList
from hearank.evaluation.scorecard import Scorecard

__all__ = ["Action", "Comparison", "MeasuredImpact", "Placement", "RiskList", "Scorecard", "Workspace"]


@with_edge
class Workspace(Imports, Tasks, Scores, Record, Costs, Trust):
    """A store, made if need be, and the settings to use with it."""

    def __repr__(self) -> str:
        return f"Workspace({str(self._store.path)!r})"
