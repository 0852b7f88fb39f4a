"""How to reach a server over HTTP: what Prometheus and Loki share."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, StringConstraints, model_validator

from hearank.settings.section import ConfigPath, Duration, Section

LabelName = Annotated[str, StringConstraints(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
SECRETS = ("bearer_token_file", "bearer_token_env", "password_file", "password_env")
_USUAL_PORTS = {"http": 80, "https": 443}


def check_url(url: str) -> str:
    """The messages leave the address out, since a mistaken one may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        sound = parts.scheme in _USUAL_PORTS and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if "@" in url:
        raise ValueError("the address must not hold a password. Use `username` with `password_file` or `password_env`.")
    if not sound or parts.query or parts.fragment:
        raise ValueError("give the server's base address, with http:// or https:// before it and no query after it.")
    return parts.geturl().rstrip("/").removesuffix("/api/v1")


def same_address(one: str, other: str) -> bool:
    """Whether two checked addresses have the same scheme, host, port and path."""
    first, second = (
        (parts.scheme, parts.hostname, parts.port or _USUAL_PORTS[parts.scheme], parts.path)
        for parts in map(urlsplit, (one, other))
    )
    return first == second


Url = Annotated[str, AfterValidator(check_url)]


class ConnectionSettings(Section):
    product: ClassVar[str]  # as messages name it. In lower case, it is the section's name

    url: Url | None = None
    bearer_token_file: ConfigPath | None = Field(None, description="A file that holds a bearer token.")
    bearer_token_env: str | None = Field(None, description="An environment variable that holds a bearer token.")
    username: str | None = Field(None, description="The user for basic authentication.")
    password_file: ConfigPath | None = Field(None, description="A file that holds that user's password.")
    password_env: str | None = Field(None, description="An environment variable that holds that user's password.")
    ca_file: ConfigPath | None = Field(None, description="The CA certificates to trust, in place of the usual ones.")
    cert_file: ConfigPath | None = Field(None, description="A client certificate, for mutual TLS.")
    key_file: ConfigPath | None = Field(None, description="That certificate's key, unless `cert_file` holds it too.")
    tenant: str | None = Field(None, description="Sent as X-Scope-OrgID, for Mimir, Cortex and Loki.")
    headers: dict[HeaderName, SecretStr] = Field({}, description="More HTTP headers, such as THANOS-TENANT.")
    header_files: dict[HeaderName, ConfigPath] = Field(
        {}, description="Headers that are secret, each mapped to the file that holds its value."
    )

    timeout: Duration = Field(timedelta(minutes=2), gt=timedelta(0), description="How long to wait for an answer.")
    retries: int = Field(
        3, ge=0, le=20, description="How often a query is sent again to a server that is away or busy."
    )
    backoff: Duration = Field(
        timedelta(seconds=1), description="The first retry is at once. The next wait 2, 4, 8 times this."
    )
    concurrency: int = Field(2, ge=1, le=64, description="Queries in flight at once.")

    @model_validator(mode="after")
    def _has_one_secret(self) -> Self:
        if sum(getattr(self, name) is not None for name in SECRETS) > 1:
            raise ValueError("set only one of bearer_token_file, bearer_token_env, password_file and password_env.")
        return self

    def key_with(self, selection: Mapping[str, str]) -> str:
        """What a watermark belongs to: another address, tenant or selection is another record."""
        headers = {name: value.get_secret_value() for name, value in self.headers.items() if "tenant" in name.lower()}
        scope = {**({"tenant": self.tenant} if self.tenant else {}), **headers, **selection}
        return " ".join([str(self.url), *(f"{name}={value}" for name, value in sorted(scope.items()))])
