"""Runs the HTTP server in a thread beside the gRPC one."""

import asyncio
import socket
import ssl
import threading
from functools import partial
from typing import Any

import uvicorn

from separatrix_server.app.service import Service
from separatrix_server.web.connections import Connection
from separatrix_server.web.guard import Guard
from separatrix_server.web.routes import make_application
from separatrix_server.web.rpcs.adapter import Rpcs


def _config(service: Service, grpc_port: int) -> uvicorn.Config:
    settings = service.settings
    protocol: Any = partial(Connection, service.capacity.http_connections, settings.silence_seconds)
    return uvicorn.Config(
        Rpcs(service, Guard(make_application(service, grpc_port), settings)),
        loop="uvloop",
        http=protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        ssl_ca_certs=str(settings.tls_client_ca) if settings.tls_client_ca else None,
        ssl_cert_reqs=ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE,
    )


class HttpServer(uvicorn.Server):
    def __init__(self, service: Service, listening: socket.socket, grpc_port: int) -> None:
        """`grpc_port` is what the first page tells people to call."""
        super().__init__(_config(service, grpc_port))
        self.config.load()  # here, so that a failure stops the start and not only the thread
        self._grace_seconds = 0.0
        self._thread = threading.Thread(
            target=self.run, args=[[listening]], name="http", daemon=True
        )
        self._thread.start()

    def begin_stopping(self, grace_seconds: float) -> None:
        """Take no more calls, and give those under way so long to end."""
        self._grace_seconds, self.should_exit = grace_seconds, True

    def wait_until_stopped(self) -> None:
        self._thread.join(self._grace_seconds + 1)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn would wait without limit, for a caller who may never read."""
        asyncio.get_running_loop().call_later(self._grace_seconds, self._hang_up)
        await super().shutdown(sockets)

    def _hang_up(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()
