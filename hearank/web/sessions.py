"""A browser's session, as a signed cookie. No server keeps it, so it outlives a restart and holds on every replica."""

import hashlib
import secrets
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from itsdangerous import BadData, URLSafeSerializer
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hearank.core import now

COOKIE = "hearank"


class Session(NamedTuple):
    id: str
    name: str
    began: float


class Sessions:
    """Those of one secret, with which they end."""

    def __init__(self, secret: str, lasts: timedelta) -> None:
        self._secret, self._seconds = secret, lasts.total_seconds()
        self._ended: set[Session] = set()

    @cached_property
    def _signer(self) -> URLSafeSerializer:
        # Slow to derive, since whoever finds a cookie can try tokens against it at home.
        key = hashlib.scrypt(self._secret.encode(), salt=b"hearank session", n=2**14, r=8, p=1)
        return URLSafeSerializer(key, signer_kwargs={"digest_method": hashlib.sha256})

    def begin(self, name: str) -> str:
        return self._signer.dumps(Session(secrets.token_hex(8), name, now().timestamp()))

    def find(self, cookie: str) -> Session | None:
        try:
            session = Session(*self._signer.loads(cookie))
        except BadData:
            return None
        return session if self._lasts(session) and session not in self._ended else None

    def end(self, cookie: str) -> None:
        """The browser forgets its cookie. This refuses a copy too, though only in this process."""
        if session := self.find(cookie):
            self._ended = {*filter(self._lasts, self._ended), session}

    def _lasts(self, session: Session) -> bool:
        return now().timestamp() < session.began + self._seconds


def uncached(app: ASGIApp) -> ASGIApp:
    """Have browsers keep no reply to a session, or Back would show it after signing out."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_uncached(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Cache-Control"] = "no-store"
            await send(message)

        has_session = scope["type"] == "http" and COOKIE in HTTPConnection(scope).cookies
        await app(scope, receive, send_uncached if has_session else send)

    return serve
