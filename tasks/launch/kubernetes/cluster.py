"""The Kubernetes API, through the official client."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from urllib3.exceptions import HTTPError

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.http import describe_failure

Json = dict[str, Any]

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_TIMEOUT_SECONDS = 10
_COMMAND_SILENCE_SECONDS = 60
_PAGE = 500


class ClusterError(GpulakeError):
    """The API refused a request."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class UnreachableError(ClusterError):
    """It gave no answer, or a passing failure."""


class Cluster:
    def __init__(self, context: str | None = None, namespace: str | None = None) -> None:
        """From the kubeconfig, or else from the pod's service account. Nothing is contacted yet."""
        try:
            from kubernetes import client, config
        except ImportError:
            raise UsageError("The Kubernetes client is not installed. Install gpulake's `kubernetes` extra.") from None
        settings, file = client.Configuration(), os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and not any(map(os.path.exists, file.split(os.pathsep))):
                config.load_incluster_config(settings)
                default = _OWN_NAMESPACE.read_text().strip()
            else:
                config.load_kube_config(file, context, settings)
                contexts, current = config.list_kube_config_contexts(file)
                chosen = next((entry for entry in contexts if entry["name"] == context), current)
                context, default = chosen["name"], chosen["context"].get("namespace")
        except Exception as error:  # The loader lets YAML's, the filesystem's and plug-ins' errors through.
            raise UsageError(
                f"Cannot use the kubeconfig {file}: {str(error).rstrip('.')}. Check KUBECONFIG and kubernetes.context."
            ) from None
        settings.retries = 0
        self._client = client.ApiClient(settings)
        self.context, self.namespace, self.address = context, namespace or default or "default", settings.host

    def jobs(self, name: str = "") -> str:
        return f"/apis/batch/v1/namespaces/{self.namespace}/jobs/{name}".rstrip("/")

    def core(self, *parts: str) -> str:
        return "/".join([f"/api/v1/namespaces/{self.namespace}", *parts])

    def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        with self.stream(method, path, body, **query) as response:
            answer: Json = json.loads(response.data)
        return answer

    def find(self, path: str) -> Json | None:
        try:
            return self.call("GET", path)
        except ClusterError as error:
            if error.status != 404:
                raise
        return None

    def may(self, verb: str, resource: str, subresource: str = "") -> bool:
        """Whether these credentials have a right in the namespace's core group."""
        right = {"namespace": self.namespace, "verb": verb, "resource": resource, "subresource": subresource}
        review = self.call("POST", _ACCESS_REVIEWS, {"spec": {"resourceAttributes": right}})
        return bool(review["status"]["allowed"])

    def items(self, path: str, **query: Any) -> Iterator[Json]:
        """A page at a time."""
        while True:
            page = self.call("GET", path, None, limit=_PAGE, **query)
            yield from page["items"]
            token = page["metadata"].get("continue")
            if not token:
                return
            query["continue"] = token

    def await_change(self, path: str, version: str, seconds: int, **query: Any) -> bool:
        """Return when something changes or the time is up. False if the watch broke, which loses nothing:
        it only says when to look again."""
        query |= {"watch": "true", "resourceVersion": version, "timeoutSeconds": seconds}
        with suppress(ClusterError), self.stream("GET", path, None, **query) as response:
            return not next(response.stream(), b"").startswith(b'{"type":"ERROR"')
        return False

    @contextmanager
    def stream(
        self, method: str, path: str, body: Json | None = None, *, patience: float = _TIMEOUT_SECONDS, **query: Any
    ) -> Iterator[Any]:
        """Yields urllib3's response. `patience` is the longest silence, in seconds."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            request = self._client.param_serialize(
                method,
                path,
                query_params=list(query.items()),
                header_params={"Accept": "application/json, */*", "Content-Type": kind},
                body=body,
                auth_settings=["BearerToken"],
            )
            response = self._client.call_api(*request, _request_timeout=(_TIMEOUT_SECONDS, patience)).response
            try:
                if response.status >= 400:
                    raise self._refusal(response.status, response.data)
                yield response
            finally:
                response.close()
                response.release_conn()
        except (HTTPError, _api_exception()) as error:
            raise UnreachableError(
                f"Cannot reach Kubernetes at {self.address}: {describe_failure(error)}. Check the connection."
            ) from None

    def messages(self, path: str, query: Sequence[tuple[str, str]]) -> Iterator[bytes]:
        """Those of a WebSocket, until the server closes it."""
        import websocket
        from kubernetes.stream.ws_client import create_websocket

        settings = self._client.configuration
        headers = {entry["key"].lower(): entry["value"] for entry in settings.auth_settings().values()}
        headers["sec-websocket-protocol"] = "v4.channel.k8s.io"
        url = f"{self.address.replace('http', 'ws', 1)}{path}?{urlencode(query)}"
        try:
            with closing(create_websocket(settings, url, headers)) as socket:
                socket.settimeout(_COMMAND_SILENCE_SECONDS)
                while message := socket.recv():
                    yield message
        except websocket.WebSocketBadStatusException as error:
            raise self._refusal(error.status_code, error.resp_body or b"") from None
        except (websocket.WebSocketException, OSError) as error:
            raise UnreachableError(f"The connection to Kubernetes at {self.address} broke: {error}.") from None

    def _refusal(self, status: int, data: bytes) -> ClusterError:
        words = data.decode(errors="replace")[:1000]
        with suppress(ValueError, LookupError, TypeError):
            words = json.loads(data)["message"]
        steps = {401: " Check the credentials.", 403: " deployments/kubernetes/rbac.yaml has the rights it needs."}
        # A quota or an admission rule answers 403 too. Only RBAC's refusal says that the user "cannot" do something.
        step = "" if status == 403 and "cannot" not in words else steps.get(status, "")
        kind = UnreachableError if status == 429 or status >= 500 else ClusterError
        return kind(f"Kubernetes answered {status}: {words.rstrip('.')}.{step}", status)


def _api_exception() -> type[Exception]:
    """The client wraps TLS failures in it."""
    from kubernetes.client.exceptions import ApiException

    kind: type[Exception] = ApiException
    return kind
