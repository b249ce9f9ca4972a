"""A link that delays every request, as the way to a real object store does, and notes what is asked."""

import asyncio
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

_REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")


@dataclass
class Link:
    url: str = ""
    requests: list[tuple[str, str]] = field(default_factory=list)
    """The method and the target of each."""


@contextmanager
def delayed(upstream: str, seconds: float) -> Iterator[Link]:
    """Connections are kept alive, and opening one costs a delay of its own."""
    link, address = Link(), urlsplit(upstream)

    async def relay(source: asyncio.StreamReader, target: asyncio.StreamWriter, carries_requests: bool) -> None:
        with suppress(OSError):
            while data := await source.read(1 << 20):
                if carries_requests and (line := _REQUEST_LINE.match(data)):
                    link.requests.append((line[1].decode(), unquote(line[2].decode())))
                    await asyncio.sleep(seconds)
                target.write(data)
                await target.drain()
        target.close()

    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        await asyncio.sleep(seconds)
        from_server, to_server = await asyncio.open_connection(address.hostname, address.port, limit=1 << 20)
        await asyncio.gather(relay(from_client, to_server, True), relay(from_server, to_client, False))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    link.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield link
    finally:
        loop.call_soon_threadsafe(server.close)
