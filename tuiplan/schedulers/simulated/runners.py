"""A simulated runner: the real manifest, control file, choice and journal, with no processes."""

import re
from collections.abc import Callable
from typing import NamedTuple, Unpack

from tuiplan.protocol import files, jobdir
from tuiplan.protocol.jobdir import Entry, Header, Outcome, Record
from tuiplan.runner.choose import Choice, Room
from tuiplan.runner.share import Share


class Doing(NamedTuple):
    """What an attempt would do, on a node whose time factor is 1."""

    seconds: float
    exit_code: int = 0
    stdout: str = ""
    stderr: str = ""


Behaviour = Callable[[Entry, str], Doing]  # from the task and the host
Append = Callable[[str, bytes], None]


def as_estimated(entry: Entry, _host: str) -> Doing:
    """`sleep` takes its seconds, and anything else its estimate or a minute. `false` fails."""
    slept = re.match(r"sleep (\d{1,9}(?:\.\d+)?)\b", entry["command"])
    return Doing(
        float(slept[1]) if slept else entry.get("time", 60), int(entry["command"] == "false")
    )


def append(path: str, data: bytes) -> None:
    with open(path, "ab") as file:  # noqa: PTH123
        file.write(data)


class Running(NamedTuple):
    entry: Entry
    choice: Choice
    began: float
    doing: Doing


class SimRunner:
    def __init__(
        self,
        directory: str,
        header: Header,
        node: int,
        host: str,
        deadline: float,
        behaviour: Behaviour,
    ) -> None:
        shape = header["shape"]
        rooms = [
            Room(shape["cores"], shape["memory"], shape["gpus"], shape["lfs"])
            for _ in range(shape["nodes"] if shape["launched"] else 1)
        ]
        self.host, self.deadline = host, deadline
        self.running: dict[int, Running] = {}  # by worker
        self.left = False
        self._directory, self._node = directory, node
        self._share = Share(directory, header, node, rooms)
        self._factor = header["plan"]["time_factor"]
        self._behaviour = behaviour
        self._records: list[bytes] = []
        self._log = bytearray()
        self._logged = 0
        self._written_at = 0.0

    def _record(self, **record: Unpack[Record]) -> None:
        self._records.append(files.encode(record))
        self._written_at = record["t"]

    def begin(self, now: float) -> None:
        self._record(
            e="hello", t=now, version=jobdir.VERSION, host=self.host, deadline=self.deadline
        )
        self._share.read_control()

    def start_tasks(self, now: float) -> list[tuple[float, Running]]:
        """Those that it starts, each with when it will end. It leaves if nothing runs."""
        started = []
        while not self.left and (choice := self._share.chooser.take(self.deadline - now)):
            entry = self._share.entry(choice)
            task, attempt = entry["task"], entry["attempt"]
            if (task, attempt) in self._share.cancelled:
                self._record(e="drop", t=now, task=task, attempt=attempt)
                self._share.chooser.release(choice)
                continue
            cores = sum(place.demand.cores for place in choice.places)
            self._record(
                e="start", t=now, task=task, attempt=attempt, worker=choice.worker, cores=cores
            )
            running = self.running[choice.worker] = Running(
                entry, choice, now, self._behaviour(entry, self.host)
            )
            seconds = running.doing.seconds * self._factor
            started.append(
                (now + min(seconds, entry.get("setup", {}).get("timeout") or seconds), running)
            )
        if not self.running:
            self.leave(now, "nothing left to start")
        return started

    def finish(self, running: Running, now: float) -> Outcome:
        doing, which = running.doing, (running.entry["task"], running.entry["attempt"])
        for stream, text in enumerate((doing.stdout, doing.stderr), 1):
            if data := text.encode():
                offset = self._logged + len(self._log)
                self._record(
                    e="output",
                    t=now,
                    task=which[0],
                    attempt=which[1],
                    stream=stream,
                    offset=offset,
                    size=len(data),
                )
                self._log += data
        if now - running.began < doing.seconds * self._factor - 1e-3:
            return self._end(running, now, outcome="timeout", reason="stopped at its timeout")
        return self._end(
            running, now, outcome="failed" if doing.exit_code else "done", exit_code=doing.exit_code
        )

    def _end(self, running: Running, now: float, **facts: Unpack[Record]) -> Outcome:
        del self.running[running.choice.worker]
        self._share.chooser.release(
            running.choice, now - running.began if facts["outcome"] == "done" else None
        )
        self._record(
            e="end", t=now, task=running.entry["task"], attempt=running.entry["attempt"], **facts
        )  # type: ignore[misc]
        return facts["outcome"]

    def obey(self, now: float) -> None:
        """Stop the tasks that the control file has cancelled."""
        self._share.read_control()
        for running in list(self.running.values()) if self._share.cancelled else ():
            if (running.entry["task"], running.entry["attempt"]) in self._share.cancelled:
                self._end(running, now, outcome="cancelled", reason="cancelled")

    def leave(self, now: float, reason: str, *, wall: bool = False) -> None:
        for running in [] if self.left else list(self.running.values()):
            self._end(running, now, outcome="interrupted", reason=reason, wall=wall)
        if not self.left:
            self._record(e="bye", t=now, reason=reason)
            self.die()

    def die(self) -> None:
        self.left = True
        self.running.clear()
        self._share.close()

    def flush(self, now: float, write: Append) -> None:
        if not self.left and self._written_at and now - self._written_at >= 60:
            self._record(e="alive", t=now)
        if self._log:
            write(jobdir.log_path(self._directory, self._node), bytes(self._log))
            self._logged += len(self._log)
            self._log.clear()
        if self._records:
            write(jobdir.journal_path(self._directory, self._node), b"".join(self._records))
            self._records.clear()
