"""The configuration: one TOML file, in which every setting has a default."""

from hearank.settings.loading import load_settings
from hearank.settings.root import Settings

__all__ = ["Settings", "load_settings"]
