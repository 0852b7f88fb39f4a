"""Saving a small ranker, which is a dataclass of plain values, as JSON."""

from typing import Self

from pydantic import TypeAdapter

from hearank.rankers.protocol import Files


class StoredAsJson:
    def dump(self) -> Files:
        return {f"{type(self).__name__}.json": TypeAdapter(type(self)).dump_json(self, indent=1)}

    @classmethod
    def load(cls, files: Files) -> Self:
        return TypeAdapter(cls).validate_json(files[f"{cls.__name__}.json"])
