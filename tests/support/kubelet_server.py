"""The stand-in kubelet's logs and exec, to which the API server passes requests on."""

import base64
import hashlib
import json
import struct
import tempfile
import time
from contextlib import suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
OUTPUT, ERRORS, STATUS = 1, 2, 3


def handler_of(kubelet):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            _, kind, _, pod, name = address.path.split("/")
            query, container = parse_qs(address.query), kubelet.containers[pod, name]
            with suppress(OSError):
                if kind == "containerLogs":
                    self._send_log(container, {key: values[0] for key, values in query.items()})
                elif kubelet.refuses_exec or container.process.poll() is not None:
                    self.send_error(500, "container not found")
                else:
                    self._exec(container, query["command"])

        def _send_log(self, container, query):
            """It keeps to the file that was the newest when it was asked, and falls silent if that is rotated."""
            self.send_response(200)
            self.end_headers()
            since = datetime.fromisoformat(query.get("sinceTime", "1970-01-01T00:00:00Z"))
            lines, sent, is_alive = container.lines, 0, True
            while is_alive:
                is_alive = query.get("follow") == "true" and container.reader.is_alive()
                fresh = lines[sent:]
                for at, line in fresh:
                    prefix = f"{at:%Y-%m-%dT%H:%M:%S.%f}000+09:00 ".encode() if query.get("timestamps") else b""
                    if at >= since:
                        self.wfile.write(prefix + line)
                sent += len(fresh)
                time.sleep(0.05)

        def _exec(self, container, command):
            self._accept_websocket()
            with tempfile.TemporaryFile() as errors, container.run(command, stderr=errors) as process:
                while data := process.stdout.read(1 << 15):
                    self._send(OUTPUT, kubelet.on_the_wire(data))
                code = process.wait()
                errors.seek(0)
                self._send(ERRORS, errors.read())
            failure = {"status": "Failure", "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]}}
            self._send(STATUS, json.dumps(failure if code else {"status": "Success"}).encode())

        def _accept_websocket(self):
            digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
            self.protocol_version = "HTTP/1.1"
            self.send_response(101)
            self.send_header("Upgrade", "websocket")
            self.send_header("Connection", "Upgrade")
            self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
            self.send_header("Sec-WebSocket-Protocol", "v4.channel.k8s.io")
            self.end_headers()

        def _send(self, stream, data):
            self.wfile.write(struct.pack("!BBQB", 0x82, 127, len(data) + 1, stream) + data)

        def log_message(self, *_):
            pass

    return Handler
