"""Signing in and out. The form stands in for the page that was asked for, so the address keeps its #fragment."""

import re
from typing import cast
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from hearank.core.characters import printable
from hearank.report.templating import SERVED_POLICY, fill
from hearank.web.bodies import read_bytes
from hearank.web.forwarding import is_encrypted, sender_of
from hearank.web.gate import NO_TOKEN, Refusal, Right, gate_of, refuse_other_sites
from hearank.web.pages import HEADERS
from hearank.web.sessions import COOKIE

router = APIRouter(include_in_schema=False)
MAX_NAME = 100
_POLICY = SERVED_POLICY.replace("form-action 'none'", "form-action 'self'")
# Every address here is relative, since a proxy may serve hearank under a path that it is never told.
_OWN_ADDRESS = re.compile(r"(?!.*(\.|%2e){2})(metrics|v1/[^?]*)?(\?.*)?", re.IGNORECASE)


async def refusal_reply(request: Request, error: Exception) -> Response:
    refusal = cast(Refusal, error)
    if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
        return _as_json(refusal)
    path, query = request.scope["raw_path"].decode("latin-1")[1:], request.scope["query_string"].decode("latin-1")
    return _form(request, refusal, path + (query and f"?{query}"), up="../" * path.count("/") or (path and "./"))


@router.post("/")
async def sign_in(request: Request) -> Response:
    """A page that is open already sends the same fields by script, and gets no page back."""
    refuse_other_sites(request)
    gate, fields = gate_of(request), dict(parse_qsl((await read_bytes(request, 1)).decode(errors="replace")))
    then, by_form = fields.get("then", ""), "text/html" in request.headers.get("accept", "")
    name = sender_of(request, gate.settings.proxy).name or " ".join(fields.get("name", "").split())
    try:
        right = await gate.right_of(request, fields.get("token", "").strip())
        if len(name) > MAX_NAME or printable(name) != name or (right is Right.WRITE and not name):
            raise Refusal(422, f"Give your name, in up to {MAX_NAME} characters. It is kept with each change.")
    except Refusal as refusal:
        return _form(request, refusal, then, name=name[:MAX_NAME]) if by_form else _as_json(refusal)
    target = "./" + (quote(then, safe="/?&=%+,:;@") if _OWN_ADDRESS.fullmatch(then) else "")
    reply = RedirectResponse(target, 303) if by_form else Response(status_code=204)
    _set_cookie(reply, request, gate.sessions[right].begin(name), int(gate.settings.session_lasts.total_seconds()))
    return reply


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    refuse_other_sites(request)
    for sessions in gate_of(request).sessions.values():
        sessions.end(request.cookies.get(COOKIE, ""))
    _set_cookie(reply := Response(status_code=204), request, "", 0)
    return reply


def _set_cookie(reply: Response, request: Request, value: str, seconds: int) -> None:
    # With no path, it holds for the folder that set it. Lax, so that a link in an alert opens signed in.
    reply.set_cookie(COOKIE, value, seconds, path=None, secure=is_encrypted(request), httponly=True, samesite="lax")


def _as_json(refusal: HTTPException) -> Response:
    return JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)


def _form(request: Request, refusal: Refusal, then: str, up: str = "", name: str = "") -> Response:
    problem, can_act = "" if refusal.detail == NO_TOKEN else refusal.detail, gate_of(request).has_write_token
    page = fill("sign-in.html", _POLICY, problem=problem, then=then, up=up, name=name, can_act=can_act)
    policy = {"Content-Security-Policy": f"{_POLICY}; frame-ancestors 'none'"}
    return HTMLResponse(page, refusal.status_code, {**HEADERS, **policy, **(refusal.headers or {})})
