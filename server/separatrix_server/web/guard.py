"""Keeps out other sites that are open in the same browser, which can reach loopback too."""

import re
from functools import lru_cache

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from separatrix_server.app.access import is_loopback
from separatrix_server.errors import Forbidden, quoted
from separatrix_server.settings import Settings
from separatrix_server.web.calls import refusal_response
from separatrix_server.web.replies import Headers

# plotly.js adds an empty <style> and fills it through the object model. This is that element.
# It also adds the styles of its maps, which are not used here and stay blocked.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; "
        "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_AUTHORITY = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d*)?")


def _host_of(authority: str) -> str:
    """The host without its port and brackets: that of "[::1]:8080" is "::1"."""
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2] if match else authority).lower()


def _is_from_another_site(headers: Headers) -> bool:
    """A browser names the origin of whatever is not a GET or a HEAD. Other programs name none."""
    if site := headers.get(b"sec-fetch-site"):  # browsers send it only to HTTPS and to loopback
        return site != b"same-origin"
    origin = headers.get(b"origin")
    # The scheme is left out, because a proxy may have taken TLS off.
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        listed = settings.allowed_hosts.replace(",", " ").split()
        self._hosts = {_host_of(host) for host in (settings.host, *listed)}
        # Off loopback every route with data needs a token, which a rebound name does not bring.
        self._any_host = not (listed or is_loopback(settings.host))
        self._answers_to = lru_cache(64)(self._is_own_name)

    def _is_own_name(self, authority: bytes) -> bool:
        host = _host_of(authority.decode("latin-1"))
        return self._any_host or host in self._hosts or is_loopback(host)

    def check(self, verb: str, headers: Headers) -> None:
        """Refuse a request that another site's page may have made."""
        if not self._answers_to(authority := headers.get(b"host", b"")):
            host = _host_of(authority.decode("latin-1"))
            raise Forbidden(
                f"this server does not answer to the name {quoted(host)}; "
                "add it to SEPARATRIX_ALLOWED_HOSTS",
                "HOST_NOT_ALLOWED",
            )
        if verb not in ("GET", "HEAD") and _is_from_another_site(headers):
            raise Forbidden(
                "a page of another site may not call this server; call it from that site's server",
                "CROSS_ORIGIN",
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        try:
            self.check(scope["method"], dict(scope["headers"]))
        except Forbidden as refusal:
            app = refusal_response(refusal)
        await app(scope, receive, send_with_headers)
