"""What routes need from the server: the list in service, and replies that say which list that is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from pydantic import BaseModel

from hearank.core import format_time, now
from hearank.web.watcher import Snapshot, Watcher


class Problem(BaseModel):
    detail: str


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """OpenAPI's entries for the errors that a route can give."""
    return {status: {"model": Problem} for status in statuses}


def watcher_of(request: Request) -> Watcher:
    watcher: Watcher = request.app.state.watcher
    return watcher


@dataclass(frozen=True)
class Served:
    """The snapshot that answers one request, judged stale or fresh once."""

    request: Request
    snapshot: Snapshot
    stale: bool

    @classmethod
    def to(cls, request: Request) -> "Served | None":
        snapshot = watcher_of(request).snapshot
        return cls(request, snapshot, snapshot.risks.is_stale(now())) if snapshot else None

    def headers(self) -> dict[str, str]:
        return {
            "ETag": f'"{self.snapshot.digest}{"-stale" if self.stale else ""}"',
            "Cache-Control": "no-cache",
            "X-Hearank-As-Of": format_time(self.snapshot.risks.as_of),
            "X-Hearank-Stale": str(self.stale).lower(),
        }

    def reply(self, render: Callable[[], bytes], media_type: str = "application/json") -> Response:
        """A reply that depends on nothing but the list. It is not rendered for a caller who has it already."""
        headers = self.headers()
        held = {tag.strip().removeprefix("W/") for tag in self.request.headers.get("if-none-match", "").split(",")}
        if self.request.method == "GET" and held & {headers["ETag"], "*"}:
            return Response(status_code=304, headers=headers)
        return Response(render(), media_type=media_type, headers=headers)


async def _require_list(request: Request) -> Served:
    if served := Served.to(request):
        return served
    problem = watcher_of(request).problem or "There is no list yet. Make one with `hearank run`."
    raise HTTPException(503, problem, {"Retry-After": "60"})


ServedList = Annotated[Served, Depends(_require_list)]
