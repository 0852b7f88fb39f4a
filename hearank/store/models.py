"""Model versions: a folder each. The manifest is written last, so a model exists whole or not at all."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from hearank.core import (
    Diagnostic,
    InputError,
    NotEnoughDataError,
    StoreError,
    Subject,
    did_you_mean,
    format_time,
    write_atomically,
)
from hearank.core.diagnostics import diagnostic_keys, read_diagnostics
from hearank.core.tables import Tabular
from hearank.store.damage import damage_in, read_sound
from hearank.store.directory import Store, UnreadableError, files_in
from hearank.store.journal import read_fact, write_fact
from hearank.store.migrations.models import MODEL_FORMAT, upgrade_files
from hearank.store.migrations.notes import upgrade_notes

MANIFEST = "manifest.json"
_PINNED = "pinned_model"


@dataclass(frozen=True)
class ModelInfo(Tabular):
    ranker: str
    as_of: datetime
    created: datetime
    accepted: bool  # it passed the comparison, so it may be served without a pin
    verdict: str
    data_from: datetime | None  # the first and last as-of times of its training rows
    data_until: datetime | None
    failures: int  # about how many its weights were fitted to
    features: list[str]
    settings: dict[str, Any]
    metrics: dict[str, dict[str, float]]  # on the held-out dates: `model`, `count`, and `current` if it differs
    fleet: dict[str, Any]  # what the fleet looked like, to notice drift by
    diagnostics: tuple[Diagnostic, ...]
    id: str = ""
    files: dict[str, str] = field(default_factory=dict)  # each one's SHA-256
    baselines: dict[str, dict[str, float]] = field(default_factory=dict)  # `metrics` of its other rivals, by ranker
    stands_in_for: str | None = None  # the ranker that was rejected in its favour
    format: int = 1  # of its files

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.diagnostics))

    def document(self) -> dict[str, Any]:
        return asdict(self) | diagnostic_keys(self.diagnostics)


def save_model(store: Store, info: ModelInfo, files: Mapping[str, bytes]) -> ModelInfo:
    """The id follows from the content, so training twice on the same data gives one model."""
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())}
    identity = hashlib.sha256(json.dumps([format_time(info.as_of), info.settings, digests]).encode()).hexdigest()
    info = replace(info, id=f"{info.as_of:%Y%m%d}-{info.ranker}-{identity[:8]}", files=digests, format=MODEL_FORMAT)
    for name, content in files.items():
        write_atomically(_folder(store, info.id) / name, content)
    write_atomically(_folder(store, info.id) / MANIFEST, json.dumps(info.document(), indent=1, default=str))
    return info


def list_models(store: Store, as_of: datetime | None = None) -> list[ModelInfo]:
    """The models trained as of `as_of` or earlier, newest first."""
    known = [info for info in read_sound(_read_manifest, _manifests(store)) if as_of is None or info.as_of <= as_of]
    return sorted(known, key=lambda info: (info.as_of, info.created), reverse=True)


def find_model(store: Store, model_id: str) -> ModelInfo:
    models = {info.id: info for info in list_models(store)}
    if model_id not in models:
        raise InputError(
            f"There is no model '{model_id}'.{did_you_mean(model_id, models)} `hearank models` lists them."
        )
    return models[model_id]


def read_files(store: Store, info: ModelInfo) -> dict[str, bytes]:
    files = {}
    for name, digest in info.files.items():
        path = _folder(store, info.id) / name
        try:
            files[name] = path.read_bytes()
        except OSError as error:
            raise _unusable(path, error) from error
        if hashlib.sha256(files[name]).hexdigest() != digest:
            raise _damaged(path)
    return upgrade_files(files, info.format)


def serving_or_none(store: Store, as_of: datetime | None = None) -> ModelInfo | None:
    """The pinned model, or else the newest accepted one. One that is damaged, or from after `as_of`, is passed over."""
    pinned = pinned_model(store)
    eligible = [info for info in list_models(store, as_of) if info.accepted or info.id == pinned]
    eligible.sort(key=lambda info: info.id != pinned)
    return next((info for info, _ in read_sound(lambda info: (info, read_files(store, info)), eligible)), None)


def serving_model(store: Store, as_of: datetime | None = None) -> ModelInfo:
    if info := serving_or_none(store, as_of):
        return info
    for path in _manifests(store):
        files_in(path.parent)  # which raises if permissions are the cause
    if as_of and list_models(store):
        time = format_time(as_of)
        raise NotEnoughDataError(f"No usable model dates from {time} or earlier. Run `hearank train --as-of {time}`.")
    raise NotEnoughDataError("There is no usable model yet. Run `hearank train`, or `hearank run` to train and rank.")


def diagnostics_on(store: Store, serving: ModelInfo, as_of: datetime) -> Iterator[Diagnostic]:
    """What a list from this model says of it: its own diagnostics, and whether it serves because a newer one lost."""
    yield from serving.diagnostics
    newest = list_models(store, as_of)[0]
    if not (newest.accepted or serving.stands_in_for or serving.id == pinned_model(store)):
        message = f"A newer {newest.ranker} model was rejected, so this one stays."
        yield Diagnostic("model.newer-rejected", "warning", Subject("model"), message, "`hearank models` says why.")


def pinned_model(store: Store) -> str | None:
    model_id: str | None = read_fact(store, _PINNED)
    return model_id


def pin_model(store: Store, model_id: str | None) -> None:
    if model_id is not None:
        read_files(store, find_model(store, model_id))
    write_fact(store, _PINNED, model_id)


def roll_back(store: Store) -> str:
    """Pin the accepted model before the one in service, and give its id."""
    serving, versions = serving_model(store), list_models(store)
    earlier = [info.id for info in versions[versions.index(serving) + 1 :] if info.accepted]
    if not earlier:
        raise NotEnoughDataError(f"No accepted model is older than {serving.id}. `hearank models` lists them.")
    pin_model(store, earlier[0])
    return earlier[0]


def model_statuses(store: Store) -> Iterator[tuple[ModelInfo, str]]:
    """Each model, newest first, with one word for where it stands."""
    serving = serving_or_none(store)
    for info in list_models(store):
        if damage_in(partial(read_files, store), [info]):
            yield info, "damaged"
        elif serving and info.id == serving.id:
            yield info, "pinned" if info.id == pinned_model(store) else "serving"
        else:
            yield info, "accepted" if info.accepted else "rejected"


def damaged_models(store: Store) -> list[str]:
    """A message for each model that cannot be loaded."""
    return damage_in(lambda path: read_files(store, _read_manifest(path)), _manifests(store))


def is_finished(folder: Path) -> bool:
    """One that we may not look into counts, so that it is reported and not taken for a killed task's leavings."""
    try:
        return bool(files_in(folder, MANIFEST))
    except UnreadableError:
        return True


def _folder(store: Store, model_id: str) -> Path:
    return store.path / "models" / model_id


def _manifests(store: Store) -> list[Path]:
    return [folder / MANIFEST for folder in files_in(store.path / "models") if is_finished(folder)]


def _read_manifest(path: Path) -> ModelInfo:
    try:
        manifest = json.loads(path.read_bytes())
        diagnostics = read_diagnostics(upgrade_notes(manifest, Subject("model")))
        return msgspec.convert(manifest | {"diagnostics": diagnostics}, ModelInfo)  # which passes over unknown keys
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise _unusable(path, error) from error


def _unusable(path: Path, error: Exception) -> StoreError:
    return UnreadableError.of(path, error) if isinstance(error, PermissionError) else _damaged(path)


def _damaged(path: Path) -> StoreError:
    return StoreError(
        f"The model file {path} is damaged or missing, so its model is passed over. "
        "Restore it from a backup, or delete its folder and run `hearank train`."
    )
