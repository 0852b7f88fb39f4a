"""What the Helm chart renders, and what it refuses to."""

import json
import re
import runpy
import shutil
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from hearank.cli import main
from hearank.settings import Settings
from hearank.web.access import check_exposure
from tests.support.helm import CHART, EVERYTHING, MANUAL, OLDEST, Helm, as_values, pods
from tests.support.needs import ROOT

CONFIG = "ConfigMap", "hearank-config"
# With these the chart adds no setting of its own.
BARE = {"server": {"tokenSecret": ""}}
OPEN = {"serve": {"allow_unauthenticated": True}}


@pytest.fixture
def helm(tmp_path):
    return Helm(tmp_path)


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_it_passes_the_strict_lint(helm, values):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)


def test_the_schema_and_the_version_are_current():
    generator = runpy.run_path(str(CHART.parent / "make_schema.py"))
    assert generator["SCHEMA"].read_text() == generator["text"](), "Run: python pipelines/helm/make_schema.py"
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("hearank")


def test_the_manuals_values_give_a_source_and_monitoring(helm):
    objects = helm.render(yaml.safe_load(re.search("```yaml(.*?)```", MANUAL.read_text(), re.DOTALL)[1]))
    assert helm.settings(objects[CONFIG]).has_sources
    assert {("ServiceMonitor", "hearank"), ("Service", "hearank"), ("Deployment", "hearank-jobs")} <= set(objects)
    assert all(
        "release" in objects[kind, "hearank"]["metadata"]["labels"] for kind in ("ServiceMonitor", "PrometheusRule")
    )


def test_volcanos_steps_leave_the_server_open_to_its_policy_alone(helm):
    steps = (ROOT / "pipelines/kubernetes/scheduler/volcano.yaml").read_text()
    values = re.findall(r"\b(?:server|config)\.[\w.]+=\w*", steps)
    objects = helm.render({}, "--set", ",".join(values))
    serve = helm.settings(objects[CONFIG]).serve
    assert (serve.allow_unauthenticated, serve.token_file) == (True, None)
    assert "hearank-token" not in str(pods(objects)["hearank"])
    assert yaml.safe_load(steps)["spec"]["podSelector"] == {}


def test_the_oldest_helm_that_is_stated_renders_and_refuses_the_same(helm):
    oldest = Helm(helm.folder, name=OLDEST)
    least = re.match(r"v([0-9]+\.[0-9]+)", oldest("version", "--short"))[1]
    for path in (MANUAL, CHART / "Chart.yaml", CHART / "values.yaml", CHART / "templates/_settings.tpl"):
        assert f"Helm {least} or later" in path.read_text()
    values = EVERYTHING | {
        "configText": "[fleet]\ngpus_per_host = 4\n",
        "podSecurityContext": {"runAsUser": 1_000_680_000},
    }
    assert oldest.render(values) == helm.render(values)
    assert "not valid TOML" in oldest("template", CHART, values={"configText": "[fleet"}, ok=False)


def test_a_helm_that_is_too_old_is_told_what_it_needs(helm):
    templates = shutil.copytree(CHART, helm.folder / "chart") / "templates"
    # As the chart looks to an older Helm: it lacks the function, and is below the limit.
    for path in templates.iterdir():
        path.write_text(path.read_text().replace("fromToml", "fromFuture").replace("<3.17.0", "<99.0.0"))
    assert "needs Helm 3.17 or later, and this is v" in helm("template", templates.parent, ok=False)


def test_the_notes_warn_of_unlabelled_monitoring_and_of_a_shared_volume(helm):
    def notes(values):
        return helm("install", "hearank", CHART, "--dry-run=client", values=values).partition("\nNOTES:")[2]

    unlabelled, shared = notes({"monitoring": {"prometheusOperator": True}}), notes(EVERYTHING)
    assert ["monitoring.labels.release" in text for text in (unlabelled, shared)] == [True, False]
    assert ["NFS" in text and "podSecurityContext" in text for text in (unlabelled, shared)] == [False, True]


@pytest.mark.parametrize(
    "given", [{"runAsUser": 1_000_680_000, "supplementalGroups": [65534]}, {"runAsNonRoot": False}]
)
def test_a_security_context_replaces_the_user_and_keeps_the_other_restrictions(helm, given):
    restricted = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    rendered = pods(helm.render({"podSecurityContext": given})).values()
    assert [pod["spec"]["securityContext"] for pod in rendered] == [restricted | given] * 2


