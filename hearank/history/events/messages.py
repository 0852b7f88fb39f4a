"""The policy's rules for the kernel's messages, as the readers of logs need them."""

from hearank.domain.line_filter import LineFilter
from hearank.history.events.policy import load_policy
from hearank.settings.history import IncidentSettings


def load_line_filter(settings: IncidentSettings) -> LineFilter:
    """What the readers of logs must keep, for the policy to judge."""
    return load_policy(settings.policy).line_filter
