"""Settings for the report, the scorecard and the webhook."""

from datetime import timedelta
from typing import Self

from pydantic import Field, SecretStr, model_validator

from hearank.settings.connection import Url
from hearank.settings.section import ConfigPath, Duration, Section


class WebhookSettings(Section):
    url: SecretStr | None = Field(None, description="Where `run` posts the day's changes, if the address is no secret.")
    url_file: ConfigPath | None = Field(None, description="A file that holds that address.")
    url_env: str | None = Field(None, description="An environment variable that holds that address.")
    timeout: Duration = Field(
        timedelta(seconds=10), gt=timedelta(0), le=timedelta(hours=1), description="How long to wait for an answer."
    )

    @property
    def configured(self) -> bool:
        return bool(self.url or self.url_file or self.url_env)

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if sum(map(bool, (self.url, self.url_file, self.url_env))) > 1:
            raise ValueError("set only one of url, url_file and url_env.")
        return self


class ReportSettings(Section):
    url: Url | None = Field(
        None,
        description="Where people open the page, for alerts' links. By default, the address that `serve` listens on, "
        "or in the textfile, report.html's path.",
    )
    after_run: bool = Field(True, description="`run` writes report.html beside the published lists.")
    days: int = Field(90, ge=1, le=3650, description="The scorecard and a host's risk over time go this far back.")
    max_hosts: int = Field(20_000, ge=1, description="The report's table holds this many hosts, the riskiest.")
    webhook: WebhookSettings = Field(
        default_factory=WebhookSettings, description="A daily message of what has changed."
    )
