"""Saving a small ranker, which is a dataclass of plain values, as JSON."""

from collections.abc import Mapping
from typing import ClassVar, Self

from pydantic import TypeAdapter

Files = Mapping[str, bytes]  # a model's, by name


class StoredAsJson:
    """Stored models hold the file's name and the dataclass's field names, so neither may change once released."""

    file_name: ClassVar[str]

    def dump(self) -> Files:
        return {self.file_name: TypeAdapter(type(self)).dump_json(self, indent=1)}

    @classmethod
    def load(cls, files: Files) -> Self:
        return TypeAdapter(cls).validate_json(files[cls.file_name])
