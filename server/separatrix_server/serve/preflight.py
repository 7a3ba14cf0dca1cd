"""What is checked before the server starts, so that each failure comes in plain words."""

import errno
import fcntl
import os
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from separatrix_server.errors import InvalidInput, NotPossible
from separatrix_server.settings import Settings
from separatrix_server.storage.directory import DataDirectory


def read_settings(options: Mapping[str, Any]) -> Settings:
    """Options that are None come from the environment, or are the defaults."""
    try:
        settings = Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(f"SEPARATRIX_{str(first['loc'][0]).upper()}: {first['msg']}") from None
    # "localhost" is two addresses, and a bind that gets only one of them passes for a success.
    host = "127.0.0.1" if settings.host == "localhost" else settings.host.strip("[]")
    return settings.model_copy(update={"host": host})


def check_cluster_extra(scheduler: object, database: object) -> None:
    for wanted, module in ((scheduler, "distributed"), (database, "psycopg")):
        if wanted and not find_spec(module):
            raise NotPossible('PostgreSQL and Dask need an extra: pip install ".[cluster]"')


def check_tls(settings: Settings) -> None:
    cert, key, authority = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if not (cert or key or authority):
        return
    if not (cert and key):
        raise InvalidInput("TLS needs both --tls-cert and --tls-key")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")
        if authority:
            context.load_verify_locations(authority)
    except OSError as error:
        files = ", ".join(str(path) for path in (cert, key, authority) if path)
        raise InvalidInput(
            f"cannot use {files} as PEM certificates and an unencrypted key: {error.strerror}"
        ) from None


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, option: str, shared: bool = False) -> socket.socket:
    """A listening socket. If it is `shared`, this server's other processes may listen too."""
    try:
        return socket.create_server(
            (host, port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),  # as gRPC does
            reuse_port=shared,
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise NotPossible(
                f"port {port} is already in use, perhaps by another Separatrix server. "
                f"Stop that, or choose another port with {option}"
            ) from None
        raise NotPossible(f"cannot listen on {address_of(host, port)}: {error.strerror}") from None


def claim_http_port(settings: Settings) -> socket.socket:
    """The first bind is never shared, so that it fails if another server has the port."""
    alone = listen(settings.host, settings.http_port, "--http-port")
    if settings.processes == 1:
        return alone
    with alone:
        port = alone.getsockname()[1]
    return listen(settings.host, port, "--http-port", shared=True)


@contextmanager
def holding_directory(root: Path, alone: bool) -> Iterator[None]:
    """Replicas share a data directory; a SQLite server has it alone. A crash frees the lock."""
    try:
        DataDirectory(root).create()
        descriptor = os.open(DataDirectory(root).lock, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise NotPossible(f"cannot use {root} as the data directory: {error.strerror}") from None
    with os.fdopen(descriptor) as lock:
        try:
            fcntl.flock(lock, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise NotPossible(
                f"the data directory {root} is already in use by another Separatrix server. "
                "Stop that, or choose another with --data-dir"
            ) from None
        yield
