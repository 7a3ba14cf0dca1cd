"""What has happened to a model since it went live."""

from separatrix.errors import as_invalid_argument
from separatrix.model import ModelRef, reference
from separatrix.monitoring import Report
from separatrix.options import assign
from separatrix.session import Session
from separatrix.v1.monitoring_pb2 import MonitorRequest


class MonitoringCalls:
    _session: Session

    async def monitor(self, model: ModelRef, hours: float = 24) -> Report:
        """Traffic, drift and accuracy: of all the versions of "name", or of "name:3" alone."""
        request = MonitorRequest()
        with as_invalid_argument:
            assign(request, model=reference(model), hours=hours)
        return Report.decode(await self._session.call("Monitor", request))
