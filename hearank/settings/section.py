"""What all sections of the configuration share."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from hearank.core import InputError, SettingsError, parse_duration


class Section(BaseModel):
    # Built on first use, which keeps the start of quick commands quick.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def with_values(self, **values: Any) -> Self:
        """A copy with other values, unchecked. A dict changes part of an inner section: `serve={"port": 80}`."""
        for name, value in values.items():
            if isinstance(inner := getattr(self, name), Section) and isinstance(value, dict):
                values[name] = inner.with_values(**value)
        return self.model_copy(update=values)


def _read_duration(value: object) -> timedelta:
    try:
        return value if isinstance(value, timedelta) else parse_duration(str(value))
    except InputError as error:
        raise ValueError(str(error)) from None


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def check_pattern(pattern: str) -> str:
    """Polars runs users' regular expressions, and in linear time."""
    import polars as pl

    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.ComputeError:
        raise ValueError(f"{pattern!r} is not a regular expression, or looks around or back.") from None
    return pattern


Pattern = Annotated[str, AfterValidator(check_pattern)]
Duration = Annotated[timedelta, BeforeValidator(_read_duration)]
# Relative to the configuration file, since cron's working directory is anyone's guess.
ConfigPath = Annotated[Path, AfterValidator(_beside_the_file)]


def read_named_file(setting: str, path: Path, max_bytes: int) -> bytes:
    """The content of a file that a setting names."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check {setting}.") from error
    if len(content) > max_bytes:
        raise SettingsError(f"{path} is over the limit of {max_bytes:,} bytes. Check {setting}.")
    return content
