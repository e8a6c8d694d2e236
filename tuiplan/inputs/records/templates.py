"""Fills the placeholders of one record from a table's rows or a sweep's values."""

import glob
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from tuiplan.inputs.records import fields, paths, placeholders, staging
from tuiplan.inputs.shell import quoting
from tuiplan.inputs.text import values
from tuiplan.inputs.text.files import place_of, read_text
from tuiplan.inputs.text.tables import Table, is_grouped, read_table, semicolon_number
from tuiplan.model.errors import InputError
from tuiplan.model.fields import FIELDS, PATH_FIELDS, SHELL_FIELDS, Kind
from tuiplan.model.task import MAX_TASKS

Row = placeholders.Row

_NUMBER = re.compile(r"[+-]?\d+(?:,\d+)?(?:[eE][+-]?\d+)?")
_RANGE = re.compile(
    r"(-?\d{1,15}(?:\.\d{1,15})?)\.\.(-?\d{1,15}(?:\.\d{1,15})?)(?:(?:\.\.|:)(\d{1,15}(?:\.\d{1,15})?))?"
)


def instances(
    record: Mapping[str, Any], table: Path | None, each: Mapping[str, object]
) -> Iterator[tuple[str, dict[str, Any], Row]]:
    """Yield the record for each row and each combination of values, with its place and cells."""
    record = {values.normal_name(name): value for name, value in record.items()}
    sweep = {values.normal_name(name): sweep_values(name, given) for name, given in each.items()}
    named = placeholders.names_in(_texts(record))
    rows: Sequence[tuple[str, Row]] = [("", {})]
    columns: list[str] = []
    if table is not None:
        columns, rows = _read_rows(table, [names for names in named if names.isdisjoint(sweep)])
    if len(rows) * math.prod(map(len, sweep.values())) > MAX_TASKS:
        raise InputError(f"the sweep would make more than the limit of {MAX_TASKS:,} tasks")
    fillers = {
        name: _filler(_structured(name, value), name, {*columns, *sweep})
        for name, value in record.items()
    }
    if unused := [name for name in sweep if not any(name in names for names in named)]:
        raise InputError(f"nothing uses {{{unused[0]}}}, so its tasks would all be the same")
    for place, row in rows:
        for combination in itertools.product(*sweep.values()):
            cells = {**row, **dict(zip(sweep, combination, strict=True))} if sweep else row
            try:
                yield place, {name: fill(cells) for name, fill in fillers.items()}, cells
            except InputError as error:
                raise InputError(f"{place}: {error}" if place else str(error)) from error


