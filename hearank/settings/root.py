"""The sections of the configuration file."""

from pathlib import Path
from typing import Self

from pydantic import Field

from hearank.settings.actions import ActionSettings
from hearank.settings.control import ControlSettings
from hearank.settings.history import FleetSettings, IncidentSettings
from hearank.settings.impact import ImpactSettings
from hearank.settings.imports import ImportMapping
from hearank.settings.logs import LogSourceSettings, LokiSettings, SacctmgrSettings, SacctSettings, SyslogSettings
from hearank.settings.operations import RefreshSettings, RetentionSettings, ScheduleSettings
from hearank.settings.prometheus import PrometheusSettings, ServerSettings
from hearank.settings.ranking import ListSettings, ProbationSettings, TrainingSettings
from hearank.settings.report import ReportSettings
from hearank.settings.schedulers import ServeSettings, SyncSettings
from hearank.settings.section import Section


class Settings(Section):
    fleet: FleetSettings = Field(default_factory=FleetSettings)
    incidents: IncidentSettings = Field(default_factory=IncidentSettings)
    imports: dict[str, ImportMapping] = Field({}, description="Named ways to read an export, for `--mapping`.")
    prometheus: PrometheusSettings = Field(default_factory=PrometheusSettings)
    loki: LokiSettings = Field(default_factory=LokiSettings)
    syslog: SyslogSettings = Field(default_factory=SyslogSettings)
    sacctmgr: SacctmgrSettings = Field(default_factory=SacctmgrSettings)
    sacct: SacctSettings = Field(default_factory=SacctSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    lists: ListSettings = Field(default_factory=ListSettings)
    probation: ProbationSettings = Field(default_factory=ProbationSettings)
    actions: ActionSettings = Field(default_factory=ActionSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
    impact: ImpactSettings = Field(default_factory=ImpactSettings)
    serve: ServeSettings = Field(default_factory=ServeSettings)
    sync: SyncSettings = Field(default_factory=SyncSettings)
    control: ControlSettings = Field(default_factory=ControlSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    refresh: RefreshSettings = Field(default_factory=RefreshSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)

    @property
    def log_sources(self) -> dict[str, LogSourceSettings]:
        """Those that are configured, by name."""
        return {
            **({self.loki.key: self.loki} if self.loki.url else {}),
            **({self.syslog.key: self.syslog} if self.syslog.folder else {}),
            **{own.key_of(cluster): own for own in (self.sacctmgr, self.sacct) for cluster in own.clusters},
        }

    @property
    def source_names(self) -> set[str]:
        """Of all that are configured."""
        servers = self.prometheus.resolve() if self.prometheus.configured else []
        return {*(server.key for server in servers), *self.log_sources}

    @property
    def has_sources(self) -> bool:
        """Whether there is anything to pull."""
        return self.prometheus.configured or bool(self.log_sources)

    def servers(self, url: str | None = None) -> list[ServerSettings]:
        """The Prometheus servers to pull. Having none is an error, unless there is a log source."""
        logs_alone = url is None and self.log_sources and not self.prometheus.configured
        return [] if logs_alone else self.prometheus.resolve(url)

    def with_clusters(self, slurm_conf: Path | None, kubeconfig: Path | None) -> Self:
        """With the files that a command line names, if it does, in place of those under [sync]."""
        slurm, kubernetes = slurm_conf or self.sync.slurm.conf, kubeconfig or self.sync.kubernetes.kubeconfig
        return self.with_values(sync={"slurm": {"conf": slurm}, "kubernetes": {"kubeconfig": kubernetes}})
