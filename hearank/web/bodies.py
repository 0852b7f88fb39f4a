"""JSON request bodies, read within a limit, and their place in the OpenAPI schema."""

from typing import Any

import msgspec
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from hearank.core.decoding import Body, decode


async def read_body(request: Request, kind: type[Body], limit_mib: int) -> Body:
    return decode(await read_bytes(request, limit_mib), kind)


async def read_bytes(request: Request, limit_mib: int) -> bytearray:
    limit = limit_mib * 2**20
    too_large = HTTPException(413, f"The body is over this route's limit of {limit_mib} MiB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            if len(content) > limit:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return content


def documented(body: Any, reply: Any = None, example: Any = None) -> dict[str, Any]:
    """OpenAPI's account of a route whose body and reply are msgspec types."""

    def content(kind: Any) -> dict[str, Any]:
        schema = msgspec.json.schema(kind)
        return {"application/json": {"schema": _inlined(schema, schema.pop("$defs", {}))}}

    request: dict[str, Any] = {"requestBody": {"required": True, "content": content(body)}}
    if example:
        request["requestBody"]["content"]["application/json"]["schema"]["examples"] = [example]
    return request | ({"responses": {"200": {"content": content(reply)}}} if reply else {})


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(schema, list):
        return [_inlined(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {key: _inlined(value, definitions) for key, value in schema.items()}
