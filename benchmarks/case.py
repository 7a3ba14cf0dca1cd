"""One row of the training table: an algorithm, a data set and the peers to put beside it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from benchmarks.datasets import Split


@dataclass(frozen=True)
class Case:
    algorithm: str
    data_name: str  # with its shape, such as "Letter 16,000 x 16"
    data: Callable[[], Split]
    peer: Callable[[], Any]  # scikit-learn's fastest estimator for the same problem, unfitted
    params: Mapping[str, Any] = field(default_factory=dict)
    queries: int = 2_000  # the test rows that are predicted and scored
    # Reported beside the peer where they are installed. Each imports its library when called.
    others: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    # Parameters that only match the peer's defaults. The case's name leaves them out.
    peer_defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        words = [self.algorithm, *(f"{key}={value}" for key, value in self.params.items())]
        return f"{' '.join(words)}, {self.data_name}"

    @property
    def all_params(self) -> dict[str, Any]:
        return {**self.peer_defaults, **self.params}
