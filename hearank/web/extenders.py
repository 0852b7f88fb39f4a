"""The routes that schedulers call."""

from collections.abc import Callable
from typing import Any, get_type_hints

import msgspec
from fastapi import APIRouter, Request, Response

from hearank.core import now
from hearank.schedulers.kubernetes import extender as kubernetes
from hearank.schedulers.pods import Adviser
from hearank.schedulers.volcano import extender as volcano
from hearank.web.bodies import documented, read_body
from hearank.web.context import Served, watcher_of
from hearank.web.schema import problems

router = APIRouter(tags=["extender"], responses=problems(413, 422))


def _add_route(path: str, answer: Callable[[Any, Adviser], Any], example: dict[str, Any]) -> None:
    """The types of the body and the reply, and the route's name and description, are those of `answer`."""
    body, _, reply = get_type_hints(answer).values()

    @router.post(path, name=answer.__name__, description=answer.__doc__, openapi_extra=documented(body, reply, example))
    async def route(request: Request) -> Response:
        settings = watcher_of(request).settings.serve
        args, served = await read_body(request, body, settings.max_body_mib), Served.to(request)
        scorer = served.snapshot.scorer_at(now()) if served else None
        content = msgspec.json.encode(answer(args, Adviser(scorer, settings.extender, now())))
        return Response(content, media_type="application/json", headers=served.headers() if served else None)


_POD = {"Pod": {"spec": {"priority": 1000}}, "NodeNames": ["gpu-07", "gpu-08"]}
_add_route("/kubernetes/prioritize", kubernetes.prioritize, _POD)
_add_route("/kubernetes/filter", kubernetes.filter_nodes, _POD)
_add_route("/volcano/prioritize", volcano.prioritize_for_volcano, {"task": {}, "nodes": [{"Name": "gpu-07"}]})
_add_route("/volcano/predicate", volcano.predicate, {"task": {}, "node": {"Name": "gpu-07"}})
