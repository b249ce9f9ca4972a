"""A small HTTP server: for pages of metrics, and for faults in front of a real server."""

import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import requests


@dataclass
class Asked:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def fields(self):
        return dict(parse_qsl(urlsplit(self.target).query) + parse_qsl(self.body.decode(errors="replace")))

    @property
    def is_bulk(self):
        """Whether it asks Prometheus for samples, rather than for its clock or metadata."""
        return "partial_response" in self.fields

    def forward(self, upstream):
        headers = {
            name: value for name, value in self.headers.items() if name.lower() not in ("accept-encoding", "expect")
        }
        answer = requests.request(self.method, upstream + self.target, data=self.body, headers=headers, timeout=60)
        kept = {
            name: answer.headers[name] for name in ("ETag", "Last-Modified", "Content-Range") if name in answer.headers
        }
        length = int(answer.headers.get("Content-Length", 0)) if self.method == "HEAD" else None
        return Answer(answer.content, answer.status_code, kept, length)


@dataclass
class Answer:
    body: bytes | str | dict
    status: int = 200
    headers: dict = field(default_factory=dict)
    promised_length: int | None = None
    """More than the body's cuts the answer short."""

    def json(self):
        return json.loads(self.body)


def refusal(status, words, **headers):
    return Answer({"status": "error", "error": words}, status, headers)


@contextmanager
def serve(respond):
    """Yields the address. `respond` turns an `Asked` into an `Answer`, or into None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # S3 clients wait for its "100 Continue".

        def handle_any(self):
            self.close_connection = True
            body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
            if len(body) < length:
                return  # The client was killed. A server behind a proxy would wait for the rest.
            if (answer := respond(Asked(self.command, self.path, dict(self.headers), body))) is None:
                return
            body = json.dumps(answer.body) if isinstance(answer.body, dict) else answer.body
            body = body.encode() if isinstance(body, str) else body
            with suppress(OSError):
                self.send_response(answer.status)
                for name, value in (answer.headers | {"Content-Length": answer.promised_length or len(body)}).items():
                    self.send_header(name.replace("_", "-"), str(value))
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = handle_any

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Proxy:
    """Passes requests on, unless `fault` is set to a function that answers in their place."""

    def __init__(self, upstream):
        self.upstream, self.fault, self.asked = upstream, None, []
        self.most_in_flight = self._in_flight = 0
        self._lock = threading.Lock()

    @property
    def bulk(self):
        return [asked for asked in self.asked if asked.is_bulk]

    def __call__(self, asked):
        with self._lock:
            self.asked.append(asked)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            return self.fault(asked) if self.fault else self.forward(asked)
        finally:
            with self._lock:
                self._in_flight -= 1

    def forward(self, asked):
        return asked.forward(self.upstream)


@contextmanager
def fragile_link(port):
    """Relays TCP. Yields its port, and an event that cuts every connection for as long as it is set."""
    is_down = threading.Event()

    def relay(source, target):
        with suppress(OSError):
            source.settimeout(0.05)
            while not is_down.is_set():
                with suppress(TimeoutError):
                    target.sendall(source.recv(65536) or target.shutdown(socket.SHUT_RDWR) or b"-")

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                threading.Thread(target=relay, args=(upstream, self.request), daemon=True).start()
                relay(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1], is_down
        is_down.set()
        server.shutdown()
