"""Uvicorn's HTTP/1.1, with two changes.

A reply's head and body go out in one write, since a write costs a tenth of what a list does. And a request
that offers another protocol, as Java's and curl's do with `Upgrade: h2c`, keeps its body.
"""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class CorkedTransport:
    """Sends together all that is written in one turn of the event loop."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self.is_closing = transport, loop, transport.is_closing
        self._held: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._held:
            self._loop.call_soon(self._flush)
        self._held.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.write(b"".join(held))


class HttpProtocol(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        corked: Any = CorkedTransport(transport, self.loop)
        super().connection_made(corked)

    def data_received(self, data: bytes) -> None:
        """The parser takes all that follows such an offer for the other protocol. So it starts again."""
        self._unset_keepalive_if_required()
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
            except httptools.HttpParserUpgrade as upgrade:
                if self.scope["method"] == "CONNECT":  # which is such an offer by itself
                    return self.send_400_response("This server is no proxy.")
                [end_of_head] = upgrade.args
                data = self._head_without_upgrade() + data[end_of_head:]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's has

    def _should_upgrade(self) -> bool:
        """Uvicorn asks this of each offer. True keeps it from answering the request as first parsed."""
        return True

    def _head_without_upgrade(self) -> bytes:
        start = b"%s %s HTTP/%s" % (
            self.parser.get_method(),
            self.url,
            self.parser.get_http_version().encode(),
        )
        headers = [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([start, *headers]) + b"\r\n\r\n"
