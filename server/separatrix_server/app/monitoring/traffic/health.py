"""A few figures on each of many names, from stored sums and verdicts alone."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from separatrix.v1.monitoring_pb2 import Health
from separatrix_server.app.monitoring.traffic.latest import Verdict
from separatrix_server.app.monitoring.traffic.window import DAY, HOUR, Window
from separatrix_server.errors import InvalidInput
from separatrix_server.storage.references import check_name
from separatrix_server.storage.sql import traffic
from separatrix_server.storage.sql.database import Database

_MOST_NAMES = 1000
_HOURS = DAY // HOUR


def _write_verdicts(health: Health, verdicts: Mapping[int, Verdict]) -> None:
    """Fill in the drift of all the versions, with the live version's columns first."""
    columns: dict[str, float] = {}
    for version in sorted(verdicts, key=lambda version: version != health.version):
        verdict = verdicts[version]
        columns |= verdict.drifted or {}
        health.answers_drifted |= verdict.answers_drifted
        if verdict.drifted or verdict.answers_drifted:
            health.drifted_versions.append(version)
        if version == health.version and verdict.estimated_accuracy is not None:
            health.estimated_accuracy = verdict.estimated_accuracy
    health.drifted.extend(columns)


def health_of(database: Database, names: Sequence[str]) -> list[Health]:
    if len(names) > _MOST_NAMES:
        raise InvalidInput(f"ask about at most {_MOST_NAMES:,} names at once, not {len(names):,}")
    found = {name: Health(name=check_name(name), hourly_rows=[0] * _HOURS) for name in names}
    window = Window.of_last(_HOURS, time.time())
    with database.read() as sql:
        for name, hour, calls, rows, failed in traffic.hourly_sums(sql, found, window.start):
            health, hours_ago = found[name], int(window.end) // HOUR - hour
            health.calls += calls
            health.rows += rows
            health.errors += failed
            health.hourly_rows[-1 - min(max(hours_ago, 0), _HOURS - 1)] += rows
        for name, version in traffic.live_versions(sql, found).items():
            found[name].version = version
        verdicts: dict[str, dict[int, Verdict]] = defaultdict(dict)
        for name, version, text in traffic.verdicts_in_service(sql, found, window.start):
            verdicts[name][version] = Verdict.parse(text)
    for name, by_version in verdicts.items():
        _write_verdicts(found[name], by_version)
    return [found[name] for name in names]
