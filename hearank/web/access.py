"""The server's tokens and certificates."""

import ipaddress
import os
import ssl
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from hearank.core import SettingsError
from hearank.settings.schedulers import ServeSettings
from hearank.settings.secrets import read_secret

TOKEN_VARIABLE, WRITE_TOKEN_VARIABLE = "HEARANK_TOKEN", "HEARANK_WRITE_TOKEN"
_TOKEN_FORM = ("[ -~]{1,4095}", "one line of ASCII, such as `openssl rand -hex 32` makes")


def read_token(settings: ServeSettings) -> str | None:
    return _read("serve.token_file", settings.token_file, TOKEN_VARIABLE)


def read_write_token(settings: ServeSettings) -> str | None:
    return _read("serve.write_token_file", settings.write_token_file, WRITE_TOKEN_VARIABLE)


def _read(setting: str, file: Path | None, variable: str) -> str | None:
    if file:
        return read_secret(setting, file, *_TOKEN_FORM)
    if variable in os.environ:
        return read_secret(variable, SecretStr(os.environ[variable]), *_TOKEN_FORM)
    return None


def check_exposure(settings: ServeSettings, token: str | None) -> None:
    """Refuse to show the fleet's weak points to a network by accident."""
    if not (is_loopback(settings.host) or token or settings.client_ca_file or settings.allow_unauthenticated):
        raise SettingsError(
            f"Listening on {settings.host} needs a token (serve.token_file or {TOKEN_VARIABLE}) or client certificates "
            "(serve.client_ca_file). To go without, pass --allow-unauthenticated."
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def tls_options(settings: ServeSettings) -> dict[str, Any]:
    """uvicorn's arguments for HTTPS. The files are tried here, where an error can name the setting."""
    if not settings.tls_cert_file:
        return {}
    context, culprit = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), "serve.tls_cert_file and serve.tls_key_file"
    try:
        context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file, password="")
        if settings.client_ca_file:
            culprit = "serve.client_ca_file"
            context.load_verify_locations(settings.client_ca_file)
    except OSError as error:
        raise SettingsError(f"Cannot use {culprit}: {error.strerror}. Give readable, unencrypted PEM.") from error
    options = {"ssl_certfile": settings.tls_cert_file, "ssl_keyfile": settings.tls_key_file}
    if settings.client_ca_file:
        return {**options, "ssl_ca_certs": str(settings.client_ca_file), "ssl_cert_reqs": ssl.CERT_REQUIRED}
    return options
