"""The sections of the configuration file."""

from pydantic import Field

from hearank.settings.history import FleetSettings, IncidentSettings
from hearank.settings.impact import ImpactSettings
from hearank.settings.imports import ImportMapping
from hearank.settings.operations import RetentionSettings, ScheduleSettings
from hearank.settings.prometheus import PrometheusSettings
from hearank.settings.ranking import ListSettings, TrainingSettings
from hearank.settings.report import ReportSettings
from hearank.settings.schedulers import ServeSettings, SyncSettings
from hearank.settings.section import Section


class Settings(Section):
    fleet: FleetSettings = Field(default_factory=FleetSettings)
    incidents: IncidentSettings = Field(default_factory=IncidentSettings)
    imports: dict[str, ImportMapping] = Field({}, description="Named ways to read an export, for `--mapping`.")
    prometheus: PrometheusSettings = Field(default_factory=PrometheusSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    lists: ListSettings = Field(default_factory=ListSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
    impact: ImpactSettings = Field(default_factory=ImpactSettings)
    serve: ServeSettings = Field(default_factory=ServeSettings)
    sync: SyncSettings = Field(default_factory=SyncSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
