"""Looking at a site's servers, trying a configuration on them, and writing it."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from hearank.core import Diagnostic, InputError, Subject, count_of, format_duration, format_time, some_of
from hearank.core.files import write_atomically
from hearank.domain.records import SERVICE_INTERVALS
from hearank.history.loading import load_events
from hearank.history.names.matching import all_aliases, match_names
from hearank.queries.incidents import list_incidents
from hearank.settings import Settings
from hearank.settings.writing import assignment, settings_text
from hearank.sources.loki.survey import find_selector
from hearank.sources.prometheus.checks import RACK
from hearank.sources.prometheus.survey import Listed, Survey, survey_server
from hearank.sources.tables.fleet import read_hosts
from hearank.store import Store, evidence, monitoring
from hearank.store.log_events import read_log_events
from hearank.tasks.ingest import ingest
from hearank.tasks.pulling import Pull

_FLEET = Subject("fleet")
Values = Mapping[str, Mapping[str, Any]]  # settings, by section


@dataclass(frozen=True, eq=False)
class SetUp:
    survey: Survey
    findings: list[Diagnostic]
    previewed_from: datetime
    incidents: pl.DataFrame  # from then on


def set_up(
    given: Values, out: Path, at: datetime, preview: timedelta, hosts: Path | None = None, *, force: bool = False
) -> SetUp:
    """The file is written only once its settings have been tried. The user's store is not touched."""
    _keep_existing(out, force=force)
    inventory = _read_inventory(hosts) if hosts else SERVICE_INTERVALS.to_frame()
    names, aliases = inventory["host"].to_list(), all_aliases({}, inventory)

    def listed(seen: list[str]) -> set[str]:
        return set(match_names(seen, names, aliases))

    survey = survey_server(_settings(given).prometheus, at, listed)
    values = {**given, "prometheus": {**given["prometheus"], **survey.needed}}
    if survey.metadata:
        values["prometheus"] = {**values["prometheus"], "metadata": survey.metadata}
    oldest, newest = survey.held
    start = oldest if newest - oldest <= preview else newest - preview
    if "loki" in given:
        values["loki"] = {**given["loki"], "selector": find_selector(_settings(given).loki, (start, newest))}
    settings = _settings(values)
    findings = [*_described(survey, str(settings.prometheus.url)), *survey.findings]
    with tempfile.TemporaryDirectory() as folder:
        store = Store.open(Path(folder), create=True)
        evidence.add_import(store, "hosts", service_intervals=inventory)
        pulls = ingest(store, settings.with_values(prometheus={"telemetry": False}), start=start, end=newest)
        findings += (one for pull in pulls[1:] for one in _loki(pull))
        seen = monitoring.read_sightings(store)["host"].unique().sort().to_list()
        findings += _strangers(read_log_events(store)["host"].unique().sort().to_list(), [*seen, *names], aliases)
        if hosts:
            findings.append(_joined(seen, listed))
        findings.append(_verdicts(load_events(store, settings)))
        incidents = list_incidents(store, settings).incidents
    _keep_existing(out, force=force)
    write_atomically(out, settings_text(values, {"prometheus": _remarks(survey, values["prometheus"])}))
    return SetUp(survey, findings, start, incidents)


def _keep_existing(out: Path, *, force: bool) -> None:
    if os.path.lexists(out) and not force:
        raise InputError(f"{out} exists, and was left alone. Choose another --out, or replace it with --force.")


def _read_inventory(path: Path) -> pl.DataFrame:
    try:
        return read_hosts(path)
    except InputError as error:
        raise InputError(
            f"{error} A table that needs options is for `hearank import hosts`: leave --hosts out."
        ) from None


def _settings(values: Values) -> Settings:
    """These came as flags, so a mistake names its flag. The value is left out, since it may hold a secret."""
    try:
        # Someone is waiting, so a server that is down is reported at once.
        return Settings.model_validate({name: {**section, "retries": 1} for name, section in values.items()})
    except ValidationError as error:
        problem = error.errors()[0]
    section, *keys = map(str, problem["loc"][:2])
    words = [section] * (section != "prometheus") + [key for key in keys if (section, key) != ("loki", "url")]
    flag = f"--{'-'.join(words).replace('_', '-')}: " if keys else ""
    raise InputError(flag + problem["msg"].removeprefix("Value error, "))


def _described(survey: Survey, url: str) -> Iterator[Diagnostic]:
    oldest, newest = survey.held
    held = f"{format_duration(newest - oldest)} of GPU metrics, from {format_time(oldest)} to {format_time(newest)}"
    source = Subject("source", url)
    yield Diagnostic("retention.ok", "ok", source, f"{url} holds {held}.")
    clusters = ", with their cluster before them" if survey.needed.get("qualify_hosts") else ""
    yield Diagnostic("host-label.ok", "ok", source, f"Hosts are named by `{survey.host_label}`{clusters}.")
    if survey.metadata:
        yield Diagnostic("rack-label.ok", "ok", source, f"Racks are named by `{survey.metadata[RACK]}`.")


def _loki(pull: Pull) -> list[Diagnostic]:
    used = f"{pull.server} answers. Of {count_of(pull.read, 'line')} about hardware, {pull.used:,} can be used."
    return [Diagnostic("log-lines.ok", "ok", Subject("source", pull.server), used), *pull.diagnostics]


def _strangers(logged: list[str], known: list[str], aliases: Mapping[str, str]) -> Iterator[Diagnostic]:
    if logged and not match_names(logged, known, aliases):
        message = f"Loki's errors are of {some_of(logged, 3)}, and no such host has GPU metrics."
        remedy = "If that is a log shipper's name, give the label that names the host with --loki-host-label."
        yield Diagnostic("host-label.strangers", "warning", _FLEET, message, remedy)


def _joined(seen: list[str], listed: Listed) -> Diagnostic:
    if not (unlisted := sorted(set(seen) - listed(seen))):
        return Diagnostic(
            "inventory.ok", "ok", _FLEET, f"The inventory has every host that monitoring sees: {len(seen):,}."
        )
    message = (
        f"The inventory lacks {len(unlisted):,} of the {count_of(len(seen), 'host')} that monitoring sees: "
        f"{some_of(unlisted, 3)}."
    )
    remedy = "If it names them otherwise, import it with --alias-from COLUMN."
    return Diagnostic("inventory.lacks-monitored", "warning", Subject("hosts", *unlisted), message, remedy)


def _verdicts(events: pl.DataFrame) -> Diagnostic:
    kind = pl.when(signal="xid").then(pl.format("Xid {}", "xid")).otherwise("signal")
    kinds = events.group_by("verdict").agg(pl.len(), kind.unique().sort()).sort("verdict")
    said = "; ".join(f"{verdict} {count:,} ({some_of(names, 5)})" for verdict, count, names in kinds.iter_rows())
    return Diagnostic("events.ok", "ok", _FLEET, f"By the policy's verdict: {said}." if said else "There were none.")


def _remarks(survey: Survey, chosen: Mapping[str, Any]) -> list[str]:
    remarks = []
    if "host_label" not in chosen:
        remarks += ["The default finds the label that names the hosts.", assignment("host_label", survey.host_label)]
    return [
        *remarks,
        "Hourly telemetry is most of an ingest's work, and the default ranker does without it.",
        assignment("telemetry", False),
        "",
        f"The server held {format_duration(survey.held[1] - survey.held[0])} when this was written. "
        "The store outlives that only if `hearank ingest` runs hourly.",
    ]
