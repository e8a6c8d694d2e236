"""The intensity series of a machine's grid, and keeping a service's samples in the store."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tuiplan.accounting.intensity import WORLD, Series, yearly_average
from tuiplan.home.paths import Home
from tuiplan.inputs import intensity_services as services
from tuiplan.inputs.intensity_file import read_intensity
from tuiplan.inputs.intensity_services import Sample, ServiceError
from tuiplan.model.machine import FROM_FILE, Carbon
from tuiplan.model.notes import GridState
from tuiplan.store import accounts, settings
from tuiplan.store.database import Store

REFRESH = 1800
ON_THE_WORLD_AVERAGE = "the world's yearly average"
_REQUESTS_AT_ONCE = 40


def series(home: Home, store: Store, carbon: Carbon, region: str | None = None) -> Series:
    """Empty if the region has no known average. `region` replaces the machine file's."""
    if region and region.upper() != (carbon.region or "").upper():
        carbon = replace(carbon, region=region, intensity=None, source=None)
    if carbon.intensity is not None:
        return Series([(0, carbon.intensity)], FROM_FILE)
    if carbon.file:
        path = home.path / Path(carbon.file).expanduser()
        return _from_file(path, path.stat().st_mtime_ns if path.exists() else 0, carbon.region)
    if carbon.source and (samples := accounts.samples(store, services.series_name(carbon))):
        name = "the UK Carbon Intensity service" if carbon.source == "uk" else "Electricity Maps"
        return Series(samples, name)
    if not (average := yearly_average("GB" if carbon.source == "uk" else carbon.region)):
        return Series([], f"no average is known for the region {carbon.region}")
    name, grams = average
    return Series(
        [(0, grams)], ON_THE_WORLD_AVERAGE if name == WORLD else f"the yearly average of {name}"
    )


@lru_cache(maxsize=4)
def _from_file(path: Path, _changed: int, region: str | None) -> Series:
    region, samples = read_intensity(path, region)
    return Series(samples, f"{path.name}" + (f" ({region})" if region else ""))


class Wanted(NamedTuple):
    carbon: Carbon
    now: float
    since: float  # when the first job started
    covered: tuple[float, float]


class Fetched(NamedTuple):
    wanted: Wanted
    samples: list[Sample]
    covered: tuple[float, float]
    error: str | None


def state(store: Store, carbon: Carbon) -> GridState | None:
    return settings.grid(services.series_name(carbon)).read(store)


def wanted(store: Store, carbon: Carbon, now: float) -> Wanted | None:
    """None if no service is configured, or it was asked lately for all that is needed."""
    if not carbon.source:
        return None
    since = min(accounts.span(store) or now, now - 3600)
    if (last := state(store, carbon)) is None:
        return Wanted(carbon, now, since, (now, now))
    lacking = since < last.since and not last.error
    if lacking or abs(now - last.at) >= REFRESH:
        return Wanted(carbon, now, since, last.covered)
    return None


def fetch(asked: Wanted) -> Fetched:
    """It touches no store, so it may run on another thread. What came before an error is kept."""
    carbon, now, since, (first, last) = asked
    step = services.LONGEST_RANGE[carbon.source or "uk"]
    samples: list[Sample] = []
    errors = []
    try:
        samples += services.forecast(carbon, now)
    except ServiceError as error:
        errors.append(str(error))
    try:
        for _ in range(0 if errors and "did not answer" in errors[0] else _REQUESTS_AT_ONCE):
            if last < now or not samples or first == last:
                # From a little before: forecasts for those hours have since been measured.
                start, end = last - 7200, min(now, last - 7200 + step)
            elif first > since:
                start, end = max(since - 3600, first - step), first
            else:
                break
            samples += services.past(carbon, start, end)
            first, last = min(first, start), max(last, end)
            if not samples:
                break
    except ServiceError as error:
        errors.append(str(error))
    return Fetched(asked, samples, (first, last), errors[0] if errors else None)


def save(store: Store, fetched: Fetched) -> None:
    carbon, now = fetched.wanted.carbon, fetched.wanted.now
    name = services.series_name(carbon)
    with store.transaction():
        accounts.save_samples(store, name, fetched.samples)
        last, since = state(store, carbon), fetched.wanted.since
        if not fetched.error:
            since = max(since, fetched.covered[0])
        elif last is None or fetched.error != last.error:
            store.event(now, f"Carbon intensity: {fetched.error}", "warning")
        settings.grid(name).write(store, GridState(now, fetched.covered, since, fetched.error))
