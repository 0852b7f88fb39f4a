"""Settings for the fair test of steering."""

from datetime import date, datetime
from typing import Self

from pydantic import Field, model_validator

from hearank.settings.section import Section


class ControlSettings(Section):
    percent: float = Field(0, ge=0, le=50, description="About this share of domains is left unsteered, as a control.")
    since: date | None = Field(None, description="The test's first UTC day. Another day draws other domains.")
    until: date | None = Field(None, description="From this UTC day on, all domains are steered again.")
    level: str | None = Field(None, description="The level whose domains are drawn. By default, the narrowest.")
    min_hosts: int = Field(2, ge=1, description="Jobs of at least this many hosts are those that you steer.")
    effect: float = Field(25, gt=0, lt=100, description="The least fall in interruptions worth finding, in percent.")

    def runs_at(self, time: datetime) -> bool:
        return bool(self.percent and self.since and self.since <= time.date() < (self.until or date.max))

    @model_validator(mode="after")
    def _is_dated(self) -> Self:
        if self.percent and not self.since:
            raise ValueError("set since to the day on which the test begins, such as 2030-01-15.")
        if self.since and self.until and self.until <= self.since:
            raise ValueError("until must be after since.")
        return self
