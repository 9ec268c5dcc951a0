"""Refuses an oversized request as it arrives. Daphne would store all of it before Django saw any."""

import json
from typing import Any

from daphne.http_protocol import HTTPFactory, WebRequest
from django.conf import settings

# Closing on a client that is still sending resets the connection, and it never reads the refusal.
LINGER_SECONDS = 5


class LimitedRequest(WebRequest):  # type: ignore[misc]
    received = 0
    refused = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Twisted would parse each form on the event loop, and nothing uses the result.
        super().__init__(*args, **kwargs, parsePOSTFormSubmission=False)

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        self._check(length or 0)

    def handleContentChunk(self, data: bytes) -> None:
        self.received += len(data)
        self._check(self.received)
        if not self.refused:
            super().handleContentChunk(data)

    def process(self) -> None:
        if self.refused:
            self.transport.loseConnection()
        else:
            super().process()

    def _check(self, size: int) -> None:
        limit = settings.AGENTSITE_MAX_REQUEST_BYTES
        if self.refused or size <= limit:
            return
        self.refused = True
        body = json.dumps({"detail": f"The request is over {limit:,} bytes (AGENTSITE_MAX_REQUEST_BYTES)."})
        self.transport.write(
            "HTTP/1.1 413 Content Too Large\r\nConnection: close\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        self.channel.callLater(LINGER_SECONDS, self.transport.loseConnection)


class LimitedHTTPFactory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, addr: Any) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = LimitedRequest
        return protocol
