"""Refreshing each part on its own ticker, and serving what is fresh in Prometheus's text format.

prometheus_client is not used, since it would rename dcgm-exporter's counters.
"""

import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal, NamedTuple

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.base.logging import log
from gpulake.base.times import SECOND, Clock
from gpulake.tasks.launch.cancel import catching_signals
from gpulake.tasks.sample.ticker import next_tick


@dataclass(frozen=True)
class Family:
    name: str
    help: str
    type: Literal["gauge", "counter"] = "gauge"

    def at(self, value: float, labels: Mapping[str, str] | None = None) -> "Point":
        return Point(self, labels or {}, value)


class Point(NamedTuple):
    family: Family
    labels: Mapping[str, str]
    value: float


def render(points: Iterable[Point]) -> bytes:
    lines: dict[Family, list[str]] = defaultdict(list)
    for family, labels, value in points:
        inside = ",".join(f'{name}="{_escaped(text)}"' for name, text in labels.items())
        lines[family].append(f"{family.name}{f'{{{inside}}}' if inside else ''} {value:.15g}\n")
    return "".join(
        f"# HELP {family.name} {family.help}\n# TYPE {family.name} {family.type}\n{''.join(own)}"
        for family, own in lines.items()
    ).encode(errors="replace")


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


UP = Family(
    "gpulake_exporter_up", "Whether a collector's last refresh succeeded in time. If not, its metrics are absent."
)

_FRESH_INTERVALS = 3
_FIRST_REFRESH_SECONDS = 10


@dataclass
class Collector:
    name: str
    interval: int
    collect: Callable[[], Iterable[Point]]
    _page: tuple[bytes, float] = (b"", 0)
    """With the monotonic time until which it may be served."""

    def page(self) -> bytes | None:
        page, expires = self._page
        return page if time.monotonic() < expires else None

    def refresh_for_ever(self, tried: threading.Event) -> None:
        clock, last_problem = Clock(), None
        origin = clock.now()
        while True:
            try:
                page, problem = render(self.collect()), None
                self._page = page, time.monotonic() + _FRESH_INTERVALS * self.interval / SECOND
            except Exception as error:  # One collector's fault must not end the others.
                self._page, problem = (b"", 0), str(error) if isinstance(error, GpulakeError) else repr(error)
            if problem != last_problem:
                log.warning(f"{self.name}: {problem or 'It works again.'}")
            last_problem = problem
            tried.set()
            time.sleep(max(next_tick(origin, self.interval, clock.now()) - clock.now(), 1) / SECOND)


def export(collectors: Sequence[Collector], listen: str) -> None:
    with _bind(listen, collectors) as server, catching_signals() as cancelled:
        firsts = [threading.Event() for _ in collectors]
        for collector, tried in zip(collectors, firsts, strict=True):
            threading.Thread(target=collector.refresh_for_ever, args=(tried,), daemon=True).start()
        deadline = time.monotonic() + _FIRST_REFRESH_SECONDS
        for tried in firsts:
            tried.wait(max(deadline - time.monotonic(), 0))
        print(f"Serving {', '.join(collector.name for collector in collectors)} at http://{listen}/metrics", flush=True)
        while not cancelled:
            server.handle_request()


def _bind(listen: str, collectors: Sequence[Collector]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/metrics":
                self.send_error(404, "The metrics are at /metrics")
                return
            pages = {collector.name: collector.page() for collector in collectors}
            health = render(UP.at(page is not None, {"collector": name}) for name, page in pages.items())
            body = b"".join([*filter(None, pages.values()), health])
            with suppress(OSError):
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if listen.startswith("[") else socket.AF_INET
        timeout = 0.5

    host, _, port = listen.rpartition(":")
    try:
        return Server((host.strip("[]"), int(port) if ":" in listen else -1), Handler)
    except (ValueError, OverflowError):
        raise UsageError(f'--listen: "{listen}" is not HOST:PORT. Write it like 0.0.0.0:9400.') from None
    except OSError as error:
        raise UsageError(f"Cannot listen on {listen}: {error.strerror}. Choose another with --listen.") from None