def test_by_default_it_only_advises(helm):
    objects = helm.render({})
    assert {kind for kind, _ in objects} == {
        "ConfigMap",
        "Deployment",
        "PersistentVolumeClaim",
        "Service",
        "ServiceAccount",
    }
    assert [pod["spec"]["automountServiceAccountToken"] for pod in pods(objects).values()] == [False, False]
    sync = helm.settings(objects[CONFIG]).sync.kubernetes
    assert (sync.after_run, sync.after_refresh) == (False, False)


@pytest.mark.parametrize("name", ["hearank", "impact", "imports", "logs", "prometheus"])
def test_an_example_configuration_means_the_same_as_values(helm, name):
    config = tomllib.loads((ROOT / f"configs/{name}.toml").read_text()) | OPEN
    for section, ordered in (("impact", "jobs"), ("incidents", "ticket_rules")):
        config.get(section, {}).pop(ordered, None)
    rendered = helm.render(BARE | {"config": as_values(config)})[CONFIG]
    assert helm.settings(rendered) == Settings.model_validate(config, context={"folder": helm.folder})


def test_numbers_tables_and_text_survive(helm):
    odd = 'a "quote", \\d+ <b> {{ .Values }} é 😀 # \t\x7f\x85\u2028\nnext line  \n'
    config = OPEN | {
        "fleet": {"gpus_per_host": 8, "aliases": {"a.example.org": "007", odd: odd, "no": "true"}},
        "training": {"max_negatives": 10_000_000, "seed": 2**31 - 1, "telemetry": False, "target": []},
        "actions": {"false_discovery_rate": 1e-7},
        "impact": {"gpu_hour_price": 2.5, "jobs": {"only one": {}}},
        "schedule": {"nightly_at": "14:30", "refresh_every": "90s"},
        "control": {"percent": 25, "since": "2030-01-15"},
        "prometheus": {
            "metadata": {},
            "servers": [
                {"url": "http://a", "retries": 0, "series": {"fell-off": {"query": 'up{job="x"} == 0'}}},
                {"url": "http://b", "headers": {"X-Scope": "1"}},
            ],
        },
    }
    rendered = helm.render(BARE | {"config": config | {"lists": {"percent": None, "valid_for": None}}})[CONFIG]
    read = tomllib.loads(rendered["data"]["hearank.toml"])
    # As JSON, since Python takes 8.0 for 8.
    assert json.dumps(read, sort_keys=True) == json.dumps(config | {"lists": {}}, sort_keys=True)
    assert helm.settings(rendered).fleet.aliases[odd] == odd


def test_text_keeps_its_order_beside_values(helm):
    (path := helm.folder / "init.toml").write_text('# Ours\n\n[incidents.ticket_rules]\nnic = "link"\ngpu = "Xid"\n')
    rendered = helm.render({"config": {"incidents": {"flapping_at": 5}}}, f"--set-file=configText={path}")[CONFIG]
    incidents = helm.settings(rendered).incidents
    assert (list(incidents.ticket_rules), incidents.flapping_at) == (["nic", "gpu"], 5)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"storage": {"sise": "1Ti"}}, "sise"),
        ({"nodeSync": True}, "automatic"),
        ({"config": {"prometheus": {"servers": [{"ulr": "http://a"}]}}}, "ulr"),
        ({"config": {"schedule": {"refresh_every": 60}}}, "refresh_every"),
        ({"config": {"serve": {"port": 80}}}, "port"),
        ({"config": {"sync": {"kubernetes": {"after_run": True}}}}, "Set nodeSync"),
        ({"config": {"incidents": {"ticket_rules": {"nic": "link", "gpu": "Xid"}}}}, "Helm forgets"),
        ({"configText": "[fleet"}, "not valid TOML"),
        ({"configText": "[serve]\nmax_body_mib = 1"}, "repeats a table"),
        ({"configText": "fleet.gpus_per_host = 4"}, "begin with a heading"),
        (BARE, "Set server.tokenSecret"),
        ({"server": {"writeTokenSecret": "hearank-token"}}, "must be another Secret"),
        ({"server": {"clientCertificates": True}}, "needs server.tlsSecret"),
        (EVERYTHING | {"monitoring": {"prometheusOperator": True}}, "Set monitoring.clientSecret"),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_a_mistake_is_refused_by_name(helm, values, complaint):
    assert complaint in helm("template", CHART, values=values, ok=False)


