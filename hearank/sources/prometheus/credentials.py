"""An HTTP session that proves who we are. Secrets are read at each use, so that rotated ones are picked up."""

import base64
import os
from pathlib import Path

import requests

from hearank.core.errors import SourceError
from hearank.settings.prometheus import ServerSettings

_MAX_SECRET_BYTES = 2**16


def open_session(server: ServerSettings) -> tuple[requests.Session, list[str]]:
    """The session, and the secrets that it will send, which must be kept out of every message."""
    headers = {name: value.get_secret_value() for name, value in server.headers.items()}
    headers |= {name: _read_file(path) for name, path in server.header_files.items()}
    secrets = list(headers.values())
    if token := _secret(server.bearer_token_file, server.bearer_token_env):
        secrets.append(token)
        headers["Authorization"] = f"Bearer {token}"
    elif password := _secret(server.password_file, server.password_env):
        if not server.username:
            raise SourceError("Prometheus has a password but no `username`. Set it under [prometheus].")
        encoded = base64.b64encode(f"{server.username}:{password}".encode()).decode()
        secrets += [encoded, password]
        headers["Authorization"] = f"Basic {encoded}"
    if server.tenant:
        headers["X-Scope-OrgID"] = server.tenant
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()) or value != value.strip():
            raise SourceError(f"The value for the {name} header is not one line of ASCII text. Check its source.")

    for path in (server.ca_file, server.cert_file, server.key_file):
        if path and not os.access(path, os.R_OK):
            raise SourceError(f"Cannot read {path}. Check the path and its permissions.")
    session = requests.Session()
    session.headers.update(headers)
    if "Authorization" in headers:
        session.auth = lambda request: request  # or a ~/.netrc entry would replace the header
    session.verify = str(server.ca_file) if server.ca_file else True
    if server.cert_file:
        session.cert = (str(server.cert_file), str(server.key_file or server.cert_file))
    return session, [secret for secret in secrets if secret]


def _secret(path: Path | None, variable: str | None) -> str | None:
    if path:
        return _read_file(path)
    if variable and not os.environ.get(variable, "").strip():
        # Unnamed, since people paste the secret itself there.
        raise SourceError("The variable that `bearer_token_env` or `password_env` names is not set. Export it.")
    return os.environ[variable].strip() if variable else None


def _read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_SECRET_BYTES + 1)
    except OSError as error:
        raise SourceError(f"Cannot read the secret in {path}: {error.strerror}. Check the path.") from error
    secret = raw.decode("utf-8-sig", errors="replace").strip()
    if not secret or len(raw) > _MAX_SECRET_BYTES:
        raise SourceError(f"{path} is empty or over {_MAX_SECRET_BYTES >> 10} KiB. It should hold just the secret.")
    return secret
