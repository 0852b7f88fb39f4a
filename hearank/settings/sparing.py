"""The file that `impact sparing` reads. It describes one cluster, so only what may be absent has a default."""

from datetime import timedelta

from pydantic import Field

from hearank.settings.section import Duration, Section


class ClusterSection(Section):
    zones: int = Field(ge=1, description="A spare block can stand in only within its zone.")
    racks_per_zone: int = Field(ge=1, description="Racks in a zone.")
    gpus_per_rack: int = Field(ge=1, description="GPUs in a rack.")
    gpus_per_tray: int = Field(ge=1, description="GPUs that fail and are replaced together.")
    tray_mtbf: Duration = Field(description="The mean time between failures of one tray.")
    rack_mtbf: Duration = Field(description="The mean time between failures that take a whole block down.")
    mttr: Duration = Field(description="The mean time to repair a block.")


class JobSection(Section):
    group_gpus: int = Field(ge=1, description="The job grows by placement groups of this many GPUs.")
    interval: Duration = Field(description="Work between checkpoints.")
    save: Duration = Field(description="How long a checkpoint blocks training.")
    detection: Duration = Field(timedelta(0), description="From a fault until it is noticed.")
    restart: Duration = Field(description="From noticing a fault until training resumes.")


class StrategySection(Section):
    name: str | None = Field(None, description="A label. By default, the two sizes.")
    block_gpus: int = Field(ge=1, description="GPUs in a block, spares included.")
    spare_gpus: int = Field(0, ge=0, description="GPUs in a block's spare trays.")
    hardware_speed: float = Field(1, gt=0, description="The throughput factor from the power that idle trays leave.")
    model_speed: float = Field(1, gt=0, description="The model's throughput factor on blocks of this size.")


class SparingFile(Section):
    cluster: ClusterSection
    job: JobSection
    strategies: list[StrategySection] = Field(min_length=1, max_length=100)
