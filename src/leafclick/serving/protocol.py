"""uvicorn's HTTP protocol, with two things that its fast parser lacks and its slow one has."""

import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 64_000
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r]*", re.IGNORECASE)


class Protocol(HttpToolsProtocol):
    """It limits the headers, which are read before any token is checked.

    It also passes over an offer to upgrade to HTTP/2, on which the parser would drop the body.
    Java's own client makes that offer by default.
    """

    _is_in_headers = True
    _unparsed = 0  # bytes since the headers were complete, or since the last piece of a body

    def data_received(self, data: bytes) -> None:
        if self._is_in_headers:
            headers, blank_line, body = data.partition(b"\r\n\r\n")
            data = _UPGRADE.sub(b"", headers) + blank_line + body
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {MAX_HEADER_BYTES:,} bytes, the limit.")

    def on_headers_complete(self) -> None:
        self._is_in_headers, self._unparsed = False, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_in_headers = True
        super().on_message_complete()
