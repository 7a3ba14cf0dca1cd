"""A version's latest rows, and the verdict on them.

In a day of traffic, a change that began a minute ago is too small a share to see. So the latest
rows are also summed apart, in two blocks. When the later one is full, it replaces the earlier.
"""

import json
from typing import NamedTuple, Self

from sqlalchemy import Connection

from separatrix_server.app.monitoring.drift.combining import assess_tally
from separatrix_server.app.monitoring.drift.importances import known_importances
from separatrix_server.app.monitoring.traffic.tally import Tally
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.profile.answers import RIGHT
from separatrix_server.storage.sql import traffic as stored
from separatrix_server.storage.sql.traffic import PeriodKey, Totals

# Enough rows to judge, and few enough that a change has filled a block within 500.
_BLOCK_ROWS = 250


class Verdict(NamedTuple):
    """The findings on a version's latest rows, stored so that they need no model to be read."""

    drifted: dict[str, float] | None = None  # effects, the worst first; None without a profile
    answers_drifted: bool = False
    confidence: float | None = None
    estimated_accuracy: float | None = None
    expected_accuracy: float | None = None  # the same estimate, on the profile's own answers

    @classmethod
    def of(cls, predictor: Predictor, tally: Tally, deadline: float) -> Self:
        """Judge a tally. `deadline` is for the columns' importances."""
        confidence = tally.confidence / tally.weight if tally.confidence else None
        if not (profile := predictor.profile):
            return cls(confidence=confidence)
        # Importances take time, and only ever excuse a column, so they wait until one is named.
        found, held = assess_tally(predictor, tally, None), profile.answers
        if found.drifted and (importances := known_importances(predictor, deadline)):
            found = assess_tally(predictor, tally, importances)
        return cls(
            {drift.column: drift.effect for drift in found.columns if drift.drifted},
            bool(found.answer_drift and found.answer_drift.drifted),
            confidence,
            found.estimated_accuracy,
            held.training.item(RIGHT) / held.rows if len(held.offsets) and held.rows else None,
        )

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text or "{}"))


class Latest(NamedTuple):
    total: Tally  # of all the version's calls, without histograms
    earlier: Tally
    later: Tally
    seen: int = 0
    verdict: str = ""

    @classmethod
    def none(cls) -> Self:
        return cls(Tally(), Tally(), Tally())

    @classmethod
    def read(cls, sql: Connection, name: str, version: int) -> Self:
        if (row := stored.totals(sql, name, version)) is None:
            return cls.none()
        total, earlier, later = map(Tally.unpack, (row.tally, row.earlier, row.later))
        return cls(total, earlier, later, row.seen, row.verdict)

    @property
    def tally(self) -> Tally:
        return Tally.sum([self.earlier, self.later])

    def after(self, more: Tally) -> Self:
        total, later = Tally.sum([self.total, more]), Tally.sum([self.later, more])
        total.histograms = None
        total.answers.clear()
        if later.rows < _BLOCK_ROWS:
            return self._replace(total=total, later=later)
        return self._replace(total=total, earlier=later, later=Tally())

    def store(self, sql: Connection, key: PeriodKey, verdict: Verdict | None) -> None:
        """Write the totals. Without a new verdict, the last one stands."""
        total, earlier, later = (tally.pack() for tally in self[:3])
        seen = max(self.seen, key.start)
        text = self.verdict if verdict is None else json.dumps(verdict._asdict())
        stored.store_totals(sql, Totals(key.name, key.version, seen, total, earlier, later, text))
