"""An attempt's output, on its way from its pipes into the journal."""

import math
import time

from tuiplan.protocol.jobdir import ANSWER, Entry
from tuiplan.runner.journal import Journal

CHUNK = 1 << 18  # bytes that are read, and written, at a time
_TAIL = 1 << 14  # bytes that are kept from the end of output that is cut
# In seconds. Each chunk is a row in the database, so a long task's are written less often.
_FLUSH_EVERY, _LONG_TASK, _FLUSH_LONG_EVERY = 2, 300, 10


class Capture:
    """Keeps all of the output, unless `max_output` gives a limit in MB."""

    def __init__(self, entry: Entry, journal: Journal, max_output: int | None) -> None:
        self._attempt = entry["task"], entry["attempt"]
        self._journal = journal
        self._max_output = max_output
        self._room = math.inf if max_output is None else max_output << 20
        self._waiting = {1: bytearray(), 2: bytearray(), ANSWER: bytearray()}
        self._tails: dict[int, bytes] = {}  # of what was cut, as the end often says what went wrong
        self._began = self._flushed = time.monotonic()

    def add(self, stream: int, data: bytes) -> None:
        if stream != ANSWER:
            data = self._within_limit(stream, data)
        self._waiting[stream] += data
        if len(self._waiting[stream]) >= CHUNK:
            self._flush()

    def _within_limit(self, stream: int, data: bytes) -> bytes:
        if len(data) > self._room:
            data, cut = data[: int(self._room)], data[int(self._room) :]
            self._tails[stream] = (self._tails.get(stream, b"") + cut)[-_TAIL:]
        self._room -= len(data)
        return data

    def remark(self, text: str) -> None:
        """Add a line of tuiplan's own to the attempt's errors."""
        self._waiting[2] += f"tuiplan: {text}\n".encode()

    def flush_if_due(self, now: float) -> None:
        interval = _FLUSH_EVERY if now - self._began < _LONG_TASK else _FLUSH_LONG_EVERY
        if now - self._flushed > interval:
            self._flush()

    def _flush(self) -> None:
        self._flushed = time.monotonic()
        for stream, data in self._waiting.items():
            if data:
                self._journal.output(*self._attempt, stream, data)
                data.clear()

    @property
    def was_cut(self) -> bool:
        return bool(self._tails)

    def close(self) -> None:
        for stream, tail in self._tails.items():
            note = f"[tuiplan: output cut at max_output, {self._max_output} MB; its end follows]"
            self._waiting[stream] += f"\n{note}\n".encode() + tail
        self._flush()
