"""Listing and patching nodes, which is all that the shipped role allows, and listing pods, which `place` may need."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from urllib3.util import Retry

from hearank.core import InputError, MissingExtraError, SettingsError, SourceError
from hearank.core.deadline import within
from hearank.core.decoding import decode
from hearank.settings.schedulers import KubernetesSettings

PARALLEL_PATCHES = 8
_TIMEOUT_SECONDS = 30
_REMEDIES = {
    401: "Check the credentials.",
    403: "Grant `list` and `patch` on nodes, as the chart's nodeSync does, and for `place`, `list` on pods.",
}

Node = dict[str, Any]


class NodeChangedError(SourceError):
    """The node was changed or deleted after it was read."""


class NodeApi:
    def __init__(self, settings: KubernetesSettings) -> None:
        try:
            from kubernetes import client
        except ImportError:
            raise MissingExtraError("Talking to Kubernetes", "kubernetes") from None
        configuration = client.Configuration()
        _load_credentials(configuration, settings)
        configuration.connection_pool_maxsize = PARALLEL_PATCHES
        configuration.retries = Retry(3, redirect=False)  # a client certificate would follow a redirect anywhere
        self.address: str = configuration.host
        self._core = client.CoreV1Api(client.ApiClient(configuration))
        self._page_size = settings.page_size

    def nodes(self, **selector: str) -> Iterator[Node]:
        return self._listed("nodes", self._core.list_node, selector)

    def live_pods(self) -> Iterator[dict[str, Any]]:
        selector = {"field_selector": "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!="}
        return self._listed("pods", self._core.list_pod_for_all_namespaces, selector)

    def _listed(self, kind: str, method: Callable[..., Any], selector: dict[str, str]) -> Iterator[dict[str, Any]]:
        cursor = None
        while True:
            with self._reporting(f"list {kind}"):
                page = decode(_ask(method, limit=self._page_size, _continue=cursor, **selector), dict)
                items, cursor = page["items"], page["metadata"].get("continue")
            yield from items
            if not cursor:
                return

    def patch(self, name: str, patch: Node) -> None:
        with self._reporting(f"patch the node {name}", conflicts=(404, 409)):
            _ask(self._core.patch_node, name, patch, field_manager="hearank")

    @contextmanager
    def _reporting(self, action: str, conflicts: tuple[int, ...] = ()) -> Iterator[None]:
        from kubernetes.client import ApiException
        from urllib3.exceptions import HTTPError

        failure = f"Cannot {action} at {self.address}"
        try:
            yield
        except ApiException as error:
            kind = NodeChangedError if error.status in conflicts else SourceError
            remedy = _REMEDIES.get(error.status, "Run the sync again once that is mended.")
            raise kind(f"{failure}: {error.status} {error.reason}. {remedy}") from error
        except TimeoutError as error:
            raise SourceError(f"{failure}: no whole reply came within {_TIMEOUT_SECONDS} s. Check it.") from error
        except HTTPError as error:
            cause = getattr(error, "reason", error)
            raise SourceError(f"{failure}: {cause}. Check the address and the certificate authority.") from error
        except (InputError, KeyError, TypeError) as error:
            raise SourceError(f"{failure}: the reply is not Kubernetes's. Check the address.") from error


def _ask(method: Callable[..., Any], *args: object, **options: object) -> bytes:
    """The raw reply, since building the client's objects for thousands of nodes takes far longer."""
    return within(
        _TIMEOUT_SECONDS,
        lambda: bytes(method(*args, _preload_content=False, _request_timeout=_TIMEOUT_SECONDS, **options).data),
    )


def _load_credentials(configuration: Any, settings: KubernetesSettings) -> None:
    from kubernetes import config

    path = str(settings.kubeconfig or os.environ.get("KUBECONFIG", ""))
    in_pod = not path and not settings.context and "KUBERNETES_SERVICE_HOST" in os.environ
    path = path or "~/.kube/config"
    try:
        if in_pod:
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(path, settings.context, configuration, persist_config=False)
    except Exception as error:  # a malformed file raises whatever the loader tripped over
        # A YAML error quotes the line, which may hold a token.
        cause = error if isinstance(error, config.ConfigException | OSError) else "it is not a valid kubeconfig"
        source = "the pod's service account" if in_pod else path
        raise SettingsError(f"Cannot use {source}: {cause}. Name a kubeconfig with --kubeconfig.") from error
