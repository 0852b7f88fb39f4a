"""What the kernel's messages mean."""

from hearank.settings.history import IncidentSettings
from hearank.sources.logs import Lookout


def load_lookout(settings: IncidentSettings) -> Lookout:
    """What the readers of logs must keep, for the policy to judge."""
    return Lookout()
