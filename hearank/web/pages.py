"""The report of the list in service, and the API's reference, as pages."""

import hashlib
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from hearank.core import HearankError
from hearank.report.reference import render_reference
from hearank.report.templating import SERVED_POLICY, fill
from hearank.web import gathering
from hearank.web.context import Served, read_in_subprocess, watcher_of
from hearank.web.gate import Caller, gate_of, reader

router = APIRouter(include_in_schema=False)
public = APIRouter(include_in_schema=False)
HEADERS = {
    "Content-Security-Policy": f"{SERVED_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LOOK_AGAIN_SECONDS = 10


@router.get("/")
def report(request: Request, caller: Annotated[Caller, Depends(reader)]) -> Response:
    if (served := Served.to(request)) is None:
        return _waiting(watcher_of(request).problem)
    try:
        page, digest = read_in_subprocess(
            request, gathering.page, served.snapshot.risks, version=served.headers()["ETag"]
        )
    except HearankError as error:
        return _waiting(str(error))
    # One page serves everyone, and each reader's own part is added to it.
    own = fill("account.html", caller=caller, can_act=gate_of(request).has_write_token).encode()
    digest += hashlib.blake2b(own, digest_size=4).hexdigest()
    reply = served.reply(lambda: page.replace(b"<body>", b"<body>" + own, 1), "text/html", digest)
    reply.headers.update(HEADERS)
    return reply


@public.get("/docs")
def reference(request: Request) -> Response:
    return Response(render_reference(request.app.openapi()), headers=HEADERS, media_type="text/html")


def _waiting(problem: str) -> Response:
    headers = HEADERS | {"Refresh": str(_LOOK_AGAIN_SECONDS)}
    return Response(fill("waiting.html", problem=problem), 503 if problem else 200, headers, "text/html")
