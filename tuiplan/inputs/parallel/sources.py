"""Reads the values after `:::` and `::::`, or on standard input, and combines them."""

import itertools
import math
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tuiplan.inputs.parallel.options import ParallelOptions
from tuiplan.inputs.text import values
from tuiplan.inputs.text.files import place_of, read_bytes, read_text
from tuiplan.model.errors import InputError
from tuiplan.model.task import MAX_TASKS

_MARKS = (":::", ":::+", "::::", "::::+")

Row = tuple[str, ...]


class Inputs(NamedTuple):
    command: list[str]
    names: list[str]  # of the columns, with --header
    rows: Iterator[Row]


def read(words: Sequence[str], options: ParallelOptions) -> Inputs:
    """Read the words that follow the options."""
    cuts = [at for at, word in enumerate(words) if word in _MARKS]
    sources = [(False, _lines(name, options)) for name in options.files]
    for start, end in itertools.pairwise([*cuts, len(words)]):
        mark, given = words[start], [values.text(word) for word in words[start + 1 : end]]
        if mark.startswith("::::"):
            sources += [(mark.endswith("+"), _lines(name, options)) for name in given]
        else:
            parts = [part for word in given for part in word.split(_ending(options))]
            sources.append((mark.endswith("+"), parts))
    if not cuts and not sources:
        if sys.stdin.isatty():
            raise InputError("give values after :::, files after ::::, or lines on standard input")
        sources.append((False, _lines("-", options)))
    names: list[str] = []
    linked: list[list[list[Row]]] = []
    for is_linked, lines in sources:
        rows = _columns(lines, options)
        if "header" in options.given and rows:
            names += rows.pop(0)
        if not (linked and (is_linked or "link" in options.given)):
            linked.append([])
        linked[-1].append(rows)
    factors = [_side_by_side(group, wraps="link" in options.given) for group in linked]
    return Inputs(list(words[: cuts[0] if cuts else None]), names, _product(factors, options))


def _ending(options: ParallelOptions) -> str:
    return "\0" if "null" in options.given else "\n"


def _lines(name: str, options: ParallelOptions) -> list[str]:
    if "null" not in options.given:
        text = read_text(Path(name))
    else:
        try:
            text = read_bytes(Path(name)).decode()
        except UnicodeDecodeError as error:
            raise InputError(f"{place_of(Path(name))} is not UTF-8 text") from error
    return text.removesuffix(_ending(options)).split(_ending(options)) if text else []


def _columns(lines: list[str], options: ParallelOptions) -> list[Row]:
    separator = options.given.get("colsep", "\t" if "header" in options.given else None)
    if separator is None:
        return [(line,) for line in lines]
    try:
        pattern = re.compile(separator)
    except re.error as error:
        raise InputError(f"--colsep is a regular expression: {error}") from error
    if pattern.fullmatch(""):
        raise InputError(f"--colsep: {separator!r} matches nothing at all. For a bar, write '\\|'")
    return [tuple((cell or "").strip() for cell in pattern.split(line)) for line in lines]


def _side_by_side(sources: list[list[Row]], *, wraps: bool) -> list[Row]:
    """Pair the sources' rows. `:::+` ends with the shortest, and `--link` with the longest."""
    if len(sources) == 1:
        return sources[0]
    count = (max if wraps else min)(map(len, sources))
    return [
        tuple(cell for rows in sources for cell in (rows[at % len(rows)] if rows else ("",)))
        for at in range(count)
    ]


def _product(factors: list[list[Row]], options: ParallelOptions) -> Iterator[Row]:
    if math.prod(len(rows) or 1 for rows in factors) > MAX_TASKS:
        raise InputError(f"these values would make more than the limit of {MAX_TASKS:,} tasks")
    if not any(factors):
        return
    for parts in itertools.product(*(rows or [("",)] for rows in factors)):
        row = tuple(itertools.chain(*parts))
        if "no-run-if-empty" not in options.given or "".join(row).strip():
            yield row
