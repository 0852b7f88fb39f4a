"""An HTTP session that proves who we are. Secrets are read at each use, so that rotated ones are picked up."""

import base64
import os

import requests

from hearank.core import SettingsError
from hearank.settings.connection import ConnectionSettings
from hearank.settings.secrets import read_secret


def open_session(server: ConnectionSettings) -> tuple[requests.Session, list[str]]:
    """The session, and the secrets that it will send, which must be kept out of every message."""
    headers = {name: value.get_secret_value() for name, value in server.headers.items()}
    headers |= {name: read_secret(f"`header_files.{name}`", path) for name, path in server.header_files.items()}
    secrets = list(headers.values())
    if place := server.bearer_token_file or server.bearer_token_env:
        token = read_secret("`bearer_token_file`" if server.bearer_token_file else "`bearer_token_env`", place)
        secrets.append(token)
        headers["Authorization"] = f"Bearer {token}"
    elif place := server.password_file or server.password_env:
        password = read_secret("`password_file`" if server.password_file else "`password_env`", place)
        if not server.username:
            raise SettingsError(
                f"{server.product} has a password but no `username`. Set it under [{server.product.lower()}]."
            )
        encoded = base64.b64encode(f"{server.username}:{password}".encode()).decode()
        secrets += [encoded, password]
        headers["Authorization"] = f"Basic {encoded}"
    if server.tenant:
        headers["X-Scope-OrgID"] = server.tenant
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()) or value != value.strip():
            raise SettingsError(f"The value for the {name} header is not one line of ASCII text. Check its source.")

    for path in (server.ca_file, server.cert_file, server.key_file):
        if path and not os.access(path, os.R_OK):
            raise SettingsError(f"Cannot read {path}. Check the path and its permissions.")
    session = requests.Session()
    session.headers.update(headers)
    if "Authorization" in headers:
        session.auth = lambda request: request  # or a ~/.netrc entry would replace the header
    session.verify = str(server.ca_file) if server.ca_file else True
    if server.cert_file:
        session.cert = (str(server.cert_file), str(server.key_file or server.cert_file))
    return session, [secret for secret in secrets if secret]
