"""Answering a query again without asking SQLite, for as long as the database is unchanged.

SQLite locks the file for every query, and on NFS that is four calls to the server. The file's
header counts commits, and all writers are on this host, so reading it costs no call.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

_HEADER_BYTES = 100
# Together these bound its memory.
_MOST_ROWS = 1000
_MOST_ANSWERS = 200


class QueryCache:
    """Keeps answers, for a process that has only one connection to the database.

    It holds the file open, and closing any descriptor drops all of a process's locks on a file.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._header = b""
        self._kept: dict[object, list[Any]] = {}

    def close(self) -> None:
        self._file.close()

    def header(self) -> bytes:
        return os.pread(self._file.fileno(), _HEADER_BYTES, 0)

    def forget(self) -> None:
        self._kept.clear()

    def answer(self, query: object, ask: Callable[[], list[Any]]) -> list[Any]:
        header = self.header()
        if header != self._header:
            self._header = header
            self.forget()
        if query in self._kept:
            return list(self._kept[query])
        rows = ask()
        if len(rows) <= _MOST_ROWS and self.header() == header:
            if len(self._kept) >= _MOST_ANSWERS:
                self.forget()
            self._kept[query] = list(rows)
        return rows
