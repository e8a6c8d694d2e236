"""Tables as people save them: any common separator, a title above the header, empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from tuiplan.inputs.values import normal_name
from tuiplan.model.errors import InputError

MAX_CELL = 1_000_000
_SEPARATORS = (",", ";", "\t", "|")
_NO_SEPARATOR = "\x1f"
_HEADER_WITHIN = 100  # lines


@dataclass(frozen=True)
class Table:
    place: str
    columns: list[str]  # by `normal_name`
    header_line: int
    separator: str
    _padded: bool
    body: str

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line. A short row is filled up with empty cells."""
        reader = csv.reader(
            io.StringIO(self.body),
            delimiter=self.separator,
            skipinitialspace=self._padded,
            strict=not self._padded,
        )
        width, line = len(self.columns), self.header_line + 1
        unnamed = [at for at, name in enumerate(self.columns) if not name]
        try:
            for cells in reader:
                if self._padded:
                    cells = [cell.strip(" ") for cell in cells]
                if len(cells) != width or unnamed:
                    cells = self._fit(cells, unnamed, line)
                if "".join(cells).strip() and not self._repeats_header(cells):
                    yield line, cells
                line = self.header_line + 1 + reader.line_num
        except csv.Error as error:
            raise InputError(
                f'{self.place}, line {line}: {error}. Check its quotes: a " inside a cell is ""'
            ) from error

    def _fit(self, cells: list[str], unnamed: list[int], line: int) -> list[str]:
        width = len(self.columns)
        cells = cells + [""] * (width - len(cells))
        # The first column may be an index with no name, as pandas and R write it.
        if "".join([*cells[width:], *(cells[at] for at in unnamed if at)]).strip():
            raise InputError(
                f"{self.place}, line {line}: a cell has no column in the header. "
                f"Put quotes round a cell that holds {self.separator!r}"
            )
        return cells[:width]

    def _repeats_header(self, cells: list[str]) -> bool:
        """As where files were joined. With one column it could as well be a value."""
        same = (
            len(cells) > 1
            and len(cells[-1]) < 100
            and cells[-1].lower()[:1] == self.columns[-1][:1]
        )
        return same and [normal_name(cell.lstrip("\ufeff")) for cell in cells] == self.columns


def read_table(text: str, place: str, is_header: Callable[[list[str]], bool], wanted: str) -> Table:
    """`is_header` recognises the columns' names, and `wanted` says what it looks for."""
    csv.field_size_limit(MAX_CELL)
    offset, found = 0, None
    for number, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN), 1):
        offset += len(line)
        separator, cells = _split(line, is_header)
        if cells and found and len(cells) <= len(found[2]):
            continue
        if cells:
            found = (number, separator, cells, offset)
        # A title may be the very name of a column, with the true header below it.
        if found and (sum(map(bool, found[2])) > 1 or number > found[0] + 3):
            break
    if not found:
        first = next((line for line in text[:10_000].split("\n") if line.strip()), None)
        seen = "it is empty" if first is None else f"it begins {first[:80]!r}"
        raise InputError(f"{place}: found no header with {wanted}; {seen}")
    number, separator, cells, offset = found
    columns = [normal_name(cell) for cell in cells]
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise InputError(f"{place}, line {number}: there are two columns named {name!r}")
    padded = sum(cell != cell.strip(" ") for cell in cells) >= max(1, len(cells) - 1)
    return Table(place, columns, number, separator, padded, text[offset:])


def _split(line: str, is_header: Callable[[list[str]], bool]) -> tuple[str, list[str]]:
    """The separator under which the line is a header with most columns."""
    best: tuple[str, list[str]] = (_NO_SEPARATOR, [])
    for separator in (_NO_SEPARATOR, *_SEPARATORS) if len(line) < 100_000 else ():
        try:
            cells = next(csv.reader([line.rstrip("\n")], delimiter=separator), [])
        except csv.Error:
            continue
        cells = [re.sub(r'^(\s*)"(.*)"(\s*)$', r"\1\2\3", cell) for cell in cells]
        if len(cells) > len(best[1]) and is_header([normal_name(cell) for cell in cells]):
            best = (separator, cells)
    return best


def is_grouped(cell: str) -> bool:
    """Whether a number may have its thousands marked, as where the comma marks decimals."""
    return bool(re.fullmatch(r"[+-]?[1-9]\d{0,2}([.\s]\d{3})+(,\d+)?", cell.strip()))


def semicolon_number(cell: str, place: str) -> str:
    """A number from a table with semicolons, spelt with a decimal point."""
    if is_grouped(cell):
        raise InputError(
            f"{place}: {cell.strip()!r} is ambiguous in a table with semicolons: "
            "write it with no mark between thousands, and a comma for decimals"
        )
    return with_decimal_point(cell)


def with_decimal_point(cell: str) -> str:
    return re.sub(r"^(\s*[+-]?\d+),(\d+(?:[eE][+-]?\d+)?\s*[A-Za-z]{0,7}\s*)$", r"\1.\2", cell)
