"""What each reply holds, for `/openapi.json` and `/docs`. The routes do their own encoding, which is faster."""

from typing import Any

from pydantic import BaseModel, Field


def about(description: str, *, optional: bool = False) -> Any:
    return Field(None if optional else ..., description=description)


class Problem(BaseModel):
    detail: str = about("What is wrong, and the remedy.")


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """OpenAPI's entries for the errors that a route can give."""
    return {status: {"model": Problem} for status in statuses}


UNCHANGED: dict[int | str, dict[str, Any]] = {304: {"description": "The caller's ETag is still current."}}
