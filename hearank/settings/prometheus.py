"""Settings for reading Prometheus, or a server that speaks its query API."""

from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from hearank.core import InputError, SettingsError, Subject, warn
from hearank.settings.connection import SECRETS, ConnectionSettings, LabelName, Url, check_url, same_address
from hearank.settings.section import Duration, Section

_CREDENTIALS = (*SECRETS, "aws_region")
# All that tells a server who is asking.
_IDENTITY = (*_CREDENTIALS, "username", "cert_file", "key_file", "tenant", "headers", "header_files")
SeriesName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class SeriesSettings(Section):
    query: str = Field(min_length=1, description="PromQL for a flag or a counter, by host. Each rise is an event.")
    outcome: str = Field("warning", description="A category of failure, or `warning`, `application` or `ignored`.")
    host_label: LabelName | None = Field(None, description="The label that names its host, if not the server's.")


class ServerSettings(ConnectionSettings):
    product: ClassVar[str] = "Prometheus"

    url: Url | None = Field(None, description="The server's base address, such as http://prometheus:9090.")
    cluster: str | None = Field(
        None, description="The `cluster` metadata of this server's hosts. Give replicas of one server the same."
    )
    cluster_label: LabelName | None = Field(
        None, description="The label that names a host's cluster, where one server holds several."
    )
    qualify_hosts: bool = Field(False, description="Name hosts `cluster/host`, for clusters that share host names.")
    host_label: LabelName | None = Field(
        None,
        description="The label that names the host. By default, the first that is set of "
        "Hostname, hostname, node, kubernetes_node and instance.",
    )
    metadata: dict[str, LabelName] = Field(
        {"gpu_model": "modelName"}, description="Host metadata fields, each mapped to the label that holds it."
    )
    match: dict[LabelName, str] = Field({}, description="Read only the series whose labels have these values.")
    aws_region: str | None = Field(
        None,
        pattern=r"^[a-z0-9-]+$",
        description="Sign requests for Amazon's managed Prometheus in this region (needs the aws extra).",
    )
    strict_parameters: bool = Field(
        True,
        description="Send the parameters that ask Thanos and VictoriaMetrics for whole, raw answers. "
        "They are dropped for a server that refuses them as Google's does.",
    )

    window: Duration | None = Field(
        None,
        ge=timedelta(hours=1),
        le=timedelta(days=31),
        description="How much time is read and saved in one step. By default, 1 hour to 4 days by the fleet's size.",
    )
    lookback: Duration = Field(
        timedelta(days=7),
        ge=timedelta(hours=1),
        le=timedelta(days=365),
        description="How far back to look for the sample before an error. One with none before it stays undated.",
    )

    telemetry: bool = Field(True, description="Keep hourly statistics of temperature, power, clocks and the like.")
    health_query: str | None = Field(None, description="PromQL for the site's own health score, by host.")
    health_higher_is: Literal["riskier", "healthier"] = Field(
        "riskier", description="What a higher health score means."
    )
    health_every: Duration = Field(
        timedelta(days=1), ge=timedelta(minutes=1), description="How often that score is sampled, from 00:00 UTC."
    )
    series: dict[SeriesName, SeriesSettings] = Field(
        {}, description="The site's own series, each named, that show failures or warning signs."
    )

    @model_validator(mode="after")
    def _signs_or_sends_a_secret(self) -> Self:
        if self.aws_region and any(getattr(self, name) for name in SECRETS):
            raise ValueError("`aws_region` signs each request, so set no token or password beside it.")
        return self

    @property
    def key(self) -> str:
        return self.key_with(self.match)


class PrometheusSettings(ServerSettings):
    servers: list[ServerSettings] = Field(
        [], description="More servers that feed this store. Each takes from [prometheus] the settings that it lacks."
    )
    first_pull: Duration = Field(
        timedelta(days=3650), description="The most that the first ingest goes back, if the server retains that much."
    )
    retire_after: Duration = Field(
        timedelta(days=14),
        ge=timedelta(hours=2),
        description="A host that was taken away leaves service after this long a silence, unless a table has it.",
    )
    keep_telemetry: Duration = Field(
        timedelta(days=365), ge=timedelta(days=1), description="Telemetry this much older than the newest is deleted."
    )

    @model_validator(mode="after")
    def _servers_have_addresses(self) -> Self:
        if any(server.url is None for server in self.servers):
            raise ValueError("every [[prometheus.servers]] needs a `url`.")
        return self

    @model_validator(mode="after")
    def _series_have_one_outcome(self) -> Self:
        outcomes = self.series_outcomes
        for name, series in self._all_series():
            if series.outcome != outcomes[name]:
                raise ValueError(f"the series '{name}' has different outcomes on two servers. Rename one.")
        return self

    @property
    def series_outcomes(self) -> dict[str, str]:
        return {name: series.outcome for name, series in self._all_series()}

    def _all_series(self) -> list[tuple[str, SeriesSettings]]:
        return [*self.series.items(), *(named for server in self.servers for named in server.series.items())]

    @property
    def configured(self) -> bool:
        return bool(self.url or self.servers)

    def resolve(self, url: str | None = None) -> list[ServerSettings]:
        """The servers to read, each with all its settings: the one at `url`, or else those configured."""
        shared = ServerSettings.model_construct(**{name: getattr(self, name) for name in ServerSettings.model_fields})
        servers = ([shared] if self.url else []) + [_inherit(shared, server) for server in self.servers]
        if url is not None:
            try:
                url = check_url(url)
            except ValueError as error:
                raise InputError(f"--url: {error}") from None
            named = [server for server in servers if same_address(str(server.url), url)]
            # Where the file names no address, its credentials can only be meant for this one.
            return named or [(_anonymous(shared, url) if servers else shared).with_values(url=url)]
        if not servers:
            raise SettingsError("No Prometheus is named. Pass --url, or set `url` under [prometheus].")
        return servers


def _anonymous(shared: ServerSettings, url: str) -> ServerSettings:
    """For an address that the credentials were not given for."""
    if withheld := [name for name in _IDENTITY if getattr(shared, name)]:
        warn(
            "connection.credentials-withheld",
            Subject("source", url),
            f"{url} is not a configured address, so it is asked without {', '.join(f'`{one}`' for one in withheld)}.",
            "If it needs credentials, give it its own under [[prometheus.servers]], or in another --config file.",
        )
    return shared.with_values(**{name: ServerSettings.model_fields[name].get_default() for name in withheld})


def _inherit(shared: ServerSettings, server: ServerSettings) -> ServerSettings:
    own = {name: getattr(server, name) for name in server.model_fields_set}
    # A server with a secret of its own must not be sent the shared one too.
    if any(name in own for name in _CREDENTIALS):
        shared = shared.with_values(**dict.fromkeys(_CREDENTIALS))
    return shared.with_values(**own)
