"""The routes that change something. Each needs the token for writing."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Depends, Header, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta, Struct, field

from hearank.core import InputError, parse_duration, parse_time
from hearank.core.characters import printable
from hearank.domain.tiers import Tier
from hearank.edits.requests import Answer, Change, Dismiss, Pin, Undo, Unpin, Wish, make_change
from hearank.edits.signing import MAX_TEXT, one_line
from hearank.store import Store
from hearank.web.bodies import documented, read_body
from hearank.web.context import answer, watcher_of
from hearank.web.gate import Caller, writer
from hearank.web.schema import gives

router = APIRouter(prefix="/v1", tags=["acting"], responses=gives(Change, 401, 403, 404, 409, 413, 415, 422, 429, 503))
_Text = Annotated[str, Meta(max_length=MAX_TEXT)]
_Host = Annotated[str, Meta(max_length=255, description="Its name or an alias.", examples=["gpu-07"])]
_ActionId = Annotated[
    str, Path(alias="id", description="As the work list and its alert give it.", max_length=255, examples=["3f9c21aa"])
]


class Signed(Struct, kw_only=True, forbid_unknown_fields=True):
    reason: Annotated[_Text, Meta(description="Why, for the record.", examples=["Ticket 4211"])]
    author: Annotated[
        _Text | None,
        Meta(
            description="Who decided. Required, unless a session or a sign-on proxy names the caller.", examples=["ana"]
        ),
    ] = None


class OfHost(Signed, kw_only=True):
    host: _Host


class Pinning(OfHost, kw_only=True):
    tier: Annotated[Literal["risky", "normal", "safe"], Meta(description="The tier to hold it in.")] = "risky"
    length: Annotated[_Text | None, Meta(description="How long the pin lasts.", examples=["14d"])] = field(
        default=None, name="for"
    )
    until: Annotated[_Text | None, Meta(description="Or else when it expires, in UTC.")] = None


class Dismissal(OfHost, kw_only=True):
    at: Annotated[_Text, Meta(description="The incident's start, or a time in it.", examples=["2025-03-04T04:02Z"])]


_Body = TypeVar("_Body", bound=Signed)


@dataclass
class Asking:
    """A request that may write."""

    request: Request
    caller: Annotated[Caller, Depends(writer)]
    key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            max_length=255,
            description="Your own name for this change. A retry with it, however late, gets the first reply.",
        ),
    ] = None

    async def body(self, kind: type[_Body]) -> _Body:
        return await read_body(self.request, kind, 1)

    async def change(self, wish: Wish, body: Signed) -> Response:
        if not (author := self.caller.name or body.author):
            raise InputError("Give `author`: each change is kept with the name of whoever decided it.")
        # A ticket's comment comes with its line breaks, and whatever its editor hid in it.
        words = one_line("author", author.strip()), one_line("reason", " ".join(printable(body.reason).split()))
        return answer(await run_in_threadpool(self._make, wish, *words))

    def _make(self, wish: Wish, author: str, reason: str) -> Change:
        state, watcher = self.request.app.state, watcher_of(self.request)
        change: Change = state.subprocesses.once(
            make_change, Store.open(watcher.store.path), watcher.settings, wish, author, reason, self.key
        )
        # So that whatever the caller asks next has it.
        watcher.refresh()
        if not isinstance(wish, Pin | Unpin):
            state.actions.refresh()
        return change


_Asking = Annotated[Asking, Depends()]


@router.post("/actions/{id}/done", openapi_extra=documented(Signed))
async def done(asking: _Asking, action_id: _ActionId) -> Response:
    """Say that an action was carried out. It stays away until there is new evidence."""
    return await asking.change(Answer(action_id, done=True), await asking.body(Signed))


@router.post("/actions/{id}/decline", openapi_extra=documented(Signed))
async def decline(asking: _Asking, action_id: _ActionId) -> Response:
    """Say that an action will not be carried out. It stays away until there is new evidence."""
    return await asking.change(Answer(action_id, done=False), await asking.body(Signed))


@router.post("/pin", openapi_extra=documented(Pinning))
async def pin(asking: _Asking) -> Response:
    """Hold a host in a tier, whatever the list says. The extenders follow at once, and marks at the next sync."""
    body = await asking.body(Pinning)
    length, until = parse_duration(body.length) if body.length else None, parse_time(body.until) if body.until else None
    return await asking.change(Pin(body.host, Tier(body.tier), length, until), body)


@router.post("/unpin", openapi_extra=documented(OfHost))
async def unpin(asking: _Asking) -> Response:
    """End a host's pin or exemption early."""
    body = await asking.body(OfHost)
    return await asking.change(Unpin(body.host), body)


@router.post("/incidents/dismiss", openapi_extra=documented(Dismissal))
async def dismiss(asking: _Asking) -> Response:
    """Stop counting an incident. The list in service is made again without it."""
    body = await asking.body(Dismissal)
    return await asking.change(Dismiss(body.host, parse_time(body.at)), body)


@router.post("/corrections/{number}/undo", openapi_extra=documented(Signed))
async def undo(
    asking: _Asking,
    number: Annotated[int, Path(ge=1, le=2**62, description="The `correction` of the change's reply.", examples=[12])],
) -> Response:
    """Take back an answer, a dismissal or any other correction."""
    return await asking.change(Undo(number), await asking.body(Signed))