@pytest.mark.parametrize(("mode", "commands"), [("schedule", {"schedule"}), ("cron", {"run", "ingest"})])
def test_each_pod_has_a_real_command_the_files_that_it_reads_and_the_images_user(helm, mode, commands):
    objects = helm.render(EVERYTHING | {"jobs": EVERYTHING["jobs"] | {"mode": mode}})
    settings, found = helm.settings(objects[CONFIG]), set()
    user = re.search(r"^USER (.*)", (ROOT / "pipelines/Dockerfile").read_text(), re.MULTILINE)[1]
    assert settings.incidents.policy.read_text() == EVERYTHING["files"]["policy.toml"]
    assert settings.sync.kubernetes.after_refresh
    for pod in pods(objects).values():
        (container,) = pod["spec"]["containers"]
        name, *options = container["args"]
        context = main.make_context("hearank", [name])
        given = main.get_command(context, name).make_context(name, options, context).params
        found.add(name)

        mounts = {Path(one["mountPath"]): not one.get("readOnly") for one in container["volumeMounts"]}
        store, config = (Path(one["value"]) for one in container["env"])
        assert (mounts[store], config.name, config.parent in mounts) == (name != "serve", "hearank.toml", True)
        if name == "serve":
            serve = settings.serve
            check_exposure(serve.with_values(host=given["host"]), token=None)
            assert given["port"] == container["ports"][0]["containerPort"]
            assert mounts[store / "prompts"]
            needed = [serve.token_file, serve.tls_cert_file, serve.tls_key_file, serve.client_ca_file]
        else:
            needed = [settings.prometheus.bearer_token_file, settings.syslog.folder / "kern.log"]
        assert {path.parent for path in needed} <= set(mounts)
        assert pod["spec"]["automountServiceAccountToken"] == (name != "serve")
        assert pod["spec"]["securityContext"]["runAsUser"] == pod["spec"]["securityContext"]["fsGroup"] == int(user)
        assert container["securityContext"]["readOnlyRootFilesystem"]
    assert found == commands | {"serve"}


def test_a_token_for_writing_makes_the_store_writable_and_a_proxy_can_be_named(helm):
    proxy = {"addresses": ["10.8.0.0/28"], "user_header": "X-Forwarded-User"}
    objects = helm.render({"server": {"writeTokenSecret": "writers"}, "config": {"serve": {"proxy": proxy}}})
    serve, pod = helm.settings(objects[CONFIG]).serve, objects["Deployment", "hearank"]["spec"]["template"]["spec"]
    mounts = {Path(one["mountPath"]): one for one in pod["containers"][0]["volumeMounts"]}
    secrets = {one["name"]: one["secret"]["secretName"] for one in pod["volumes"] if "secret" in one}
    tokens = [secrets[mounts[path.parent]["name"]] for path in (serve.token_file, serve.write_token_file)]
    assert (tokens, mounts[Path("/var/lib/hearank")]["readOnly"]) == (["hearank-token", "writers"], False)
    assert serve.proxy.model_dump(mode="json") == proxy


def test_the_packaged_chart_holds_the_shipped_dashboard_and_no_two_releases_share_a_name(helm):
    helm("package", CHART, "--destination", helm.folder)
    (chart,) = helm.folder.glob("*.tgz")
    shipped = json.loads((ROOT / "pipelines/monitoring/dashboard.json").read_text())
    releases = [("a", "b-c"), ("a-b", "c"), ("x" * 52 + "1", "c"), ("x" * 52 + "2", "c")]
    names, uids = [], set()
    for release, namespace in releases:
        objects = helm.render(EVERYTHING, release=release, namespace=namespace, chart=chart)
        names += [(*key, one["metadata"].get("namespace")) for key, one in objects.items()]
        (text,) = next(one for (_, name), one in objects.items() if name.endswith("-dashboard"))["data"].values()
        dashboard = json.loads(text)
        assert dashboard["panels"] == shipped["panels"]
        uids.add(dashboard["uid"])
    assert (len(set(names)), len(uids)) == (len(names), len(releases))
