"""One serving process. With --processes, the others run this module."""

import logging
import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from separatrix_server.app.metrics import WORKERS
from separatrix_server.app.service import Service
from separatrix_server.logs import configure_logs, log
from separatrix_server.numerics.jit import start_compiler
from separatrix_server.processes import die_with_parent
from separatrix_server.rpc.server import RpcServer
from separatrix_server.serve import tuning
from separatrix_server.serve.preflight import address_of, listen, read_settings
from separatrix_server.serve.signals import StopSignal
from separatrix_server.settings import Settings
from separatrix_server.storage.store import open_store
from separatrix_server.web.server import HttpServer
from separatrix_server.workers.local import ONE_BLAS_THREAD, LocalWorker
from separatrix_server.workers.worker import Worker

_CALL_GRACE_SECONDS = 2
_MOST_FAILED_PROBES = 10  # in a row, after which this process makes way for a new one


def _workers(settings: Settings, index: int) -> list[Worker]:
    """This process's share of the workers."""
    if settings.scheduler:
        from separatrix_server.workers.dask.worker import cluster_workers

        return list(cluster_workers(settings, index))
    on_start = partial(tuning.lower_priority, settings, tuning.FIT_NICENESS)
    share = range(index, settings.local_workers, settings.processes)
    return [LocalWorker(settings.log_level, on_start) for _ in share]


@contextmanager
def serving(
    settings: Settings, index: int, http_socket: socket.socket
) -> Iterator[tuple[Service, int]]:
    """Serve both ports, and give gRPC's. Leaving the block drains."""
    threadpool_limits(1, "blas")
    os.environ.update(ONE_BLAS_THREAD)  # for the BLAS of scipy, which may be loaded later
    url = settings.database.get_secret_value() if settings.database else None
    store = open_store(settings.data_dir, url)
    with closing(store.database):
        service = Service(store, settings, _workers(settings, index), not (url or index))
        if settings.processes > 1:
            shared_folder = Path(os.environ["PROMETHEUS_MULTIPROC_DIR"])
            service.health.share(shared_folder / "heartbeat", is_first=not index)
        server = RpcServer(service, address_of(settings.host, settings.port))
        http_server = HttpServer(service, http_socket, server.port)
        WORKERS.labels(str(index)).set(len(service.runner.workers))
        threading.Thread(target=start_compiler, daemon=True).start()
        tuning.tune_serving(service)
        try:
            yield service, server.port
        finally:
            log("stopping")
            server.report_stopping()
            service.drain()
            http_server.begin_stopping(_CALL_GRACE_SECONDS)
            server.stop(_CALL_GRACE_SECONDS)
            http_server.wait_until_stopped()
            service.write_out()


def main(index: str) -> None:
    die_with_parent()
    settings = read_settings({})
    configure_logs(settings.log_level)
    stop = StopSignal(settings, impatient=False)  # both systemd and the first process signal it
    http_socket = listen(settings.host, settings.http_port, "--http-port", shared=True)
    with serving(settings, int(index), http_socket) as (service, _):
        while not stop.wait(1):
            if service.health.failed_probes >= _MOST_FAILED_PROBES:
                log("gRPC stopped answering", logging.ERROR)
                os._exit(1)  # it would go on taking a share of the port's connections


if __name__ == "__main__":
    main(*sys.argv[1:])
