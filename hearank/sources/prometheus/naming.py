"""Which host and GPU a series is about. Letter case is ignored, since Azure returns names and values in any."""

from collections.abc import Iterable, Sequence, Set

import polars as pl

from hearank.domain.cards import UUID
from hearank.domain.monitoring import CONTAINER_ID, POD_NAME
from hearank.domain.placeholders import real_name
from hearank.settings.prometheus import ServerSettings
from hearank.sources.prometheus.client import Series, label_frame
from hearank.sources.prometheus.exporters import DCGM, Exporter, Signal

HOST_LABELS = ("Hostname", "hostname", "node", "kubernetes_node", "instance")
# Sites' own names for the machine. Unless `host_label` names one, they only take the place of a container or a pod.
SITE_LABELS = ("nodename", "node_name", "kubernetes_io_hostname", "host", "host_name", "machine")
UUID_LABELS = ("UUID", "uuid", "gpu_uuid")

_LOOPBACK = r"(?i)^(localhost|127\.0\.0\.1)(:[0-9]+)?$"
# Besides containers and pods, the addresses that Docker gives the exporter on every machine alike.
NO_MACHINE = rf"{CONTAINER_ID}|{POD_NAME}|{_LOOPBACK}|(?i)exporter$|^dcgm$|\.docker\.internal$|^172\.1[7-9]\.0\."


class Naming:
    def __init__(
        self, server: ServerSettings, indexed: Set[str], host_label: str | None, exporters: Sequence[Exporter] = ()
    ) -> None:
        """`indexed` are the names of the labels that the server says it has."""
        self._server, self._indexed = server, indexed
        self.host_labels = self.spelt([host_label] if host_label else HOST_LABELS)
        self.uuid_labels = self.spelt(UUID_LABELS)
        # `Scope.identified` gives dcgm-exporter's labels to the series of an exporter that keeps its own apart.
        labelled = [DCGM, *(one for one in exporters if not one.has(Signal.IDENTITY))]
        self.slot_labels = list(dict.fromkeys(one.slot for one in labelled))
        self.model_labels = self.spelt(one.model for one in labelled)
        self._has_bare_uuids = any(one is not DCGM for one in exporters)
        own = [one for label in SITE_LABELS for one in self.indexed(label)]
        self._machine_labels = [] if host_label else sorted([*self.host_labels, *own], key=_is_address)
        self.naming_labels = list(dict.fromkeys([*self.host_labels, *self._machine_labels]))
        self._first_spellings: dict[str, str] = {}

    def spelt(self, labels: Iterable[str]) -> list[str]:
        """Each label, and after it its other spellings. VictoriaMetrics's index omits names such as Hostname."""
        return list(dict.fromkeys(one for label in labels for one in (label, *self.indexed(label))))

    def indexed(self, label: str) -> list[str]:
        """The spellings of a label that the server says it has, its own first."""
        alike = (other for other in self._indexed if other.lower() == label.lower())
        return sorted(alike, key=lambda other: (other != label, other))

    def as_exported(self, uuids: Set[str]) -> set[str]:
        """Only dcgm-exporter is sure to begin them with `GPU-`."""
        return {*uuids, *(uuid.removeprefix("GPU-") for uuid in uuids if self._has_bare_uuids)}

    def by_host(self, *more: str) -> str:
        cluster = [self._server.cluster_label] if self._server.cluster_label else []
        return f"({','.join(dict.fromkeys([*self.naming_labels, *self.spelt([*cluster, *more])]))})"

    def by_gpu(self, *more: str) -> str:
        """Grouping that leaves out the labels of pods, jobs, MIG slices and replicas."""
        return self.by_host(*UUID_LABELS, *self.slot_labels, *more)

    def named_by(self, described: pl.DataFrame) -> pl.Series:
        """For each row, the first of the labels that gives its host's name."""
        names = self._names(described)
        host = self._host(names)
        return names.select(pl.coalesce(pl.when(name == host).then(pl.lit(name.name)) for name in names)).to_series()

    def _names(self, described: pl.DataFrame) -> pl.DataFrame:
        """What each label calls the host."""
        return described.select(host_by(label).alias(label) for label in self.naming_labels)

    def _host(self, names: pl.DataFrame) -> pl.Series:
        """Without its cluster."""
        first = names.select(pl.coalesce(self.host_labels)).to_series()
        if not (self._machine_labels and first.str.contains(f"{CONTAINER_ID}|{POD_NAME}").any()):
            return first
        machines = {
            label: pl.when(~pl.col(label).str.contains(NO_MACHINE)).then(label) for label in self._machine_labels
        }
        # A pod's address is no more lasting than its name.
        nodes = (name for label, name in machines.items() if not _is_address(label))
        return names.select(
            pl.when(first.str.contains(CONTAINER_ID))
            .then(pl.coalesce(*machines.values(), first))
            .when(first.str.contains(POD_NAME))
            .then(pl.coalesce(*nodes, first))
            .otherwise(first)
        ).to_series()

    def describe(self, series: Series, labels: Sequence[str]) -> pl.DataFrame:
        """One row a `series`, with `host`, `cluster`, `gpu` and `index`, and each label read as `label.NAME`."""
        cluster_label = self._server.cluster_label
        wanted = [*self.naming_labels, *self.uuid_labels, *self.slot_labels, *filter(None, [cluster_label]), *labels]
        named = _read_labels(series, list(dict.fromkeys(wanted)))
        host, cluster = pl.lit(self._host(self._names(named))), pl.lit(self._server.cluster or "")
        if cluster_label:
            cluster = pl.coalesce(f"label.{cluster_label}", cluster)
        if self._server.qualify_hosts:
            host = pl.when(cluster != "").then(pl.concat_str(cluster, pl.lit("/"), host)).otherwise(host)
        index = pl.coalesce(f"label.{label}" for label in self.slot_labels).fill_null("")
        uuid = usual_uuid(pl.coalesce(real_name(pl.col(f"label.{label}")) for label in self.uuid_labels))
        named = named.with_columns(host=host, cluster=cluster, gpu=pl.coalesce(uuid, index), index=index)
        return named.with_columns(self._as_first_spelt(named[column]) for column in ("host", "cluster"))

    def prefer(self, hosts: Iterable[str]) -> None:
        """Spell these as given, if they are yet to be seen in an answer."""
        for host in hosts:
            self._first_spellings.setdefault(host.lower(), host)

    def _as_first_spelt(self, names: pl.Series) -> pl.Series:
        """Answers are joined by these names, so all must spell them alike."""
        seen = names.drop_nulls().unique().sort(descending=True)  # lower case first
        others = {
            name: first for name in seen if (first := self._first_spellings.setdefault(name.lower(), name)) != name
        }
        return names.replace(others) if others else names


