"""The grid's carbon intensity over time, in g/kWh."""

import tomllib
from collections.abc import Iterable
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# Samples are missing where a step is both this many usual steps and this many seconds long.
_GAP, _LEAST_GAP = 2.5, 2 * 3600
_SLOT = 1800  # seconds for which a sample of a service holds, at least

WORLD = "world"
YEARLY: dict[str, float] = tomllib.loads(files(__package__).joinpath("yearly.toml").read_text())


def yearly_average(region: str | None) -> tuple[str, float] | None:
    """Look up a country or a state. A zone such as `US-CAL-CISO` gets its country's average."""
    code = (region or WORLD).upper()
    country = code.partition("-")[0]
    names = (code, {"WORLD": WORLD, "GRID": WORLD, "UK": "GB"}.get(country, country))
    return next(((name, YEARLY[name]) for name in names if name in YEARLY), None)


def unsampled(times: Iterable[float], start: float, end: float) -> list[tuple[float, float]]:
    """Return the stretches of hours, between two moments, in which a service gave no sample."""
    edges = [start, *sorted(at for at in times if start < at < end), end]
    return [(one + _SLOT, other) for one, other in pairwise(edges) if other - one > _LEAST_GAP]


class Series:
    """A sample holds until the next. The first also holds before, and the last for ever."""

    def __init__(self, samples: Iterable[tuple[float, float | None]], source: str = "") -> None:
        """Of two samples for one moment the later counts, and empty ones are skipped."""
        by_time = {at: value for at, value in samples if value is not None}
        self.times = np.array(sorted(by_time), dtype=float)
        self.values = np.array([by_time[at] for at in self.times.tolist()], dtype=float)
        self.source = source
        self._sums = np.concatenate([[0], np.cumsum(self.values[:-1] * np.diff(self.times) / 3600)])

    def __len__(self) -> int:
        return len(self.times)

    @property
    def end(self) -> float:
        """Where the last sample's own interval ends."""
        return float(2 * self.times[-1] - self.times[-2 if len(self) > 1 else -1])

    def gaps(self) -> np.ndarray:
        """Return the start and end of each stretch in which hours of samples are missing."""
        steps = np.diff(self.times)
        usual = float(np.median(steps)) if len(steps) else 0
        before = np.flatnonzero(steps > max(_GAP * usual, _LEAST_GAP))
        return np.column_stack([self.times[before] + usual, self.times[before + 1]])

    def _index(self, at: np.ndarray) -> np.ndarray:
        return np.maximum(np.searchsorted(self.times, at, "right") - 1, 0)

    def at(self, moments: ArrayLike) -> np.ndarray:
        return self.values[self._index(np.asarray(moments))]

    def grams_per_kw(self, start: ArrayLike, end: ArrayLike) -> np.ndarray:
        """Integrate exactly. It gives NaN where there are no samples, or a time is unknown."""
        first = np.asarray(start, dtype=float)
        last = np.maximum(first, np.asarray(end, dtype=float))
        if not len(self):
            return np.full(last.shape, np.nan)
        low, high = self._index(first), self._index(last)
        whole = self._sums[high] - self._sums[low]
        head = (first - self.times[low]) * self.values[low]
        tail = (last - self.times[high]) * self.values[high]
        within_one = (last - first) * self.values[low]
        return np.where(low == high, within_one / 3600, whole + (tail - head) / 3600)


class Window(NamedTuple):
    start: float
    saving: float  # the part of the CO2 of starting now


def cleanest_start(forecast: Series, now: float, latest: float, seconds: float) -> Window:
    """Find when, up to `latest` and within the forecast, work of that length emits least."""
    if len(forecast) < 2 or (latest := min(latest, forecast.end - seconds)) <= now:
        return Window(now, 0)
    # The integral is linear between the starts at which one of its ends meets a sample.
    starts = np.unique([now, latest, *forecast.times, *(forecast.times - seconds)])
    starts = starts[(starts >= now) & (starts <= latest)]
    grams = forecast.grams_per_kw(starts, starts + max(1, seconds))
    best = int(np.argmax(grams <= grams.min() * (1 + 1e-9)))
    return Window(float(starts[best]), float(1 - grams[best] / grams[0]) if grams[0] else 0)
