"""Settings for the log sources, which are pulled for their events: Loki, syslog files, sacctmgr and sacct."""

from datetime import timedelta
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field, StringConstraints

from hearank.settings.connection import ConnectionSettings, LabelName, Url
from hearank.settings.section import ConfigPath, Duration, Section


def _check_selector(selector: str) -> str:
    if not selector.strip().startswith("{") or "}" not in selector:
        raise ValueError("""give a stream selector of LogQL, with its braces, such as '{job="syslog"}'.""")
    return selector.strip()


class LogSourceSettings(Section):
    observes: bool = Field(
        True, description="The time that was read counts as observed for every host. Unset it if only some send here."
    )
    silent_after: Duration = Field(
        timedelta(days=1),
        ge=timedelta(hours=1),
        le=timedelta(days=365),
        description="With no line of any kind from any host for this long, the time that follows is unobserved.",
    )


class LokiSettings(LogSourceSettings, ConnectionSettings):
    product: ClassVar[str] = "Loki"

    url: Annotated[Url, AfterValidator(lambda url: url.removesuffix("/loki"))] | None = Field(
        None, description="Loki's base address, such as http://loki:3100."
    )
    selector: Annotated[str, AfterValidator(_check_selector)] = Field(
        '{job=~".*(journal|syslog|kern|dmesg|varlogs).*"}', description="LogQL for the streams with the kernel's lines."
    )
    host_label: LabelName | None = Field(
        None,
        description="The label that names the host, for lines that do not. By default, the first that is set of "
        "host, hostname, host_name, nodename, node_name, node, k8s_node_name and instance.",
    )
    first_pull: Duration = Field(timedelta(days=365), description="The most that the first ingest of Loki goes back.")
    overlap: Duration = Field(
        timedelta(hours=3), le=timedelta(days=31), description="Each ingest reads this much again, for late lines."
    )
    sweep: Duration = Field(
        timedelta(days=7), le=timedelta(days=365), description="The first ingest of each UTC day reads this much again."
    )
    window: Duration = Field(
        timedelta(days=1), ge=timedelta(hours=1), le=timedelta(days=30), description="The most time in one query."
    )
    page_size: int = Field(
        5000, ge=2, le=50_000, description="Lines in one answer. It is lowered if the server allows fewer."
    )

    @property
    def key(self) -> str:
        return f"loki {self.key_with({'selector': self.selector})}"


class SyslogSettings(LogSourceSettings):
    folder: ConfigPath | None = Field(None, description="A folder of rotating log files, searched to any depth.")
    files: tuple[str, ...] = Field(
        ("kern*", "messages*", "syslog*"),
        min_length=1,
        description="Shell patterns for the names of the files to read.",
    )
    skip: tuple[str, ...] = Field(
        ("lost+found",), description="Shell patterns for the names of files and folders to leave out."
    )
    timezone: str = Field("UTC", description="The zone of lines that give none: a name or an offset.")

    @property
    def key(self) -> str:
        return f"syslog {self.folder}"


_Clusters = tuple[Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")], ...]


class AccountingSettings(LogSourceSettings):
    program: ClassVar[str]

    clusters: _Clusters
    command: tuple[str, ...]
    conf: ConfigPath | None = Field(None, description="The slurm.conf to use, if it is not in the usual place.")
    timeout: Duration = Field(
        timedelta(minutes=5), gt=timedelta(0), le=timedelta(days=1), description="How long to wait for an answer."
    )

    def key_of(self, cluster: str) -> str:
        return f"{self.program} {cluster}"


class SacctmgrSettings(AccountingSettings):
    program: ClassVar[str] = "sacctmgr"

    clusters: _Clusters = Field(
        (), description="The Slurm clusters whose down and drained nodes are pulled, each by its `ClusterName`."
    )
    command: tuple[str, ...] = Field(("sacctmgr",), min_length=1, description="How to run sacctmgr, word by word.")


class SacctSettings(AccountingSettings):
    program: ClassVar[str] = "sacct"

    observes: bool = Field(
        False, description="The time that was read counts as observed for every host, though jobs see only busy ones."
    )
    clusters: _Clusters = Field((), description="The Slurm clusters whose finished jobs are pulled.")
    command: tuple[str, ...] = Field(("sacct",), min_length=1, description="How to run sacct, word by word.")
    first_pull: Duration = Field(timedelta(days=90), description="How far back the first ingest of jobs goes.")
    window: Duration = Field(
        timedelta(days=7), ge=timedelta(hours=1), le=timedelta(days=365), description="The most time in one query."
    )
