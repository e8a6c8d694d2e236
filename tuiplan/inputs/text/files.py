"""Reads a user's file as text."""

import gzip
import sys
import zlib
from pathlib import Path

from tuiplan.model.errors import InputError

MAX_FILE_BYTES = 1 << 30


def place_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_bytes(path: Path) -> bytes:
    """Read a file, a gzipped file, or standard input for `-`."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        elif path.stat().st_size > MAX_FILE_BYTES:
            raise _too_large(path)
        else:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {place_of(path)}: {cause}") from error
    if len(data) > MAX_FILE_BYTES:
        raise _too_large(path)
    return data


def _too_large(path: Path) -> InputError:
    return InputError(f"{place_of(path)} is larger than the limit of 1 GB: split it")


def read_text(path: Path, errors: str = "strict") -> str:
    """Read UTF-8, less any byte-order mark, and end every line in a line feed."""
    try:
        text = read_bytes(path).decode("utf-8-sig", errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{place_of(path)}, line {line}: this is not UTF-8 text. Save it as UTF-8 "
            '(in a spreadsheet: "CSV UTF-8")'
        ) from error
    if "\0" in text and errors == "strict":
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{place_of(path)}, line {line}: a NUL character, so this is not UTF-8 text "
            "(UTF-16, perhaps). Save it as UTF-8"
        )
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")
