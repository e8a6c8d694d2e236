"""Writing a node's journal and log. On a full disk, records wait in memory."""

import os
import time
from typing import Unpack

from tuiplan.protocol import files, jobdir

_SYNC_SECONDS = 2
_MAX_WAITING_OUTPUT = 4 << 20


class _File:
    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        self.written = self.synced = 0
        self.unsynced = bytearray()  # kept, since NFS reports a full disk only at fsync

    @property
    def size(self) -> int:
        return self.synced + len(self.unsynced)

    def flush(self, sync: bool) -> None:
        while self.written < self.size:
            rest = self.unsynced[self.written - self.synced :]
            self.written += os.pwrite(self.descriptor, rest, self.written)
        if sync and self.unsynced:
            self.written = self.synced  # if fsync fails, write it all again
            os.fsync(self.descriptor)
            self.written = self.synced = self.size
            self.unsynced.clear()


class Journal:
    def __init__(self, directory: str, node: int) -> None:
        self._records = _File(jobdir.journal_path(directory, node))
        self._log = _File(jobdir.log_path(directory, node))
        self._synced_at = time.monotonic()
        self.error: OSError | None = None

    def record(self, **record: Unpack[jobdir.Record]) -> None:
        record.setdefault("t", round(time.time(), 3))
        self._records.unsynced += files.encode(record)

    def output(self, task: int, attempt: int, stream: int, data: bytes | bytearray) -> bool:
        """False if it had to be dropped."""
        if len(self._log.unsynced) > _MAX_WAITING_OUTPUT and not self.flush(sync=True):
            return False
        offset = self._log.size
        self._log.unsynced += data
        self.record(
            e="output", task=task, attempt=attempt, stream=stream, offset=offset, size=len(data)
        )
        return True

    def flush(self, sync: bool = False) -> bool:
        """Write what waits, and tell whether all of it went."""
        if time.monotonic() - self._synced_at > _SYNC_SECONDS:
            sync, self._synced_at = True, time.monotonic()
        self.error = None
        for file in (self._log, self._records):  # a record may point into the log
            try:
                file.flush(sync)
            except OSError as error:
                self.error = error
        return self.error is None
