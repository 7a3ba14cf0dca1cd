"""The servicers that both adapters serve."""

from typing import Any

from separatrix_server.api.descriptors import SERVICES
from separatrix_server.api.monitoring import MonitoringServicer
from separatrix_server.api.prediction import PredictionServicer
from separatrix_server.api.registry import RegistryServicer
from separatrix_server.api.training import TrainingServicer
from separatrix_server.app.service import Service

_SERVICERS = {
    "TrainingService": TrainingServicer,
    "PredictionService": PredictionServicer,
    "RegistryService": RegistryServicer,
    "MonitoringService": MonitoringServicer,
}


def own_servicers(service: Service) -> dict[Any, object]:
    """For each descriptor of a service of separatrix.v1, an object with a method for each RPC."""
    return {descriptor: _SERVICERS[descriptor.name](service) for descriptor in SERVICES}
