"""What state a host is in now, and how each state is treated. Status comes before risk."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import polars as pl

from hearank.domain.records import TIME

BEST, NEUTRAL, LOW, WORST = 10, 5, 1, 0  # of the extenders' scores
WHILE_SIBLINGS_REPORT = " stopped reporting, while the others go on"
HOW_TO_RETIRE = "To retire a host, give `hearank import hosts` a CSV file with its `host,in_service_until`."


class Status(StrEnum):
    """Gravest first. `history.status.hosts` says which a host has that fits several."""

    DOWN = "down"  # it has a standing fault, or an open ticket or drain, or it is cordoned or NotReady
    SILENT = "silent"  # it or a GPU stopped reporting while its peers go on. Its exporter alone may be at fault
    SLOW = "slow"  # one of its cards or links is degraded
    UNOBSERVED = "unobserved"  # its source cannot be read
    UP = "up"


class Treatment(NamedTuple):
    ranked: bool  # it has a rank and a probability
    trusted: bool  # its risk may put it in the safe tier, and `place` may choose it
    barred: bool  # not even a pin or a waiting job keeps it in the safe tier
    score: int | None  # from the extenders. None: by its tier and its risk
    refused: bool | None  # by their filter. None: by its risk


TREATMENTS = {
    Status.DOWN: Treatment(ranked=False, trusted=False, barred=True, score=WORST, refused=True),
    Status.SILENT: Treatment(ranked=True, trusted=False, barred=True, score=WORST, refused=False),
    Status.SLOW: Treatment(ranked=True, trusted=False, barred=True, score=LOW, refused=False),
    Status.UNOBSERVED: Treatment(ranked=True, trusted=False, barred=False, score=None, refused=False),
    Status.UP: Treatment(ranked=True, trusted=True, barred=False, score=None, refused=None),
}

# The columns of a list that tell it.
STATUS_COLUMNS = pl.Schema(
    {
        "status": pl.String(),
        "status_since": TIME,  # null for a host that is up
        "status_cause": pl.String(),  # in a few words; null for a host that is up
    }
)


def has_status(status: Status) -> pl.Expr:
    return pl.col("status") == status.value


def is_treated(so: Callable[[Treatment], bool]) -> pl.Expr:
    """For the rows of a list: whether a host's status is treated so."""
    return pl.col("status").is_in([status.value for status, treatment in TREATMENTS.items() if so(treatment)])


def is_trusted() -> pl.Expr:
    return is_treated(lambda treatment: treatment.trusted)


def is_planned(cause: pl.Expr) -> pl.Expr:
    """Whether a person or an autoscaler took the host away."""
    return cause.str.contains("^(cordoned|drained|powered down|scaled in|deleted from)").fill_null(False)


def lacks_only_gpus(cause: pl.Expr) -> pl.Expr:
    """Whether a silent host is still heard."""
    return cause.str.ends_with(WHILE_SIBLINGS_REPORT).fill_null(False)


def unobserved_cause(source: pl.Expr) -> pl.Expr:
    return pl.coalesce("no data from " + source, pl.lit("no source covers it"))
