"""A command in a running container, as `kubectl exec` runs one."""

import json
from collections.abc import Iterator, Sequence

from gpulake.tasks.launch.kubernetes.cluster import Cluster, UnreachableError

# Each message starts with the number of its stream.
_OUTPUT, _ERRORS, _STATUS = 1, 2, 3
_MOST_ERROR_BYTES = 1 << 20
_FIRST_SIGNAL_CODE = 128


class RemoteCommand:
    def __init__(self, cluster: Cluster, pod: str, container: str, command: Sequence[str]) -> None:
        self._cluster = cluster
        self._path = cluster.core("pods", pod, "exec")
        self._query = [("container", container), ("stdout", "true"), ("stderr", "true")]
        self._query += [("command", word) for word in command]
        self.errors = b""
        self.was_killed = False

    def run(self) -> bytes:
        return b"".join(self.output())

    def output(self) -> Iterator[bytes]:
        for message in self._cluster.messages(self._path, self._query):
            stream, data = message[0], message[1:]
            if stream == _OUTPUT:
                yield data
            elif stream == _ERRORS and len(self.errors) < _MOST_ERROR_BYTES:
                self.errors += data
            elif stream == _STATUS and data:
                self._take_status(data)
                return
        raise UnreachableError("Kubernetes closed the connection before the command had ended.")

    def _take_status(self, data: bytes) -> None:
        status = json.loads(data)
        if status["status"] == "Success":
            return
        causes = status.get("details", {}).get("causes", ())
        codes = [int(cause["message"]) for cause in causes if cause.get("reason") == "ExitCode"]
        if not codes:
            raise UnreachableError(f"Kubernetes could not run a command in the pod: {status.get('message')}.")
        self.was_killed = codes[0] >= _FIRST_SIGNAL_CODE
