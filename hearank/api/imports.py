"""Adding files and frames to the store."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from hearank.api.base import (
    Base,
    File,
    Texts,
    Time,
    as_path,
    as_texts,
    as_time,
    check_range,
    one_of,
)
from hearank.core import EARLIEST, LATEST, InputError
from hearank.domain.evidence import OnConflict
from hearank.domain.evidence.receipt import Receipt
from hearank.domain.placeholders import one_host
from hearank.domain.tiers import Scheduler
from hearank.edits import imports
from hearank.edits.topology_imports import ask_cluster, import_topology
from hearank.settings.imports import apply_mapping
from hearank.sources.frames import TableLike, as_input
from hearank.sources.inputs import name_of
from hearank.sources.tables import DateOrder, TableOptions
from hearank.sources.topology import read_topology
from hearank.store.evidence import undo_import


class Imports(Base):
    def import_hosts(
        self,
        path: TableLike,
        *,
        columns: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        mapping: str | None = None,
        where: Texts = (),
        host_from: str | None = None,
        alias_from: Texts = (),
        source: str | None = None,
        replace: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        """`columns` maps hearank's column names to the file's headings. `mapping` names one in the configuration."""
        options = TableOptions(
            columns or {},
            timezone,
            date_order,
            encoding,
            sheet,
            where=as_texts(where),
            host_from=host_from,
            alias_from=as_texts(alias_from),
        )
        stated = imports.Stated(source=source, replace=replace, on_conflict=on_conflict, dry_run=dry_run)
        options, stated = self._mapped(mapping, options, stated)
        return imports.import_hosts(self._store, self._settings, as_input(path), options, stated)

    def import_failures(
        self,
        path: TableLike,
        *,
        columns: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        covers_from: Time | None = None,
        covers_until: Time | None = None,
        simulated: bool = False,
        mapping: str | None = None,
        where: Texts = (),
        host_from: str | None = None,
        text_from: Texts = (),
        host_pattern: str | None = None,
        source: str | None = None,
        replace: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        """`covers_from` and `covers_until` state the span of which the table holds every failure."""
        options = TableOptions(
            columns or {},
            timezone,
            date_order,
            encoding,
            sheet,
            where=as_texts(where),
            host_from=host_from,
            text_from=as_texts(text_from),
            host_pattern=host_pattern,
        )
        stated = imports.Stated(
            as_time(covers_from),
            as_time(covers_until),
            simulated,
            source=source,
            replace=replace,
            on_conflict=on_conflict,
            dry_run=dry_run,
        )
        options, stated = self._mapped(mapping, options, stated)
        return imports.import_failures(self._store, self._settings, as_input(path), options, stated)

    def import_gpus(
        self,
        path: TableLike,
        *,
        host: str | None = None,
        at: Time | None = None,
        columns: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        mapping: str | None = None,
        where: Texts = (),
        host_from: str | None = None,
        source: str | None = None,
        replace: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        """`host` is for rows that name none, as those of nvidia-smi. `at` is when an undated table was taken."""
        options = TableOptions(
            columns or {}, timezone, date_order, encoding, sheet, where=as_texts(where), host_from=host_from
        )
        stated = imports.Stated(
            only_host=host and one_host(host), source=source, replace=replace, on_conflict=on_conflict, dry_run=dry_run
        )
        options, stated = self._mapped(mapping, options, stated)
        return imports.import_gpus(self._store, self._settings, as_input(path), options, stated, as_time(at))

    def import_jobs(
        self,
        path: TableLike,
        *,
        columns: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        where: Texts = (),
        simulated: bool = False,
        source: str | None = None,
        replace: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        stated = imports.Stated(
            simulated=simulated, source=source, replace=replace, on_conflict=on_conflict, dry_run=dry_run
        )
        options = TableOptions(columns or {}, timezone, date_order, encoding, sheet, as_texts(where))
        return imports.import_jobs(self._store, self._settings, as_input(path), options, stated)

    def import_log(
        self,
        files: File | Iterable[File],
        *,
        host: str | None = None,
        year: int | None = None,
        timezone: str = "UTC",
        date_order: DateOrder | None = None,
        boot_time: Time | None = None,
        unfiltered: bool = False,
        covers_from: Time | None = None,
        covers_until: Time | None = None,
        simulated: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        """Kernel logs, the fabric manager's, or a BMC's events. `host` and `year` are for lines that give none."""
        from hearank.sources.logs import LogOptions

        check_range(EARLIEST.year, LATEST.year - 1, year=year)
        if not (paths := [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))):
            raise InputError("`files=` names no file.")
        options = LogOptions(host and one_host(host), year, timezone, as_time(boot_time), date_order, unfiltered)
        covers = as_time(covers_from), as_time(covers_until)
        stated = imports.Stated(*covers, simulated, on_conflict=on_conflict, dry_run=dry_run)
        return imports.import_logs(self._store, self._settings, paths, options, stated)

    def import_slurm(
        self,
        path: File,
        *,
        timezone: str = "UTC",
        covers_from: Time | None = None,
        covers_until: Time | None = None,
        simulated: bool = False,
        source: str | None = None,
        replace: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        """The times that nodes were down or drained, as `sacctmgr -P show event` prints them."""
        covers = as_time(covers_from), as_time(covers_until)
        stated = imports.Stated(
            *covers, simulated, source=source, replace=replace, on_conflict=on_conflict, dry_run=dry_run
        )
        return imports.import_slurm(self._store, self._settings, Path(path), timezone, stated)

    def import_health(
        self,
        path: TableLike,
        *,
        higher_is: Literal["healthier", "riskier"],
        columns: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        source: str | None = None,
        replace: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        """A site's own score, to compare with the rankers."""
        options = TableOptions(columns or {}, timezone, date_order, encoding, sheet)
        stated = imports.Stated(source=source, replace=replace, on_conflict=on_conflict, dry_run=dry_run)
        is_health = higher_is == "healthier"
        return imports.import_site_scores(self._store, as_input(path), options, stated, higher_is_healthier=is_health)

    def import_undo(self, number: int) -> None:
        """Take back the import whose receipt has this `import_id`."""
        check_range(1, 2**62, number=number)
        undo_import(self._store, number)

    def import_topology(
        self,
        path: File | None = None,
        *,
        scheduler: Scheduler | None = None,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        slurm_conf: File | None = None,
        kubeconfig: File | None = None,
        source: str | None = None,
        replace: bool = False,
        dry_run: bool = False,
    ) -> Receipt:
        """From Slurm's or Kubernetes's own file, or by asking the `scheduler`. `labels` maps levels to nodes' labels.

        A table of racks is one of hosts, with `fleet.topology` set.
        """
        one_of(path=path, scheduler=scheduler)
        settings = self._settings.with_clusters(as_path(slurm_conf), as_path(kubeconfig))
        if scheduler:
            network, origin = ask_cluster(settings, scheduler, name, dict(labels or {})), f"from {scheduler}"
        elif isinstance(path, str | os.PathLike):
            network, origin = read_topology(Path(path), name=name, labels=dict(labels or {})), name_of(Path(path))
        else:
            raise InputError("Give a table of racks to import_hosts, and name its columns in fleet.topology.")
        stated = imports.Stated(source=source, replace=replace, dry_run=dry_run)
        return import_topology(self._store, settings, network, origin, stated)

    def import_trace(self, name: Literal["infinitehbd", "titan"], path: TableLike, *, dry_run: bool = False) -> Receipt:
        return imports.import_trace(self._store, self._settings, as_input(path), name, imports.Stated(dry_run=dry_run))

    def _mapped(self, mapping: str | None, *arguments: Any) -> Sequence[Any]:
        """Dataclasses of arguments, in which a named mapping fills the fields that have their defaults."""
        if mapping is None:
            return arguments
        defaults = {name: value for group in arguments for name, value in vars(type(group)()).items()}
        given = {name: value for group in arguments for name, value in vars(group).items() if value != defaults[name]}
        values = apply_mapping(self._settings.imports, mapping, defaults, given)
        return [type(group)(**{name: values[name] for name in vars(group)}) for group in arguments]
