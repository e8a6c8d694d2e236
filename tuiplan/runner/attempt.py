"""One running task: its output, stopping it, and how it ended."""

import contextlib
import json
import math
import os
import re
import signal
import time
from collections.abc import Callable

from tuiplan.protocol.jobdir import ANSWER, Outcome, Record
from tuiplan.runner import groups, slices, steps
from tuiplan.runner.dispatcher import Start
from tuiplan.runner.interpreters import STATUS
from tuiplan.runner.journal import Journal
from tuiplan.runner.process import Started
from tuiplan.runner.shell import REASON_DESCRIPTOR

_CHUNK = 1 << 18
_TAIL = 1 << 14
_KILL_AFTER = 5.0
_OUT_OF_MEMORY = re.compile(rb"srun: error: .*: Out Of Memory|error: Detected \d+ oom[-_]kill")


class Attempt:
    def __init__(
        self,
        start: Start,
        started: Started,
        journal: Journal,
        max_output: int | None,
        refusal: bytes,
    ) -> None:
        """`refusal` is what the launcher says when the job may launch no more."""
        entry, choice = start
        self.task, self.number = entry["task"], entry["attempt"]
        self.start = start
        self.refused = False
        self._refusal = refusal
        self._started = started
        self.pid, self.pipes, self._interpreter = started.pid, started.pipes, started.interpreter
        self.returned = False  # it is a call that has ended, in an interpreter that goes on
        self.booked_mb = sum(place.demand.mem for place in choice.places)
        self.peak_mb = self._seen_cpu = 0.0
        self.began = self._flushed = time.monotonic()
        self.exited: float | None = None
        self.warn_at = math.inf
        self._timeout = entry.get("setup", {}).get("timeout")
        self._kill_after = entry.get("setup", {}).get("kill_after")
        self._journal = journal
        self._max_output = max_output
        self._room = (1 << 62) if max_output is None else max_output << 20
        self._waiting = {1: bytearray(), 2: bytearray(), REASON_DESCRIPTOR: bytearray()}
        if self._interpreter:
            self._waiting[ANSWER] = bytearray()
        self._tails: dict[int, bytes] = {}
        self._last_errors = b""
        self._kill_at: float | None = None
        self._was_killed = False
        self.end: Record = {"e": "end", "task": self.task, "attempt": self.number}

    def read(self, pipe: int) -> bool:
        """Take what a pipe holds. False at its end."""
        data, stream = os.read(pipe, _CHUNK), self.pipes[pipe]
        if stream == 2 and data:
            self._last_errors = (self._last_errors + data[-_TAIL:])[-_TAIL:]
            self.refused |= bool(self._refusal) and self._refusal in data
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
        if self._kill_at is not None and now >= self._kill_at and not self._was_killed:
            self._was_killed = True
            self.signal(signal.SIGKILL)
        if self._timeout and now - self.began + self.start.entry.get("spent", 0) >= self._timeout:
            self.stop("timeout", f"stopped at its timeout of {self._timeout:g}s")
        # Each chunk is a row in the database, so a long task's come less often.
        if now - self._flushed > (2 if now - self.began < 300 else 10):
            self._flush()

    def note_use(self, processes: groups.Members) -> None:
        self.peak_mb = max(self.peak_mb, sum(each.resident_mb for each in processes.values()))
        if not self._interpreter:
            self._seen_cpu = max(self._seen_cpu, sum(each.cpu for each in processes.values()))

    def signal(self, number: int) -> None:
        groups.send(self.pid, number)

    @property
    def has_steps(self) -> bool:
        lock = self._started.steps_lock
        return self._started.is_launched or bool(lock and os.path.exists(lock))

    def _ask_to_stop(self, number: int) -> None:
        needs_time = self._kill_after or "checkpoint" in self.start.entry
        if needs_time and self.has_steps and steps.would_kill(number):
            steps.signal_gently(self.pid, number)
        else:
            self.signal(number)

    def stop(self, outcome: Outcome, reason: str, kill_after: float = _KILL_AFTER) -> None:
        """End it. It then counts as stopped even if it catches the signal and exits with 0.

        The task's own `kill_after` wins over any but 0.
        """
        if self.exited is not None and not self.is_saving:
            return
        if "outcome" not in self.end:
            self._ask_to_stop(signal.SIGTERM)
        if "outcome" not in self.end or (self.is_saving and outcome == "cancelled"):
            self.end.update({"outcome": outcome, "reason": reason})
        elif self.is_saving:
            return
        kill_at = time.monotonic() + (kill_after and (self._kill_after or kill_after))
        self._kill_at = min(self._kill_at or kill_at, kill_at)

    @property
    def is_saving(self) -> bool:
        return self.end.get("outcome") == "sliced"

    def warn(self, reason: str, kill_at: float, has_had_term: bool) -> None:
        """End its slice. A second TERM could cut short the saving that the first has begun."""
        self.warn_at = math.inf
        if self.exited is not None or "outcome" in self.end:
            return
        self.end.update({"outcome": "sliced", "reason": reason})
        self._kill_at = kill_at
        number = slices.warning_of(self.start.entry)
        if not (has_had_term and number == signal.SIGTERM):
            self._ask_to_stop(number)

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
                "rss": round(rss_mb, 1),
            }
        )
        if code < 0:
            self.end.setdefault("reason", f"killed by signal {-code} ({signal.strsignal(-code)})")

    def is_over(self, now: float, linger: float, left: Callable[[], groups.Members]) -> bool:
        """Once it has exited. `left` looks for the rest of its processes, which is slow."""
        assert self.exited is not None
        if self.returned or not (groups.send(self.pid, 0) and left()):
            return not self.pipes or now - self.exited > linger
        if self._kill_at is None:
            return now - self.exited > (linger if self.pipes else linger / 8)
        # A shell dies of the signal at once, and the program that it started is the one that saves.
        self.note_use(left())
        self.end["t"] = round(time.time(), 3)
        return now > self._kill_at + linger

    def close(self) -> Record:
        """Kill what it left behind, write the last output, and return its end record."""
        if self._interpreter and self.returned:
            self._interpreter.rest()
        else:
            self._kill_the_rest()
            if self._interpreter:
                self._interpreter.dismiss()
        for stream, tail in self._tails.items():
            self.end["cut"] = True
            note = (
                f"\n[tuiplan: output cut at max_output, {self._max_output} MB; its end follows]\n"
            )
            self._waiting[stream] += note.encode() + tail
        self._flush()
        has_steps = self.has_steps
        if has_steps or self._started.hostfile:  # these would be the launcher's own figures
            del self.end["cpu"], self.end["rss"]
        else:
            self.end["cpu"] = max(self.end["cpu"], round(self._seen_cpu, 3))
            self.end["rss"] = max(self.end["rss"], round(self.peak_mb, 1))
        self._judge(has_steps)
        lock = self._started.steps_lock if has_steps else None
        for path in filter(None, (self._started.hostfile, lock)):
            with contextlib.suppress(OSError):
                os.unlink(path)
        if self._started.release:
            self._started.release()
        return self.end

    def _kill_the_rest(self) -> None:
        if not groups.send(self.pid, 0):
            return
        left = groups.members([self.pid])[self.pid].values()
        self.signal(signal.SIGKILL)
        if left and "outcome" not in self.end and not self._interpreter:
            names = ", ".join(sorted({each.name for each in left})[:5])
            note = f"it left {names} running, which was killed: end the command with `wait`"
            self._waiting[2] += f"tuiplan: {note}\n".encode()
            self.end.setdefault("reason", note)

    def _judge(self, has_steps: bool) -> None:
        end, entry = self.end, self.start.entry
        if self.is_saving and self._was_killed:
            warning = slices.warning_of(entry).name.removeprefix("SIG")
            reason = (
                f"it was killed, as it had not stopped {entry['checkpoint']:g}s after {warning}"
            )
            end.update({"outcome": "unsaved", "reason": reason})
        if "outcome" in end:
            return
        end["outcome"] = "failed" if end["exit_code"] else "done"
        if said := self._waiting[REASON_DESCRIPTOR][:1000]:
            end["reason"] = said.decode(errors="replace")
        elif "checkpoint" in entry and end["exit_code"] == slices.NOT_FINISHED:
            end.update({"outcome": "sliced", "reason": "it asked to go on in another job"})
        elif end["exit_code"] and has_steps and _OUT_OF_MEMORY.search(self._end_of_errors()):
            reason = "a rank was killed by the kernel for lack of memory"
            end.update({"outcome": "memory", "reason": reason, "mem": self.booked_mb})
        if self._started.outputs and not end["exit_code"]:
            self._started.outputs.check(end)

    def _end_of_errors(self) -> bytes:
        path = self._started.errors
        if path and os.path.isfile(path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                file.seek(max(0, os.path.getsize(path) - _TAIL))
                return file.read(_TAIL)
        return self._last_errors
