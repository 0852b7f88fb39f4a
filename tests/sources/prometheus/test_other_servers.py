"""Hosts under other labels, and the clouds' services as a proxy before a real Prometheus acts them out."""

import json
import re
import sys
from datetime import timedelta
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from pydantic import ValidationError

from hearank.core import SourceError
from hearank.history.loading import load_history
from hearank.queries.doctor import diagnose
from hearank.settings import Settings
from hearank.sources.prometheus import query_range
from hearank.store.monitoring import read_spans
from hearank.tasks.ingest import ingest
from tests.support.diagnostics import codes
from tests.support.gateway import gateway
from tests.support.prometheus import HOUR, at
from tests.support.site import END, site_url

url = site_url
PLAIN = {"site": "plain"}
FAILURES = [("gpu-1", at(100), 79, "GPU-gpu-1-0")]


def pull(store, url, **settings):
    ingest(store, Settings(prometheus={"url": url, "retries": 0, "first_pull": "1d", **settings}), end=at(END))
    return load_history(store, Settings())


def failures(history):
    return history.failures.select("host", "start", "xid", "gpu").rows()


def parameters(exchange):
    return dict(parse_qsl(urlsplit(exchange.path).query))


def ask(url, **settings):
    return query_range(
        Settings(prometheus={"url": url, **settings}).prometheus, "vector(1)", at(0), at(0), timedelta(1)
    )


@pytest.mark.parametrize("label", ["hostname", "Hostname"])
def test_of_two_spellings_of_the_host_label_the_chosen_one_wins(url, store, label):
    history = pull(store, url, match={"site": "k8s"}, host_label=label, telemetry=False)
    assert history.failures["host"].to_list() == ["worker-1" if label == "hostname" else "nvidia-dcgm-exporter-w1aaa"]


def test_what_was_read_under_pods_names_joins_the_node_and_is_not_doubled(url, store):
    pull(store, url, match={"site": "k8s"}, host_label="Hostname", telemetry=False)
    mended = Settings(prometheus={"url": url, "match": {"site": "k8s"}, "telemetry": False})
    (again,) = ingest(store, mended, end=at(END), again=True)
    history = load_history(store, mended)
    assert history.failures.select("host", "xid").rows() == [("worker-1", 48)]
    assert history.service_intervals["host"].to_list() == ["worker-1", "worker-2"]
    assert "host-label.gpus-changed-host" not in codes(again.diagnostics)


def test_googles_refusal_of_unknown_parameters_is_met_once(url, store):
    refused = []

    def google(exchange):
        unknown = sorted(set(parameters(exchange)) - {"query", "time", "start", "end", "step"})
        if not unknown:
            return exchange.forward()
        refused.append(unknown)
        message = f'Invalid JSON payload received. Unknown name "{unknown[0]}": Cannot bind query parameter.'
        error = {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}
        return exchange.reply(400, json.dumps({"error": error}).encode())

    with gateway(url, google) as proxy:
        assert ask(proxy.url, strict_parameters=False).height == 1
        assert not refused
        assert failures(pull(store, proxy.url, match=PLAIN, telemetry=False)) == FAILURES
        assert len(refused) == 1

        denied = {"error": {"code": 403, "message": "Permission denied.", "status": "PERMISSION_DENIED"}}
        proxy.respond = lambda exchange: exchange.reply(403, json.dumps(denied).encode())
        with pytest.raises(SourceError, match=r"HTTP 403: Permission denied\. Check"):
            ask(proxy.url)


