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
    fleet: FleetSettings = Field(
        default_factory=FleetSettings, description="The hosts: their names, size, network and pools."
    )
    incidents: IncidentSettings = Field(
        default_factory=IncidentSettings,
        description="What counts as a failure, and how failures are joined into incidents and outages.",
    )
    imports: dict[str, ImportMapping] = Field({}, description="Named ways to read an export, for `--mapping`.")
    prometheus: PrometheusSettings = Field(
        default_factory=PrometheusSettings,
        description="The Prometheus servers from which GPU metrics, liveness and Kubernetes jobs are read.",
    )
    loki: LokiSettings = Field(default_factory=LokiSettings, description="Kernel logs, pulled from Loki.")
    syslog: SyslogSettings = Field(
        default_factory=SyslogSettings, description="Kernel logs, read from a syslog server's folder."
    )
    sacctmgr: SacctmgrSettings = Field(
        default_factory=SacctmgrSettings, description="Slurm's record of down and drained nodes."
    )
    sacct: SacctSettings = Field(default_factory=SacctSettings, description="Slurm's record of jobs.")
    training: TrainingSettings = Field(
        default_factory=TrainingSettings, description="How the model is trained, and how often."
    )
    lists: ListSettings = Field(
        default_factory=ListSettings, description="How long a list is good for, and where it is published."
    )
    probation: ProbationSettings = Field(
        default_factory=ProbationSettings, description="How long a host is kept out of the safe tier after a failure."
    )
    actions: ActionSettings = Field(default_factory=ActionSettings, description="The work list.")
    report: ReportSettings = Field(
        default_factory=ReportSettings, description="The page, and what is published with it."
    )
    impact: ImpactSettings = Field(default_factory=ImpactSettings, description="What failures are taken to cost.")
    serve: ServeSettings = Field(
        default_factory=ServeSettings, description="Where `hearank serve` listens, and who may use it."
    )
    sync: SyncSettings = Field(
        default_factory=SyncSettings, description="How hosts are put in tiers, and how far a sync may change a cluster."
    )
    control: ControlSettings = Field(
        default_factory=ControlSettings,
        description="A share of the fleet that is left unsteered, to test whether steering helps.",
    )
    schedule: ScheduleSettings = Field(
        default_factory=ScheduleSettings, description="When `hearank schedule` runs each task."
    )
    refresh: RefreshSettings = Field(default_factory=RefreshSettings, description="How a refresh polls the sources.")
    retention: RetentionSettings = Field(
        default_factory=RetentionSettings, description="How long the store keeps what it has made."
    )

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
