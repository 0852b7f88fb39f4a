"""What a reader of logs is told to look for."""

from dataclasses import dataclass

from hearank.sources.logs.messages import FIRST_OF_THREE, NEEDLES


@dataclass(frozen=True)
class Lookout:
    """By default, only Xids, SXids and GPUs that fell off the bus. It can be pickled."""

    @property
    def needles(self) -> tuple[str, ...]:
        """Every line of interest holds one of these, in this letter case. They are plain text, not patterns."""
        return tuple(needle.decode() for needle in (*NEEDLES, FIRST_OF_THREE))
