"""The report of the list in service, and the API's reference, as pages."""

from fastapi import APIRouter, Request, Response

from hearank.core import HearankError
from hearank.report.reference import render_reference
from hearank.report.templating import SERVED_POLICY, fill
from hearank.web import gathering
from hearank.web.context import Served, read_in_subprocess, watcher_of

router = APIRouter(include_in_schema=False)
public = APIRouter(include_in_schema=False)
_HEADERS = {
    "Content-Security-Policy": f"{SERVED_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_LOOK_AGAIN_SECONDS = 10


@router.get("/")
def report(request: Request) -> Response:
    if (served := Served.to(request)) is None:
        return _waiting(watcher_of(request).problem)
    try:
        page, digest = read_in_subprocess(
            request, gathering.page, served.snapshot.risks, version=served.headers()["ETag"]
        )
    except HearankError as error:
        return _waiting(str(error))
    reply = served.reply(lambda: page, "text/html", digest)
    reply.headers.update(_HEADERS)
    return reply


@public.get("/docs")
def reference(request: Request) -> Response:
    return Response(render_reference(request.app.openapi()), headers=_HEADERS, media_type="text/html")


def _waiting(problem: str) -> Response:
    headers = _HEADERS | {"Refresh": str(_LOOK_AGAIN_SECONDS)}
    return Response(fill("waiting.html", problem=problem), 503 if problem else 200, headers, "text/html")
