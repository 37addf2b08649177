"""What a row of the benchmark is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.trial import ON_LEADER, Placement, Trial, Values


@dataclass(frozen=True)
class Figure:
    """A number that a row reports. More is better for a rate, and less for anything else."""

    key: str
    label: str
    unit: str
    lead: float | None = None  # The target, as a multiple of the peer's result.
    limit: float | None = None  # The target, as the most that Warren may need.

    @property
    def is_rate(self) -> bool:
        return self.unit == "/s"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    measure: str | Callable[[Trial], Values]  # The flags of `warren bench`, or a scenario.
    figures: Sequence[Figure]
    placement: Placement = ON_LEADER
    nodes: int = 3
    peer_queues: str | None = "quorum"
    fresh: bool = False  # It reads memory, which a reused peer would carry over.
    slow_sync: bool = False

    def run(self, trial: Trial) -> Values:
        values = trial.load(self.measure) if isinstance(self.measure, str) else self.measure(trial)
        return {figure.key: values[figure.key] for figure in self.figures}


@dataclass(frozen=True)
class Unpaired(Row):
    """A row that measures Warren alone."""

    peer_queues: str | None = None
