"""Bringing a pod's `output_dir` back: by a copy from its sidecar or, failing that, from the sidecar's log."""

import base64
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gpulake.base.text import counted, quantity
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError, UnreachableError
from gpulake.tasks.launch.kubernetes.sidecar import MOST_LOGGED_BYTES, copy_command, release_command
from gpulake.tasks.launch.kubernetes.unpack import Outcome, Said, unpack

_COPY_TRIES = 3
_MOST_NAMED = 5
_TOOLS = (
    "The sidecar's image needs sh, find, ls, head, tar, gzip and base64, and its user must be able to read the files."
)

# Each message starts with the number of its stream.
_OUTPUT, _ERRORS, _STATUS = 1, 2, 3
_MOST_ERROR_BYTES = 1 << 20
_FIRST_SIGNAL_CODE = 128


class PodOutput:
    def __init__(self, cluster: Cluster, folder: Path, largest_bytes: int, may_copy: bool) -> None:
        self._cluster, self._folder, self._largest_bytes, self._may_copy = cluster, folder, largest_bytes, may_copy
        self._most_bytes = 2 * largest_bytes
        self._why_no_copy = "Apply deployments/kubernetes/rbac.yaml, whose right to exec lets gpulake copy the files."
        self._said = Said([], [])
        self.is_copied = False
        self.notes: list[str] = []
        """On what was not copied back."""

    def copy(self, pod: str) -> None:
        """It can only be done while the sidecar runs. A connection that breaks is made again."""
        for _ in range(_COPY_TRIES if self._may_copy else 0):
            try:
                self._copy_once(pod)
            except ClusterError as error:
                self._why_no_copy = f"The copy from the sidecar failed. {error}"
            if self.is_copied:
                self.release(pod)
                return
        if self._said.names:
            self._why_no_copy = "The copy from the sidecar was cut short. Raise kubernetes.output_timeout."

    def copy_unfinished(self, pod: str) -> None:
        """What a command that gpulake is about to stop has written. The sidecar's log would come too late."""
        self.copy(pod)
        if not self.is_copied:
            self.give_up(self._why_no_copy)

    def release(self, pod: str) -> None:
        """Let the sidecar end without printing the folder."""
        if self._may_copy:
            with suppress(ClusterError):
                RemoteCommand(self._cluster, pod, OUTPUT_SIDECAR, release_command()).run()

    def read_log(self, pod: str) -> None:
        """Call it once the pod has finished."""
        path = self._cluster.core("pods", pod, "log")
        with self._cluster.stream("GET", path, container=OUTPUT_SIDECAR) as response:
            before, has_begun, rest = bytes(response.data).partition(b"gpulake: begin\n")
        encoded, has_ended, after = rest.partition(b"gpulake: end")
        whole_lines = encoded[: encoded.rfind(b"\n") + 1]
        try:
            outcome = unpack([base64.b64decode(whole_lines)], self._folder, self._most_bytes)
        except ValueError:
            outcome = Outcome.DAMAGED
        if has_ended:
            self._said = Said.parse(before + after)
        missing = self._said.missing_from(self._folder)

        self.is_copied = True
        self.notes = self._errors()
        if not has_begun or not has_ended or outcome is Outcome.DAMAGED:
            cause = "The sidecar was killed, or its log was rotated, before it had printed all of output_dir."
            self.notes.append(f"{cause} {_stayed_behind(missing)}{self._why_no_copy}")
        elif missing or outcome is not Outcome.WHOLE:
            cause = f"The sidecar's log holds only {quantity(MOST_LOGGED_BYTES, 'bytes')} of output_dir, compressed."
            self.notes.append(f"{cause} {_stayed_behind(missing)}{self._why_no_copy}")

    def give_up(self, cause: str) -> None:
        self.notes = [f"output_dir was not copied back whole. {cause}"]

    def _copy_once(self, pod: str) -> None:
        command = RemoteCommand(self._cluster, pod, OUTPUT_SIDECAR, copy_command(self._largest_bytes))
        try:
            outcome = unpack(command.output(), self._folder, self._most_bytes)
        finally:
            self._said = Said.parse(command.errors) if command.errors else self._said
        is_complete = outcome is Outcome.WHOLE and not command.was_killed
        if not is_complete and outcome is not Outcome.TOO_LARGE:
            return
        self.is_copied = True
        self.notes = self._errors()
        missing = self._said.missing_from(self._folder)
        is_explained = bool(self.notes)
        if outcome is Outcome.TOO_LARGE or (missing and not is_explained):
            largest, most = quantity(self._largest_bytes, "bytes"), quantity(self._most_bytes, "bytes")
            cause = f"Of output_dir, files up to {largest} are copied back, and {most} in all."
            self.notes.append(f"{cause} {_stayed_behind(missing)}Raise keep_output.")

    def _errors(self) -> list[str]:
        if not self._said.errors:
            return []
        first_errors = "; ".join(self._said.errors[:_MOST_NAMED])
        return [f"Not all of output_dir could be packed: {first_errors}. {_TOOLS}"]


def _stayed_behind(names: list[str]) -> str:
    if not names:
        return ""
    more = f" and {counted(len(names) - _MOST_NAMED, 'other')}" if len(names) > _MOST_NAMED else ""
    return f"These stayed behind: {', '.join(sorted(names)[:_MOST_NAMED])}{more}. "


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
