"""Printing what a task made. It is printed even if one of the task's steps failed, and the command then fails."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from hearank.cli.output import show
from hearank.core import HearankError
from hearank.core.diagnostics import diagnostic_keys

if TYPE_CHECKING:
    from hearank.domain.risk_list import RiskList

Result = TypeVar("Result")


@contextmanager
def outcome_of(task: Callable[[], Result]) -> Iterator[tuple[Result, str | None]]:
    """The result, and what failed. That is raised when the block ends, or at once if there is no result."""
    try:
        result = task()
    except HearankError as error:
        if error.result is not None:
            yield error.result, str(error)
        raise
    yield result, None


def show_new_list(output: str, task: Callable[[], "RiskList"], **more: object) -> None:
    with outcome_of(task) as (risks, error):
        summary = {
            "as_of": risks.as_of,
            "expires": risks.expires,
            "model": risks.model,
            "ranked": risks.ranked.height,
            "down": risks.down.height,
            "data_until": risks.data_until,
            **more,
            "check": risks.check,
        }
        document = summary | diagnostic_keys(risks.diagnostics) | {"error": error}
        show(output, [summary], dict.fromkeys(summary, ""), document=document)
