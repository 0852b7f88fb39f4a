"""How long Polars keeps memory that it has freed. Its default is a second, and the next step pays to fault it in."""

import os

VARIABLE = "_RJEM_MALLOC_CONF"
BETWEEN_STEPS, BETWEEN_REFRESHES = "dirty_decay_ms:10000", "dirty_decay_ms:300000"


def keep_freed_memory(option: str) -> None:
    """Before Polars is imported. It overrules what a parent hearank has set, but not what a user has."""
    if BETWEEN_STEPS in os.environ.get(VARIABLE, BETWEEN_STEPS):
        os.environ[VARIABLE] = option
