"""Who is calling, and whether they may read or act."""

import hmac
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from hearank.core import SettingsError
from hearank.settings.schedulers import ServeSettings
from hearank.web.access import WRITE_TOKEN_VARIABLE
from hearank.web.forwarding import is_from_another_site, sender_of
from hearank.web.guessing import UNGUESSABLE, Guesses
from hearank.web.sessions import COOKIE, Sessions

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
NO_TOKEN = "Send the token as `Authorization: Bearer TOKEN`."
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class Right(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Caller:
    right: Right
    name: str  # empty for a program
    has_session: bool

    @property
    def may_act(self) -> bool:
        return self.right is Right.WRITE


class Refusal(HTTPException):
    """One that signing in can overcome, so a browser gets the form."""


class Gate:
    def __init__(self, settings: ServeSettings, token: str | None, write_token: str | None) -> None:
        if token and token == write_token:
            raise SettingsError(
                "The tokens for reading and for writing are the same, so every reader could make changes. "
                f"Give serve.write_token_file or {WRITE_TOKEN_VARIABLE} another, as `openssl rand -hex 32` makes."
            )
        self.settings, self.has_token, self.has_write_token = settings, bool(token), bool(write_token)
        self._tokens = {right: one for right, one in ((Right.READ, token), (Right.WRITE, write_token)) if one}
        # A reader's cookie must say nothing of the other token. A writer's ends with either.
        secrets = {Right.WRITE: f"{token}\n{write_token}", Right.READ: f"{token}"}
        self.sessions = {right: Sessions(secrets[right], settings.session_lasts) for right in self._tokens}
        self._guesses = Guesses()

    async def admit(self, request: Request, token: str | None, needed: Right) -> Caller:
        """The caller has the best of what their cookie, their proxy and their token give them."""
        name, cookie = sender_of(request, self.settings.proxy).name, request.cookies.get(COOKIE)
        right, session = Right.READ if name or not self.has_token else Right.NONE, None
        for given, sessions in self.sessions.items():
            if cookie and (found := sessions.find(cookie)):
                right, session = given, found
        if token and right < max(self._tokens, default=Right.NONE):
            try:
                right = max(right, await self.right_of(request, token))
            except Refusal:
                if right < needed:
                    raise
        if right < needed:
            raise self._refusal(right, cookie, session is not None)
        if request.method != "GET":
            refuse_other_sites(request)
        return Caller(right, name or (session.name if session else ""), session is not None)

    async def right_of(self, request: Request, token: str) -> Right:
        """Raises a `Refusal` for a wrong token."""
        matches = [right for right, own in self._tokens.items() if hmac.compare_digest(token.encode(), own.encode())]
        if matches and len(token) >= UNGUESSABLE:
            return matches[0]
        address = sender_of(request, self.settings.proxy).address
        wrong = Refusal(401, "That token is wrong. It may have been replaced.", _CHALLENGE)
        if self._guesses.is_repeated(address, token):
            raise wrong
        spent = self._guesses.are_spent(address)
        has_turn = not spent or (len(token) < UNGUESSABLE and await self._guesses.take_turn(address))
        if matches and has_turn:
            return matches[0]
        if spent:
            message = "Too many wrong tokens have come from your address. Check yours, and try again."
            raise Refusal(429, message, {"Retry-After": "60"})
        self._guesses.count(address, token)
        raise wrong

    def _refusal(self, right: Right, cookie: str | None, has_session: bool) -> HTTPException:
        if right and not (cookie and not has_session):
            return HTTPException(403, "Changes need the token for writing. The one for reading never makes any.")
        message = "Your session has ended. Sign in again." if cookie else NO_TOKEN
        return Refusal(401, message, _CHALLENGE | {"X-Hearank-Sign-In": "form"})


def gate_of(request: Request) -> Gate:
    gate: Gate = request.app.state.gate
    return gate


def refuse_other_sites(request: Request) -> None:
    if is_from_another_site(request):
        raise HTTPException(
            403,
            "This came from another site's page, so nothing was done. If it came from hearank's own, "
            "have the proxy pass on the browser's Host header.",
        )


async def reader(request: Request, sent: _Bearer) -> Caller:
    return await gate_of(request).admit(request, sent.credentials if sent else None, Right.READ)


async def writer(request: Request, sent: _Bearer) -> Caller:
    if not gate_of(request).has_write_token:
        await reader(request, sent)
        raise HTTPException(403, f"Acting is off. To allow it, set serve.write_token_file or {WRITE_TOKEN_VARIABLE}.")
    caller = await gate_of(request).admit(request, sent.credentials if sent else None, Right.WRITE)
    # No form can send this type, and another site's script must first ask, which is never granted.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with `Content-Type: application/json`.")
    return caller
