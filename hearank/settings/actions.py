"""Settings for the day's work list."""

from pydantic import Field

from hearank.settings.section import ConfigPath, Section


class ActionSettings(Section):
    false_discovery_rate: float = Field(
        0.05,
        gt=0,
        le=0.5,
        description="Of the parts that `actions` names for failing often, the share that may only be unlucky.",
    )
    rules: ConfigPath | None = Field(
        None, description="A TOML file of rules for RMAs and resets. One replaces the built-in rule of its name."
    )
    burn_in_hours: int = Field(4, ge=1, le=72, description="The length of a burn-in, where no `--budget` sets it.")
