"""Keeps out other sites that are open in the same browser, which can reach loopback too."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from separatrix_server.app.access import is_loopback
from separatrix_server.errors import Forbidden, quoted
from separatrix_server.settings import Settings
from separatrix_server.web.calls import refusal_response

# plotly.js adds an empty <style> and fills it through the object model. This is that element.
# It also adds the styles of its maps, which are not used here and stay blocked.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_HEADERS = {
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
    """ "[::1]:8080" is "::1"."""
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2] if match else authority).lower()


def _is_same_origin(headers: Headers) -> bool:
    if site := headers.get("sec-fetch-site"):  # browsers send it only to HTTPS and to loopback
        return site == "same-origin"
    # The scheme is left out, because a proxy may have taken TLS off.
    return headers.get("origin", "").partition("://")[2] == headers.get("host")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        listed = settings.allowed_hosts.replace(",", " ").split()
        self._hosts = {_host_of(host) for host in (settings.host, *listed)}
        # Off loopback every route with data needs a token, which a rebound name does not bring.
        self._any_host = not (listed or is_loopback(settings.host))

    def _objection(self, method: str, headers: Headers) -> Forbidden | None:
        host = _host_of(headers.get("host", ""))
        if not (self._any_host or host in self._hosts or is_loopback(host)):
            return Forbidden(
                f"this server does not answer to the name {quoted(host)}; "
                "add it to SEPARATRIX_ALLOWED_HOSTS",
                "HOST_NOT_ALLOWED",
            )
        if method not in ("GET", "HEAD") and not _is_same_origin(headers):
            return Forbidden("only the dashboard's own pages may send this", "CROSS_ORIGIN")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        objection = self._objection(scope["method"], Headers(scope=scope))
        app = refusal_response(objection) if objection else self._app
        await app(scope, receive, send_with_headers)
