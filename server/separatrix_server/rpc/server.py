"""The gRPC server: its services, its pool and its port."""

from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from separatrix.v1 import prediction_pb2, registry_pb2, training_pb2
from separatrix_server.app.service import Service
from separatrix_server.errors import NotPossible
from separatrix_server.rpc.handlers import add_servicer
from separatrix_server.rpc.inference.messages import SERVICE as INFERENCE
from separatrix_server.rpc.inference.servicer import InferenceServicer
from separatrix_server.rpc.pool import WarmestFirstPool
from separatrix_server.rpc.prediction import PredictionServicer
from separatrix_server.rpc.registry import RegistryServicer
from separatrix_server.rpc.training import TrainingServicer
from separatrix_server.settings import Settings

_SPARE_THREADS = 256  # to refuse calls, and answer health checks, when every lane is full


def _options(settings: Settings) -> list[tuple[str, int]]:
    return [
        ("grpc.max_receive_message_length", int(settings.max_message_bytes)),
        # On by default, and then a second server would silently take some of the calls.
        ("grpc.so_reuseport", settings.processes > 1),
        ("grpc.keepalive_time_ms", 30_000),
        ("grpc.keepalive_timeout_ms", 30_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.enable_channelz", 0),
    ]


def _credentials(settings: Settings) -> grpc.ServerCredentials | None:
    if not (settings.tls_cert and settings.tls_key):
        return None
    pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
    authority = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=bool(authority))


def _servicers(service: Service) -> dict[Any, object]:
    return {
        training_pb2.DESCRIPTOR.services_by_name["TrainingService"]: TrainingServicer(service),
        prediction_pb2.DESCRIPTOR.services_by_name["PredictionService"]: PredictionServicer(
            service
        ),
        registry_pb2.DESCRIPTOR.services_by_name["RegistryService"]: RegistryServicer(service),
    }


class RpcServer:
    def __init__(self, service: Service, address: str) -> None:
        threads = sum(lane.size for lane in service.lanes.values()) + _SPARE_THREADS
        self._server = grpc.server(
            WarmestFirstPool(),  # type: ignore[arg-type]
            options=_options(service.settings),
            maximum_concurrent_rpcs=threads,
        )
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        servicers = _servicers(service)
        names = [descriptor.full_name for descriptor in servicers]
        for name in names:
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        mirror = reflection.ReflectionServicer(
            [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        )
        servicers[reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]] = mirror
        servicers[INFERENCE] = InferenceServicer(service)
        for descriptor, servicer in servicers.items():
            add_servicer(self._server, service, descriptor, servicer)
        try:
            if credentials := _credentials(service.settings):
                self.port = self._server.add_secure_port(address, credentials)
            else:
                self.port = self._server.add_insecure_port(address)
        except RuntimeError as error:
            raise NotPossible(f"cannot listen on {address}") from error
        self._server.start()

    def report_stopping(self) -> None:
        self._health.enter_graceful_shutdown()

    def stop(self, grace: float) -> None:
        self._server.stop(grace).wait()
