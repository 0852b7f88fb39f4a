"""Rank the hosts of a GPU fleet by their risk of failing in the next week.

The names in `__all__` here and in `hearank.impact` are the public interface. Every other module may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from hearank.core import (
    BusyError,
    HearankError,
    InputError,
    MissingExtraError,
    NotEnoughDataError,
    SettingsError,
    SourceError,
    StoreError,
)

if TYPE_CHECKING:
    from hearank.api import Action, Comparison, MeasuredImpact, Placement, RiskList, Scorecard, Workspace

__all__ = [
    "Action",
    "BusyError",
    "Comparison",
    "HearankError",
    "InputError",
    "MeasuredImpact",
    "MissingExtraError",
    "NotEnoughDataError",
    "Placement",
    "RiskList",
    "Scorecard",
    "SettingsError",
    "SourceError",
    "StoreError",
    "Workspace",
]


def __getattr__(name: str) -> Any:
    """The rest is imported on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'hearank' has no attribute '{name}'")
    return getattr(importlib.import_module("hearank.api"), name)
