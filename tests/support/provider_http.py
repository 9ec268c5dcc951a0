"""Just enough HTTP/1.1 for the fake provider: keep-alive, chunked replies, and noticing a client leave."""

import asyncio
import re
from http import HTTPStatus

CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class Connection(asyncio.Protocol):
    """Runs `handle(connection, path, headers, body)` for each request; cancels it if the client leaves."""

    def __init__(self, handle, open_connections):
        self.handle = handle
        self.open_connections = open_connections
        self.received = bytearray()
        self.task = None

    def connection_made(self, transport):
        self.transport = transport
        self.open_connections.add(self)

    def connection_lost(self, error):
        self.open_connections.discard(self)
        if self.task:
            self.task.cancel()

    def data_received(self, data):
        self.received += data
        head_end = self.received.find(b"\r\n\r\n")
        if head_end < 0:
            return
        length = CONTENT_LENGTH.search(self.received, 0, head_end)
        end = head_end + 4 + (int(length[1]) if length else 0)
        if len(self.received) < end:
            return
        first, *lines = self.received[:head_end].decode("latin-1").split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        body = bytes(self.received[head_end + 4 : end])
        del self.received[:end]
        self.task = asyncio.create_task(self.handle(self, first.split()[1], headers, body))

    def start(self, status, content_type, headers=None):
        fields = {"Content-Type": content_type, "Transfer-Encoding": "chunked", **(headers or {})}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        phrase = next((known.phrase for known in HTTPStatus if known == status), "Unknown")
        self._write(f"HTTP/1.1 {status} {phrase}\r\n{lines}\r\n".encode())

    def send(self, chunk):
        if chunk:
            self._write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def end(self):
        self._write(b"0\r\n\r\n")

    def _write(self, data):
        if not self.transport.is_closing():
            self.transport.write(data)
