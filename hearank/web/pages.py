"""The report of the list in service, as a page."""

from threading import Lock

from fastapi import APIRouter, Response

from hearank.report import CONTENT_SECURITY_POLICY
from hearank.web.context import Served, ServedList, watcher_of

router = APIRouter(include_in_schema=False)
_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_building = Lock()


@router.get("/")
@router.get("/report")
def report(served: ServedList) -> Response:
    reply = served.reply(lambda: _page(served), "text/html")
    reply.headers.update(_HEADERS)
    return reply


def _page(served: Served) -> bytes:
    """Built once for each list, when first asked for, however many ask."""
    from hearank.jobs.report import report_page

    state, watcher, tag = served.request.app.state, watcher_of(served.request), served.headers()["ETag"]
    with _building:
        if getattr(state, "page_tag", None) != tag:
            state.page = report_page(watcher.store, watcher.settings, served.snapshot.risks).encode()
            state.page_tag = tag
        page: bytes = state.page
    return page