def host_by(label: str) -> pl.Expr:
    name = pl.col(f"label.{label}")
    if _is_address(label):
        return real_name(name.str.replace(r":[0-9]+$", ""))
    # An exporter that reads a separate DCGM process calls every host this.
    return pl.when(~name.str.contains(_LOOPBACK)).then(real_name(name))


def usual_uuid(uuid: pl.Expr) -> pl.Expr:
    """As the driver writes it: `GPU-`, and then lower case."""
    lower = uuid.str.to_lowercase()
    is_uuid = lower.str.starts_with("gpu-") | uuid.str.contains(UUID)
    return pl.when(is_uuid).then("GPU-" + lower.str.strip_prefix("gpu-")).otherwise(uuid)


def _is_address(label: str) -> bool:
    return label.lower() == "instance"


def _read_labels(series: Series, wanted: list[str]) -> pl.DataFrame:
    """A label that a series lacks is filled from another spelling of it, unless that is wanted for itself."""
    folded = {label.lower() for label in wanted}
    given = set[str]().union(*(one["metric"] for one in series))
    others = sorted(label for label in given.difference(wanted) if label.lower() in folded)
    named = label_frame(series, [*wanted, *others])
    if not others:
        return named
    spellings = ([label, *(other for other in others if other.lower() == label.lower())] for label in wanted)
    return named.select("series", *(pl.coalesce(f"label.{one}" for one in alike) for alike in spellings))
