"""A container's log, copied as it is written: it goes with its pod, and the kubelet serves only its newest part."""

import io
import threading
from contextlib import suppress
from pathlib import Path

from gpulake.tasks.launch.kubernetes.cluster import Cluster, ClusterError

_SILENCE_SECONDS = 600


class LogCopy:
    def __init__(self, cluster: Cluster, pod: str, container: str, file: Path) -> None:
        self._cluster, self._path, self._container = cluster, cluster.core("pods", pod, "log"), container
        self._file = file.open("wb", buffering=0)
        self._last: tuple[bytes, int] = (b"", 0)
        """The time of the last line that was copied, and its place among the lines of that time."""
        self._lock, self._over = threading.Lock(), threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def finish(self) -> str | None:
        """Fetch what is left. Returns the cause if that failed."""
        self._over.set()
        try:
            self._copy(follow=False)
        except ClusterError as error:
            return None if error.status == 404 and self._last[0] else str(error)
        finally:
            with self._lock:
                self._file.close()
        return None

    def _follow(self) -> None:
        while not self._over.is_set():
            with suppress(ClusterError, OSError):
                self._copy(follow=True)
            self._over.wait(2)

    def _copy(self, follow: bool) -> None:
        query = {"container": self._container, "timestamps": "true", "follow": str(follow).lower()}
        if self._last[0]:
            query["sinceTime"] = self._last[0][:19].decode() + "Z"
        patience = _SILENCE_SECONDS if follow else 10
        with self._cluster.stream("GET", self._path, None, patience=patience, **query) as response:
            at, rest = (b"", 0), b""
            for chunk in response.stream():
                *lines, rest = (rest + chunk).split(b"\n")
                at = self._take([line + b"\n" for line in lines], at)
            if rest and not follow:
                self._take([rest], at)

    def _take(self, lines: list[bytes], at: tuple[bytes, int]) -> tuple[bytes, int]:
        """Write the lines that are new. Standard output and error can be a little out of order."""
        fresh = io.BytesIO()
        with self._lock:
            for line in lines:
                stamp, _, text = line.partition(b" ")
                at = (stamp, 0) if stamp > at[0] else (at[0], at[1] + 1)
                if at > self._last:
                    fresh.write(text)
                    self._last = at
            if not self._file.closed:
                self._file.write(fresh.getvalue())
        return at
