"""Bearer tokens and their scopes."""

import ipaddress
import secrets
from enum import IntEnum
from pathlib import Path

from separatrix_server.errors import Forbidden, NotPossible, Unauthenticated
from separatrix_server.settings import Settings
from separatrix_server.storage.directory import write_once


class Scope(IntEnum):
    """Each scope includes those before it."""

    PUBLIC = 0
    PREDICT = 1
    EXPLAIN = 2
    TRAIN = 3
    ADMIN = 4


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    def __init__(self, settings: Settings) -> None:
        # A token that is given for two scopes gets the lesser.
        configured = {
            Scope.ADMIN: settings.token,
            Scope.TRAIN: settings.train_token,
            Scope.EXPLAIN: settings.explain_token,
            Scope.PREDICT: settings.predict_token,
        }
        self.token_file: Path | None = settings.token_file
        if not (self.token_file or any(configured.values()) or is_loopback(settings.host)):
            self.token_file = settings.data_dir.resolve() / "token"
        # A dict compares keyed hashes before any text, so its timing says nothing of a token.
        self._scopes: dict[str, Scope] = {}
        if self.token_file:
            tokens = write_once(self.token_file, secrets.token_urlsafe(32))
            self._grant(tokens, Scope.ADMIN, str(self.token_file))
        for scope, secret in configured.items():
            if secret:
                self._grant(secret.get_secret_value(), scope, f"the {scope.name.lower()} token")

    def _grant(self, tokens: str, scope: Scope, source: str) -> None:
        listed = tokens.replace(",", " ").split()
        if not listed or not all(token.isascii() and token.isprintable() for token in listed):
            raise NotPossible(f"{source} is empty, or is not printable ASCII")
        self._scopes |= dict.fromkeys(listed, scope)

    @property
    def open(self) -> bool:
        """No token is needed."""
        return not self._scopes

    def check(self, authorization: str | None, needed: Scope) -> None:
        """Refuse a call whose token lacks the scope. `authorization` is "Bearer TOKEN"."""
        if not (self._scopes and needed):
            return
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated(
                "this server needs a token: set SEPARATRIX_TOKEN, or send the header "
                "`authorization: Bearer TOKEN`"
            )
        scope = self._scopes.get(token.strip())
        if scope is None:
            raise Unauthenticated("the server does not know this token")
        if scope < needed:
            raise Forbidden(
                f"this needs the {needed.name.lower()} scope, and the token has only "
                f"{scope.name.lower()}"
            )
