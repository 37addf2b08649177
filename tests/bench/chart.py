"""Warren's lead in each row, as an SVG bar chart on a logarithmic scale."""

import math
from collections.abc import Sequence
from html import escape

from bench.results import Line, times

WIDTH, PLOT_LEFT, PLOT_RIGHT, TOP, ROW_HEIGHT = 980, 400, 740, 64, 22
STYLE = """
svg { font: 12px system-ui, sans-serif; --paper: #fff; --ink: #1f2328; --faint: #656d76; --grid: #d8dee4 }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --grid: #30363d } }
"""
AHEAD, BEHIND = "#2f81f7", "#d1772a"


def text(x: float, y: float, content: str, anchor: str = "start", style: str = "fill: var(--ink, #1f2328)") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" style="{style}">{escape(content)}</text>'


def chart(lines: Sequence[Line], peer_name: str) -> str | None:
    bars = [(line, line.lead) for line in lines if line.lead is not None]
    if not bars:
        return None
    least, most = min(1, *(lead for _, lead in bars)), max(10, *(lead for _, lead in bars))
    bottom = TOP + ROW_HEIGHT * len(bars)
    faint = "fill: var(--faint, #656d76)"

    def x(lead: float) -> float:
        return PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * math.log(lead / least) / math.log(most / least)

    title = f"How many times better Warren does than {peer_name}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 16}" role="img">',
        f"<title>{escape(title)}</title><style>{STYLE}</style>",
        '<rect width="100%" height="100%" style="fill: var(--paper, #fff)"/>',
        text(16, 26, title, style="fill: var(--ink, #1f2328); font-size: 16px; font-weight: 600"),
        text(WIDTH - 100, TOP - 10, "Warren", "end", faint),
        text(WIDTH - 16, TOP - 10, peer_name, "end", faint),
    ]
    for tick in (digit * 10.0**power for power in range(-3, 6) for digit in (1, 2, 5)):
        if least <= tick <= most:
            parts.append(f'<path d="M{x(tick):.0f} {TOP - 4}V{bottom}" style="stroke: var(--grid, #d8dee4)"/>')
            parts.append(text(x(tick), TOP - 10, times(tick), "middle", faint))
    for number, (line, lead) in enumerate(bars):
        y, (left, right) = TOP + ROW_HEIGHT * number, sorted([x(1), x(lead)])
        colour = AHEAD if lead >= 1 else BEHIND
        parts += [
            text(PLOT_LEFT - 12, y + 15, line.title, "end"),
            f'<rect x="{left:.0f}" y="{y + 4}" width="{right - left:.0f}" height="14" rx="2" fill="{colour}"/>',
            text(right + 6, y + 15, times(lead)),
            text(WIDTH - 100, y + 15, line.shown(line.warren), "end"),
            text(WIDTH - 16, y + 15, line.shown(line.peer), "end", faint),
        ]
    return "\n".join([*parts, "</svg>\n"])
