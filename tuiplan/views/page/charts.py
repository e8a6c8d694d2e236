"""Shapes for the page's charts, in the units of their SVG. Their size does not grow with tasks."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from tuiplan.model.units import format_duration, format_number

WIDTH, HEIGHT, ROW_HEIGHT = 800, 220, 34
_MOST_TICKS = 7
_BARS = 64
_SHORTEST = 0.01  # seconds
_LOWEST_BAR = 0.06  # of the highest, since one straggler among thousands must still show
_HOUR, _DAY = 3600, 86400
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, *(_HOUR * n for n in (1, 2, 3, 6, 12, 24)))
_DURATIONS = (0.01, 0.1, 1, 10, 60, 600, _HOUR, 6 * _HOUR, _DAY, 7 * _DAY, 70 * _DAY)


class Tick(NamedTuple):
    at: float
    label: str


class TimeChart(NamedTuple):
    layers: list[tuple[str, str]]  # a name and a path, from the bottom up
    held: str
    across: list[Tick]
    up: list[Tick]
    bin_seconds: float


class Spread(NamedTuple):
    paths: list[str]
    across: list[Tick]


def _steps(values: np.ndarray, top: float, height: int) -> str:
    """Return the outline of bars that stand side by side."""
    width = WIDTH / len(values)
    corners = (
        f"V{height * (1 - value / top):.1f}H{(at + 1) * width:.1f}"
        for at, value in enumerate(values.tolist())
    )
    return f"M0 {height}{''.join(corners)}V{height}"


def timeline(edges: np.ndarray, held: np.ndarray, busy: dict[str, np.ndarray]) -> TimeChart:
    stacked = np.cumsum(list(busy.values()), axis=0)
    most = max(held.max(), stacked.max(initial=0)) or 1
    scale = 10 ** math.floor(math.log10(most / 4))
    step = next(digit * scale for digit in (1, 2, 5, 10) if digit * scale * 5 >= most)
    count = math.ceil(most / step - 1e-6)
    top = step * count
    return TimeChart(
        [(name, _steps(row, top, HEIGHT)) for name, row in zip(busy, stacked, strict=True)],
        _steps(held, top, HEIGHT),
        _moments(float(edges[0]), float(edges[-1])),
        [Tick(HEIGHT * (1 - at / count), format_number(at * step)) for at in range(count + 1)],
        float(edges[1] - edges[0]),
    )


def _moments(first: float, last: float) -> list[Tick]:
    least = (last - first) / _MOST_TICKS
    step = next((size for size in _STEPS if size >= least), _DAY * math.ceil(least / _DAY))
    if step >= _DAY:
        layout = "%Y-%m-%d"
    elif step >= 60:
        layout = "%H:%M" if first // _DAY == last // _DAY else "%d %b %H:%M"
    else:
        layout = "%H:%M:%S"
    return [
        Tick(
            WIDTH * (at - first) / (last - first), datetime.fromtimestamp(at, UTC).strftime(layout)
        )
        for at in range(math.ceil(first / step) * step, math.floor(last) + 1, step)
    ]


def spread(groups: Sequence[np.ndarray]) -> Spread:
    """Draw a histogram of each group's seconds, all on one logarithmic axis."""
    times = [np.clip(row, _SHORTEST, _DURATIONS[-1]) for row in groups]
    lowest, highest = min(map(np.min, times)), max(map(np.max, times))
    first = max(at for at in _DURATIONS[:-1] if at <= lowest)
    last = min(at for at in _DURATIONS if at >= highest and at > first)
    counts = [np.histogram(row, np.geomspace(first, last, _BARS + 1))[0] for row in times]
    heights = [np.where(row, np.maximum(row / row.max(), _LOWEST_BAR), 0) for row in counts]
    return Spread(
        [_steps(row, 1.1, ROW_HEIGHT) for row in heights],
        [
            Tick(WIDTH * math.log(at / first) / math.log(last / first), format_duration(at))
            for at in _DURATIONS
            if first <= at <= last
        ],
    )
