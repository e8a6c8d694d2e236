"""One running task: its output, stopping it, and how it ended."""

import contextlib
import json
import os
import signal
import time

from tuiplan.protocol.jobdir import ANSWER, Outcome, Record
from tuiplan.runner.dispatcher import Start
from tuiplan.runner.interpreters import STATUS
from tuiplan.runner.journal import Journal
from tuiplan.runner.process import Started
from tuiplan.runner.shell import REASON_DESCRIPTOR

_CHUNK = 1 << 18
_TAIL = 1 << 14
_KILL_AFTER = 5.0


class Attempt:
    def __init__(
        self, start: Start, started: Started, journal: Journal, max_output: int, refusal: bytes
    ) -> None:
        """`refusal` is what the launcher says when the job may launch no more."""
        entry, choice = start
        self.task, self.number = entry["task"], entry["attempt"]
        self.start = start
        self.refused = False
        self._refusal = refusal
        self.pid, self.pipes, self._hostfile, self._outputs, self._interpreter = started
        self.returned = False  # it is a call that has ended, in an interpreter that goes on
        self.booked_mb = sum(place.demand.mem for place in choice.places)
        self.peak_mb = 0.0
        self.began = self._flushed = time.monotonic()
        self.exited: float | None = None
        self._timeout = entry.get("setup", {}).get("timeout")
        self._journal = journal
        self._max_output = max_output
        self._room = max_output << 20
        self._waiting = {1: bytearray(), 2: bytearray(), REASON_DESCRIPTOR: bytearray()}
        if self._interpreter:
            self._waiting[ANSWER] = bytearray()
        self._tails: dict[int, bytes] = {}
        self._kill_at: float | None = None
        self.end: Record = {"e": "end", "task": self.task, "attempt": self.number}

    def read(self, pipe: int) -> bool:
        """Take what a pipe holds. False at its end."""
        data, stream = os.read(pipe, _CHUNK), self.pipes[pipe]
        if self._refusal and stream == 2 and self._refusal in data:
            self.refused = True
        if stream == STATUS:
            return self._note_return(data)
        kept = data[: self._room] if stream in (1, 2) else data
        self._room -= len(kept) * (stream in (1, 2))
        self._waiting[stream] += kept
        if len(kept) < len(data):  # the end often says what went wrong
            self._tails[stream] = (self._tails.get(stream, b"") + data[len(kept) :])[-_TAIL:]
        if len(self._waiting[stream]) >= _CHUNK:
            self._flush()
        return bool(data)

    def _note_return(self, status: bytes) -> bool:
        """A status is short enough to come whole."""
        if status and self.exited is None:
            code, cpu, rss_mb, reason = json.loads(status)
            self.note_exit(code << 8, cpu, rss_mb)
            self._waiting[REASON_DESCRIPTOR] += reason.encode()
            self.returned = "outcome" not in self.end
        return False

    def _flush(self) -> None:
        self._flushed = time.monotonic()
        for stream in (1, 2, ANSWER):
            if data := self._waiting.get(stream):
                if not self._journal.output(self.task, self.number, stream, data):
                    self.end.setdefault("reason", "some output was lost: the disk was full")
                data.clear()

    def watch(self, now: float) -> None:
        if self._kill_at is not None and now >= self._kill_at:
            self.signal(signal.SIGKILL)
        if self._timeout and now - self.began >= self._timeout:
            self.stop("timeout", f"stopped at its timeout of {self._timeout:g}s")
        # Each chunk is a row in the database, so a long task's come less often.
        if now - self._flushed > (2 if now - self.began < 300 else 10):
            self._flush()

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def stop(self, outcome: Outcome, reason: str, kill_after: float = _KILL_AFTER) -> None:
        """End it. It then counts as stopped even if it catches the signal and exits with 0."""
        if self.exited is not None:
            return
        if "outcome" not in self.end:
            self.end.update({"outcome": outcome, "reason": reason})
            self.signal(signal.SIGTERM)
        kill_at = time.monotonic() + kill_after
        self._kill_at = min(self._kill_at or kill_at, kill_at)

    def note_exit(self, status: int, cpu: float, rss_mb: float) -> None:
        if self.exited is not None:  # the interpreter has died just after its call
            return
        self.exited = time.monotonic()
        if self._interpreter:
            cpu, self._interpreter.cpu = max(0, cpu - self._interpreter.cpu), cpu
        code = os.waitstatus_to_exitcode(status)
        self.end.update(
            {
                "t": round(time.time(), 3),
                "exit_code": code if code >= 0 else 128 - code,
                "cpu": round(cpu, 3),
                "rss": round(max(rss_mb, self.peak_mb), 1),
            }
        )
        if self._hostfile:  # these are the launcher's own figures
            del self.end["cpu"], self.end["rss"]
        if code < 0:
            self.end.setdefault("reason", f"killed by signal {-code} ({signal.strsignal(-code)})")

    def close(self) -> Record:
        """Kill what it left behind, write the last output, and return its end record."""
        if self._interpreter and self.returned:
            self._interpreter.rest()
        else:
            self.signal(signal.SIGKILL)
            if self._interpreter:
                self._interpreter.dismiss()
        for stream, tail in self._tails.items():
            note = (
                f"\n[tuiplan: output cut at max_output, {self._max_output} MB; its end follows]\n"
            )
            self._waiting[stream] += note.encode() + tail
        self._flush()
        if self._hostfile:
            with contextlib.suppress(OSError):
                os.unlink(self._hostfile)
        if "outcome" not in self.end:
            self.end["outcome"] = "failed" if self.end["exit_code"] else "done"
            if said := self._waiting[REASON_DESCRIPTOR][:1000]:
                self.end["reason"] = said.decode(errors="replace")
            if self._outputs and not self.end["exit_code"]:
                self._outputs.check(self.end)
        return self.end
