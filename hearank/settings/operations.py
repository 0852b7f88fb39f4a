"""Settings for running unattended."""

import re
from datetime import time, timedelta
from typing import Annotated

from pydantic import BeforeValidator, Field

from hearank.settings.section import ConfigPath, Duration, Section


def _read_time_of_day(value: object) -> time:
    """pydantic alone would take 2 for two seconds past midnight, and accept a zone that is then ignored."""
    if not (match := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?Z?", str(value))):
        raise ValueError(f'{value!s} is not a UTC time of day. Write it as "02:30".')
    return time(int(match[1]), int(match[2]), int(match[3] or 0))


class ScheduleSettings(Section):
    nightly_at: Annotated[time, BeforeValidator(_read_time_of_day)] = Field(
        time(2, 30), description="The UTC time of day at which `schedule` starts the nightly run."
    )
    ingest_every: Duration = Field(
        timedelta(hours=1),
        ge=timedelta(seconds=1),
        le=timedelta(days=1),
        description="How often `schedule` ingests, and tries again a nightly run that made no list.",
    )
    refresh_every: Duration = Field(
        timedelta(minutes=1), le=timedelta(days=1), description="How often `schedule` refreshes. `0s` is never."
    )
    stop_within: Duration = Field(
        timedelta(seconds=20),
        le=timedelta(days=1),
        description="Once `schedule` is told to stop, a running task gets this long to finish.",
    )


class RefreshSettings(Section):
    timeout: Duration = Field(
        timedelta(seconds=20),
        gt=timedelta(0),
        le=timedelta(hours=1),
        description="How long a refresh waits for each answer of a source. It makes no second try.",
    )
    logs: bool = Field(True, description="A refresh also pulls Loki, the syslog folder, sacctmgr and killed jobs.")
    prompt_file: ConfigPath | None = Field(
        None,
        description="`serve` touches this file when an alert arrives, and `schedule` then refreshes. "
        "By default, `prompts/refresh` in the store.",
    )


class RetentionSettings(Section):
    lists: Duration | None = Field(
        None,
        ge=timedelta(days=1),
        description="`run` deletes lists this much older than its own, with their published files and the models "
        "that only they used. By default, all are kept.",
    )
