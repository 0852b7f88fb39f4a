"""Settings for serving lists, and for marking the nodes of a cluster."""

from datetime import timedelta
from typing import Self

from pydantic import Field, IPvAnyNetwork, model_validator

from hearank.settings.section import ConfigPath, Duration, Section


class ExtenderSettings(Section):
    important_priority: int = Field(1000, description="Pods at or above this priority prefer safe hosts.")
    preemptible_priority: int = Field(-1, description="Pods at or below this priority prefer risky hosts.")
    filter: bool = Field(False, description="Keep pods that prefer safe hosts off risky ones, while another node fits.")
    volcano_weight: float = Field(
        5, gt=0, le=1000, description="Volcano's scores are multiplied by this, since Volcano has no such setting."
    )
    volcano_patience: Duration = Field(
        timedelta(minutes=1), description="Volcano's predicate stops filtering for a pod that has waited this long."
    )

    @model_validator(mode="after")
    def _classes_are_apart(self) -> Self:
        if self.preemptible_priority >= self.important_priority:
            raise ValueError("preemptible_priority must be below important_priority.")
        return self


class ProxySettings(Section):
    addresses: list[IPvAnyNetwork] = Field(
        default_factory=list,
        description="The proxy's addresses or networks. Only their X-Forwarded-For and X-Forwarded-Proto count.",
    )
    user_header: str | None = Field(
        None,
        pattern="^[A-Za-z0-9-]+$",
        description="The header in which that proxy names whom it has signed on. They may read without a token.",
    )

    @model_validator(mode="after")
    def _names_have_a_sender(self) -> Self:
        if self.user_header and not (self.addresses and all(network.prefixlen for network in self.addresses)):
            raise ValueError("anyone could send user_header. Give the proxy's own addresses in `addresses`.")
        return self


class ServeSettings(Section):
    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(8080, ge=1, le=65_535, description="The port to listen on.")
    token_file: ConfigPath | None = Field(None, description="A file with the bearer token that callers must send.")
    write_token_file: ConfigPath | None = Field(
        None, description="A file with a second token, which may also answer actions, pin hosts and dismiss incidents."
    )
    session_lasts: Duration = Field(
        timedelta(hours=12), ge=timedelta(minutes=1), description="How long a browser stays signed in."
    )
    tls_cert_file: ConfigPath | None = Field(None, description="The server's certificate, as PEM. It turns on HTTPS.")
    tls_key_file: ConfigPath | None = Field(None, description="The private key of the server's certificate.")
    client_ca_file: ConfigPath | None = Field(
        None, description="Callers must present a certificate signed by an authority in this file."
    )
    allow_unauthenticated: bool = Field(
        False, description="Listen beyond loopback with neither a token nor client certificates."
    )
    max_body_mib: int = Field(
        256, ge=1, le=4096, description="The largest body that the extender takes: 5,000 Node objects of 50 kB."
    )
    reload_every: Duration = Field(
        timedelta(seconds=2), ge=timedelta(milliseconds=10), description="How often to look for a new list."
    )
    proxy: ProxySettings = Field(
        default_factory=ProxySettings, description="A proxy in front of the server, which may say who the caller is."
    )
    extender: ExtenderSettings = Field(
        default_factory=ExtenderSettings, description="How the extenders score nodes for kube-scheduler and Volcano."
    )

    @model_validator(mode="after")
    def _tls_is_whole(self) -> Self:
        if bool(self.tls_cert_file) != bool(self.tls_key_file):
            raise ValueError("set tls_cert_file and tls_key_file together.")
        if self.client_ca_file and not self.tls_cert_file:
            raise ValueError("client_ca_file needs HTTPS. Set tls_cert_file and tls_key_file too.")
        return self


class KubernetesSettings(Section):
    after_run: bool = Field(False, description="`run` applies a Kubernetes sync as its last step.")
    after_refresh: bool = Field(False, description="Each refresh syncs the tiers that changed, and `run` all.")
    kubeconfig: ConfigPath | None = Field(
        None, description="By default, $KUBECONFIG, else the pod's service account, else ~/.kube/config."
    )
    context: str | None = Field(None, description="The kubeconfig's context. By default, its current one.")
    taint: bool = Field(False, description="Give risky nodes a PreferNoSchedule taint.")
    page_size: int = Field(250, ge=1, le=5000, description="Nodes read in one request.")


class SlurmSettings(Section):
    after_run: bool = Field(False, description="`run` applies a Slurm sync as its last step.")
    after_refresh: bool = Field(False, description="Each refresh syncs the tiers that changed, and `run` all.")
    conf: ConfigPath | None = Field(None, description="The slurm.conf to use. By default, Slurm's own choice.")
    weights: bool = Field(False, description="Raise the weights of riskier nodes, so that all jobs use them last.")
    not_risky: bool = Field(
        False, description="Also give the feature `hearank_not_risky` to every node that is not risky."
    )
    nodes_file: ConfigPath | None = Field(None, description="The site's own NodeName lines, which are only read.")
    include_file: ConfigPath | None = Field(
        None, description="Where to write those lines with the marks added, for slurm.conf to include."
    )

    @model_validator(mode="after")
    def _files_are_a_pair(self) -> Self:
        if bool(self.nodes_file) != bool(self.include_file):
            raise ValueError("set nodes_file and include_file together: the second is made from the first.")
        if self.nodes_file and self.include_file and self.nodes_file.resolve() == self.include_file.resolve():
            raise ValueError("include_file is overwritten, so it must be another file than nodes_file.")
        return self


class SyncSettings(Section):
    risky_percent: float = Field(5, ge=0, le=100, description="This share of hosts, the riskiest, is the risky tier.")
    safe_percent: float = Field(50, gt=0, le=100, description="This share of hosts, the safest, is the safe tier.")
    tier_by: str | None = Field(None, description="A level, such as `switch`, each of whose domains gets one tier.")
    hysteresis_percent: float = Field(
        3, ge=0, le=100, description="A host keeps its tier until it is this many percentage points outside it."
    )
    max_percent: float = Field(10, ge=0, le=100, description="At most this share of a cluster is marked risky.")
    max_hosts: int = Field(1000, ge=0, description="At most this many hosts of a cluster are marked risky.")
    max_pool_percent: float = Field(
        25, ge=0, le=100, description="At most this share of each pool in `fleet.pools` is marked risky."
    )
    max_domain_percent: float = Field(
        50, ge=0, le=100, description="At most this share of each domain of the topology is marked risky."
    )
    max_daily_percent: float = Field(
        5, ge=0, le=100, description="At most this share of a cluster is newly marked risky in 24 hours."
    )
    textfile: ConfigPath | None = Field(
        None, description="`run` and `refresh` write the metrics here, for node-exporter."
    )
    kubernetes: KubernetesSettings = Field(
        default_factory=KubernetesSettings, description="The cluster that `hearank sync kubernetes` labels."
    )
    slurm: SlurmSettings = Field(
        default_factory=SlurmSettings, description="The cluster that `hearank sync slurm` marks."
    )

    @model_validator(mode="after")
    def _tiers_fit(self) -> Self:
        if self.risky_percent + self.safe_percent > 100:
            raise ValueError("risky_percent and safe_percent must add up to 100 or less.")
        return self
