"""What the dashboard's lists need beyond the RPCs' own operations."""

from separatrix.v1.model_pb2 import ModelVersion
from separatrix_server.app.service import Service
from separatrix_server.registry import overview, versions
from separatrix_server.registry.pages import Page
from separatrix_server.registry.references import Reference


def store_stamp(service: Service) -> str:
    """It is read from the database, so it shows what other replicas have done too."""
    with service.store.database.read() as sql:
        return overview.stamp(sql)


def newest_versions(
    service: Service, name: str, before: int, size: int
) -> tuple[dict[str, int], Page[ModelVersion]]:
    """A name's aliases, and its versions below a number, the newest first."""
    with service.store.database.read() as sql:
        numbers = overview.version_numbers(sql, name, before, size + 1)
        records = [versions.find(sql, Reference(name, n, None)).record for n in numbers[:size]]
        token = str(numbers[size - 1]) if len(numbers) > size else ""
        return versions.aliases_of(sql, name), Page(records, token)
