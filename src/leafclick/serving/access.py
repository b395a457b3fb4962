"""Who may call the server: whoever has its token or, if it has none, programs on this machine."""

import hmac
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from leafclick.serving.settings import TOKEN_VARIABLE

_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)


def check_access(headers: Headers, token: bytes) -> None:
    if token:
        _require_token(headers, token)
    else:
        _refuse_web_pages(headers)


def _require_token(headers: Headers, token: bytes) -> None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    is_right = hmac.compare_digest(given.strip().encode("latin-1"), token)  # in constant time
    if not (is_right and scheme.lower() == "bearer"):
        raise HTTPException(
            401,
            f"Authorization: send `Bearer`, a space, and the server's {TOKEN_VARIABLE}.",
            {"WWW-Authenticate": "Bearer"},
        )


def _refuse_web_pages(headers: Headers) -> None:
    """Any page that is open in a browser on this machine can post to loopback.

    The browser then names the page's site in Origin, whatever the content type, and no other
    client sends that header. A page can also point its own site's name at 127.0.0.1 (DNS
    rebinding), to read the answers. That name is then the Host.
    """
    if "origin" in headers:
        raise HTTPException(403, "Origin: web pages may not call this server. Call it from yours.")
    if not _LOOPBACK_HOST.fullmatch(headers.get("host", "localhost")):
        raise HTTPException(
            403, f"Host: without {TOKEN_VARIABLE}, call this server as localhost or 127.0.0.1."
        )
