"""The real Helm and the shipped chart. It is shown no kubeconfig but the one that a test gives it."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from hearank.settings import load_settings
from tests.support.needs import ROOT, program

CHART = ROOT / "pipelines/helm/hearank"
OLDEST = str(ROOT / ".tools/oldest/helm/bin/helm")
MANUAL = ROOT / "docs/how-to/running-unattended.md"
EVERYTHING = {
    "image": {"repository": "registry.example.org/hearank", "tag": "2", "pullSecrets": ["registry"]},
    "config": {
        "prometheus": {"url": "https://prometheus:9090", "bearer_token_file": "/etc/hearank-secrets/reader/token"},
        "syslog": {"folder": "/var/log/hosts"},
        "incidents": {"policy": "policy.toml"},
    },
    "files": {"policy.toml": (ROOT / "configs/policy.toml").read_text()},
    "storage": {"size": "1Ti", "className": "shared", "accessMode": "ReadWriteMany"},
    "jobs": {
        "secrets": ["reader"],
        "volumes": [{"name": "logs", "persistentVolumeClaim": {"claimName": "logs"}}],
        "volumeMounts": [{"name": "logs", "mountPath": "/var/log/hosts", "readOnly": True}],
        "serviceAccountAnnotations": {"example.org/role": "reader"},
    },
    "server": {"replicas": 2, "tlsSecret": "tls", "clientCertificates": True},
    "nodeSync": "automatic",
    "monitoring": {
        "prometheusOperator": True,
        "labels": {"release": "prometheus"},
        "clientSecret": "scraper",
        "grafanaDashboard": True,
    },
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
}


@dataclass
class Helm:
    folder: Path
    kubeconfig: Path = Path(os.devnull)
    name: str = "helm"

    def __call__(self, *args, values=None, ok=True):
        """What it printed: its results if it is to succeed, and otherwise its complaint."""
        homes = {f"HELM_{kind}_HOME": str(self.folder / "helm") for kind in ("CACHE", "CONFIG", "DATA")}
        command = [program(self.name), "--kubeconfig", self.kubeconfig, "--qps=1000", *args]
        if values is not None:
            (self.folder / "values.yaml").write_text(yaml.safe_dump(values))
            command += ["--values", self.folder / "values.yaml"]
        done = subprocess.run(command, env=homes | {"HOME": str(self.folder)}, capture_output=True, text=True)
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout if ok else done.stderr

    def render(self, values, *args, release="hearank", namespace="hearank", chart=CHART):
        """The objects, by kind and name."""
        text = self("template", release, chart, "--namespace", namespace, *args, values=values)
        return {(one["kind"], one["metadata"]["name"]): one for one in yaml.load_all(text, yaml.CSafeLoader) if one}

    def settings(self, config_map):
        """The settings in a rendered ConfigMap, with this folder standing for where it is mounted."""
        for name, text in config_map["data"].items():
            (self.folder / name).write_text(text)
        return load_settings(self.folder / "hearank.toml")


def pods(objects):
    """The pod template of each workload, by its name."""
    specs = {name: one["spec"] for (kind, name), one in objects.items() if kind in ("Deployment", "CronJob")}
    return {name: spec.get("jobTemplate", {"spec": spec})["spec"]["template"] for name, spec in specs.items()}


def as_values(settings):
    """Parsed TOML as someone would write it in YAML, with dates and times as text."""
    return json.loads(json.dumps(settings, default=str))