def _texts(value: object) -> str:
    if isinstance(value, dict | list | tuple):
        return "\n".join(map(_texts, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""


def _read_rows(path: Path, wanted: list[set[str]]) -> tuple[list[str], list[tuple[str, Row]]]:
    """Return the columns and the rows. `wanted` has the names that each placeholder may mean."""
    if not wanted:
        raise InputError(f"the template names no column of {place_of(path)}: write one as {{name}}")
    text, place = read_text(path), place_of(path)
    listing = f"the columns {', '.join(sorted({min(names, key=len) for names in wanted}))}"
    used = set[str]().union(*wanted)
    try:
        table = read_table(
            text, place, lambda has: all(names & set(has) for names in wanted), listing
        )
    except InputError:  # some may be misspelt, or be braces of awk's
        table = read_table(text, place, lambda has: not used.isdisjoint(has), listing)
    named = [(name, at) for at, name in enumerate(table.columns) if name]
    rows = [
        (f"{table.place}, line {line}", {name: cells[at] for name, at in named})
        for line, cells in itertools.islice(table.checked_rows(used), MAX_TASKS + 1)
    ]
    if table.separator == ";":
        _convert_decimal_commas(table, [name for name, _ in named if name in used], rows)
    return [name for name, _ in named], list(rows)


def _convert_decimal_commas(
    table: Table, names: list[str], rows: list[tuple[str, dict[str, str]]]
) -> None:
    for name in names:
        cells = [row[name] for _, row in rows if row[name]]
        numbers = all(_NUMBER.fullmatch(cell) or is_grouped(cell) for cell in cells)
        if numbers and any("," in cell for cell in cells):
            for place, row in rows:
                row[name] = semicolon_number(row[name], place)
            note = f"{table.place}: the commas in column {name} are read as decimal points"
            warnings.warn(note, stacklevel=2)


def _structured(field: str, value: object) -> object:
    """Split a field before it is filled, so that a cell cannot change its structure."""
    kind = FIELDS[field].kind if field in FIELDS else None
    if kind is Kind.WORDS:
        return fields.words(value)
    if kind is Kind.FILES and not fields.is_empty(value):
        return fields.paths(value)
    if kind is Kind.VARIABLES:
        return fields.environment(value)
    if kind is Kind.STAGING:
        return values.many(staging.long_form)(fields.listed(value))
    return value


def _filler(value: object, field: str, known: set[str]) -> Callable[[Row], Any]:
    if isinstance(value, dict):
        items = {key: _filler(item, field, known) for key, item in value.items()}
        return lambda row: {key: fill(row) for key, fill in items.items()}
    if isinstance(value, list | tuple):
        fills = [_filler(item, field, known) for item in value]
        return lambda row: [fill(row) for fill in fills]
    if not isinstance(value, str):
        return lambda _: value
    texts, gaps = placeholders.split(value, known)
    first, rest = texts[0], texts[-1]
    if not gaps:
        return lambda _: rest
    quoters: list[quoting.Quoter] = [paths.literal if field in PATH_FIELDS else str] * len(gaps)
    if field in SHELL_FIELDS:
        quoters = quoting.quoters(tuple(texts))
    if len(gaps) == 1:  # the usual case, at half the cost
        only, quoted = gaps[0].value, quoters[0]
        return lambda row: first + quoted(only(row)) + rest
    pieces = list(zip(texts, gaps, quoters, strict=False))
    return lambda row: "".join([text + quote(gap.value(row)) for text, gap, quote in pieces]) + rest


def sweep_values(name: str, given: object) -> Sequence[str]:
    """Read a list (`a,b`), a range with both ends (`1..10`, `0..1:0.25`, `01..10`) or a glob."""
    if isinstance(given, list | tuple | range):
        items = [values.text(value) for value in itertools.islice(given, MAX_TASKS + 1)]
    elif match := _RANGE.fullmatch(spelt := values.text(given).strip()):
        items = _range(name, *match.groups())
    elif re.fullmatch(r"\d+-\d+|-?\d+:-?\d+(:\d+)?", spelt):
        written = re.sub(r"(?<=\d)[-:]", "..", spelt, count=1)
        raise InputError(f"{name}={spelt} is ambiguous: write {written}, or {spelt}, for that text")
    else:
        items = []
        for item in filter(None, map(str.strip, spelt.split(","))):
            pattern = re.search(r"[*?[]", item)
            matches = sorted(glob.glob(item, recursive=True)) if pattern else [item]  # noqa: PTH207
            if not matches:
                raise InputError(f"{name}: no file matches {item}")
            items += matches
    if not items:
        raise InputError(f"{name} has no values")
    return items


def _range(name: str, first: str, last: str, step: str | None) -> list[str]:
    start, size = Decimal(first), Decimal(step or 1)
    if not size or abs(Decimal(last) - start) / size >= MAX_TASKS:
        raise InputError(f"{name} would have more than the limit of {MAX_TASKS:,} values")
    count = int(abs(Decimal(last) - start) / size) + 1
    size = size if Decimal(last) >= start else -size
    width = len(first) if re.fullmatch(r"0\d+", first) else 1
    return [f"{start + size * index:0{width}f}" for index in range(count)]
