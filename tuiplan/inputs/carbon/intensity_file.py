"""Reads the grid's carbon intensity from a CSV file: our columns, or a service's export."""

import re
from pathlib import Path

from tuiplan.inputs.text import values
from tuiplan.inputs.text.dates import moment_reader
from tuiplan.inputs.text.files import read_text
from tuiplan.inputs.text.tables import read_table, with_decimal_point
from tuiplan.model.errors import InputError

# For each thing wanted, the columns that may hold it, the best first.
_TIME = (r"timestamp.*", r"date_?time.*", r"time|date|from|start")
_FORECAST = r"(.*intensity[_.])?forecast(_?(carbon_?)?intensity.*)?"
_GRAMS = (
    r"g_?co[2₂](eq?)?_?(per|/)_?kwh",
    r"carbon_intensity.*\((lca|life_cycle)\)",
    r"(.*intensity[_.])?actual(_?(carbon_?)?intensity.*)?",
    r"(carbon_?)?intensity(?![_.](index|forecast)).*",
    _FORECAST,
)
_REGION = (r"region", r"zone_id", r"zone")
_NO_VALUE = ("", "null", "none", "na", "n/a", "nan", "-")


def _column(columns: list[str], patterns: tuple[str, ...]) -> int | None:
    positions = (
        at for pattern in patterns for at, name in enumerate(columns) if re.fullmatch(pattern, name)
    )
    return next(positions, None)


def read_intensity(path: Path, region: str | None) -> tuple[str | None, list[tuple[float, float]]]:
    """Return the region that was read, and its samples. Times with no zone are UTC."""
    table = read_table(
        read_text(path),
        str(path),
        lambda names: None not in (_column(names, _TIME), _column(names, _GRAMS)),
        "the columns timestamp and gco2_per_kwh",
    )
    time_at, grams_at, region_at = (
        _column(table.columns, patterns) for patterns in (_TIME, _GRAMS, _REGION)
    )
    assert time_at is not None and grams_at is not None
    rows = list(table.rows())
    if region_at is not None:
        regions = {cells[region_at].strip().upper() for _, cells in rows} - {""}
        if region is None and len(regions) > 1:
            raise InputError(
                f"{path} has the regions {', '.join(sorted(regions)[:20])}: "
                "set `region` under [carbon]"
            )
        region = (region or min(regions, default="")).upper() or None
        if regions and region not in regions:
            raise InputError(f"{path}: {values.unknown('region', region or '', regions)}")
        if regions:
            rows = [
                (line, cells) for line, cells in rows if cells[region_at].strip().upper() == region
            ]
    moment, number = moment_reader(cells[time_at] for _, cells in rows), values.number(0, 10_000)
    # As from the service itself, a forecast stands in where nothing was measured.
    sources = [at for at in (grams_at, _column(table.columns, (_FORECAST,))) if at is not None]
    samples = []
    for line, cells in rows:
        given = [cell for at in sources if (cell := cells[at].strip()).lower() not in _NO_VALUE]
        try:
            if given:
                samples.append((moment(cells[time_at]), number(with_decimal_point(given[0]))))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    if not samples:
        raise InputError(f"{path}: no row below its header has an intensity")
    return region, samples
