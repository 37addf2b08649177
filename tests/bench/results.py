"""Results, which gather in one JSON file over any number of invocations, and their table."""

import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.row import Figure, Row
from bench.trial import Values


@dataclass
class Series:
    """The runs of one row on one broker."""

    seconds: float
    scale: float
    machine: str
    runs: list[Values] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class Line:
    """One figure of one row, with its value in each run."""

    row: Row
    figure: Figure
    warren: Sequence[float]
    peer: Sequence[float]
    remark: str = ""

    @property
    def title(self) -> str:
        return f"{self.row.title}: {self.figure.label}"

    @property
    def lead(self) -> float | None:
        """The median of how many times better Warren did than the peer's run of the same number."""
        if not self.warren or not self.peer or min(*self.warren, *self.peer) <= 0:
            return None
        runs = range(max(len(self.warren), len(self.peer)))
        ratios = [self.warren[run % len(self.warren)] / self.peer[run % len(self.peer)] for run in runs]
        return statistics.median(ratio if self.figure.is_rate else 1 / ratio for ratio in ratios)

    @property
    def is_met(self) -> bool | None:
        if self.figure.limit is not None and self.warren:
            return statistics.median(self.warren) <= self.figure.limit
        if self.figure.lead is not None and self.lead is not None:
            return self.lead >= self.figure.lead
        return None

    def shown(self, values: Sequence[float]) -> str:
        return quantity(statistics.median(values), self.figure.unit) if values else ""

    def cells(self) -> list[str]:
        figure = self.figure
        target = times(figure.lead) if figure.limit is None else f"≤ {quantity(figure.limit, figure.unit)}"
        verdict = {True: "met", False: "**missed**", None: ""}[self.is_met]
        runs = f"{len(self.warren)} + {len(self.peer)}" if self.peer else str(len(self.warren))
        verdict = "; ".join(filter(None, [verdict, self.remark]))
        return [self.title, self.shown(self.warren), self.shown(self.peer), times(self.lead), target, runs, verdict]


class Results:
    def __init__(self, file: Path) -> None:
        self._file = file
        saved = json.loads(file.read_text()) if file.exists() else {}
        self.rows = {name: {side: Series(**each) for side, each in sides.items()} for name, sides in saved.items()}

    def save(self) -> None:
        saved = {name: {side: asdict(each) for side, each in sides.items()} for name, sides in self.rows.items()}
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(saved, indent=1) + "\n")
        draft.replace(self._file)

    def lines(self, rows: Sequence[Row]) -> Iterator[Line]:
        for row in rows:
            sides = self.rows.get(row.name, {})
            remarks = [f"{side} failed" for side, series in sides.items() if series.error]
            remarks += [f"{side} at scale {series.scale:g}" for side, series in sides.items() if series.scale != 1]
            for figure in row.figures if sides else []:
                values = {side: [run[figure.key] for run in series.runs] for side, series in sides.items()}
                yield Line(row, figure, values.get("warren", []), values.get("peer", []), "; ".join(remarks))


def quantity(number: float, unit: str) -> str:
    """Three significant digits, which is more than a run repeats to."""
    rounded = float(f"{number:.3g}")
    digits = f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"
    return f"{digits}{unit}" if unit in ("", "/s", "×") else f"{digits} {unit}"


def times(lead: float | None) -> str:
    return "" if lead is None else quantity(lead, "×")


def table(lines: Sequence[Line], peer_name: str) -> str:
    head = ["Load", "Warren", peer_name, "Lead", "Target", "Runs", ""]
    rule = ["---", *["--:"] * 5, "---"]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [head, rule, *(line.cells() for line in lines)])