def test_azure_with_its_changing_case_and_an_index_that_has_no_dates(url, store):
    answers = []

    def azure(exchange):
        """It holds the series in lower case, matches in any, and answers in each case by turns."""
        path, asked = urlsplit(exchange.path).path, parameters(exchange)
        if "query" in asked:
            assert max(map(int, re.findall(r"\[(\d+)s", asked["query"])), default=0) <= 32 * 86400
        asked = {name: value.lower() for name, value in asked.items()} if "query" in asked else {}
        exchange.path = f"{path}?{urlencode(asked)}"
        answers.append(document := exchange.upstream().json())
        case = str.upper if len(answers) % 2 else str.lower
        if "query" in asked:
            for one in document["data"]["result"]:
                one["metric"] = {case(name): case(value) for name, value in one["metric"].items()}
        else:
            document["data"] = [case(name) for name in document["data"] if name.islower()]
        exchange.reply(200, json.dumps(document).encode())

    with gateway(url, azure) as proxy:
        history = pull(store, proxy.url, match={"site": "azure"}, first_pull="100d", lookback="90d", window="2h")
        settings = Settings(prometheus={"url": proxy.url, "match": {"site": "azure"}, "first_pull": "100d"})
        said = {finding.code.partition(".")[0]: finding.message for finding in diagnose(None, settings, at(END))}
    assert [(host.lower(), *rest) for host, *rest in failures(history)] == [("aks-1", at(100), 79, "GPU-aks-1-0")]
    assert history.service_intervals.select("gpus", "in_service_from").rows() == [(1, None)]
    assert history.service_intervals["meta.gpu_model"].item().lower() == "nvidia h100"
    assert history.telemetry.collect()["mean"].to_list() == [50] * (END // HOUR)
    assert at(-HOUR) <= next(iter(read_spans(store).values()))[0][0] <= at(0)
    assert re.search(r"holds [45] ?h", said["retention"])


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Gives botocore what it is to find. Its own search, which ends at a cloud's metadata address, never runs."""
    session = pytest.importorskip("botocore.session")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return lambda credentials: monkeypatch.setattr(session.Session, "get_credentials", lambda _: credentials)


def test_requests_to_amazon_are_signed_as_botocore_would_sign_them(url, store, aws):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    aws(credentials := Credentials("MADEUPKEY", "made-up-secret", "made-up-token"))

    def amazon(exchange):
        fields = dict(re.findall(r"(\w+)=([^, ]+)", exchange.headers["Authorization"]))
        headers = {name: exchange.headers[name] for name in fields["SignedHeaders"].split(";")}
        request = AWSRequest("GET", proxy.url + urlsplit(exchange.path).path, headers, params=parameters(exchange))
        request.context["timestamp"] = exchange.headers["x-amz-date"]
        signer = SigV4Auth(credentials, "aps", "eu-north-1")
        expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        if fields["Signature"] == expected:
            return exchange.forward()
        return exchange.reply(403, f"Wrong signature for {exchange.headers['x-amz-security-token']}".encode())

    with gateway(url, amazon) as proxy:
        assert failures(pull(store, proxy.url, match=PLAIN, aws_region="eu-north-1", telemetry=False)) == FAILURES
        with pytest.raises(SourceError, match=r"Wrong signature for \*\*\*"):
            ask(proxy.url, aws_region="us-east-2")


def test_signing_without_credentials_or_the_extra_says_what_to_do(url, aws, monkeypatch):
    aws(None)
    with pytest.raises(SourceError, match="no AWS credentials"):
        ask(url, aws_region="eu-north-1")
    monkeypatch.setitem(sys.modules, "requests_aws4auth", None)
    with pytest.raises(SourceError, match=r"pip install '.\[aws\]'"):
        ask(url, aws_region="eu-north-1")


def test_a_server_is_either_signed_for_or_sent_a_secret():
    servers = [{"url": "http://127.0.0.1:1", "aws_region": "eu-north-1"}]
    (signed,) = Settings(prometheus={"bearer_token_env": "TOKEN", "servers": servers}).prometheus.resolve()
    assert signed.bearer_token_env is None
    with pytest.raises(ValidationError, match="no token or password"):
        Settings(prometheus={"bearer_token_env": "TOKEN", "aws_region": "eu-north-1"})
