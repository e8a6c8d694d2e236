"""An attempt's output, read from its stretches of a node's log."""

import contextlib
import os
from bisect import bisect_right
from collections.abc import Iterator

from tuiplan.home.paths import Home
from tuiplan.model.selection import Selection
from tuiplan.model.task import SLICES, Attempt, TaskStatus
from tuiplan.protocol import jobdir
from tuiplan.protocol.scripts import STARTS_A_SCRIPT, WRITTEN_TO
from tuiplan.store import jobs, tasks
from tuiplan.store.database import Store
from tuiplan.store.tasks import Cause

_BLOCK = 1 << 20


class Output:
    """One stream, as if it were a file. It opens at once, however large."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.size = 0
        self._starts: list[int] = []  # in the log
        self._positions: list[int] = []  # in the stream

    def extend(self, chunks: list[tuple[int, int]]) -> None:
        for start, size in chunks:
            self._starts.append(start)
            self._positions.append(self.size)
            self.size += size

    @property
    def last_start(self) -> int:
        return self._starts[-1] if self._starts else -1

    def read(self, position: int, size: int) -> bytes:
        """Less than asked for at the end, or where the log has not reached this host yet."""
        parts, end = [], min(self.size, position + size)
        if position >= end:
            return b""
        with open(self.path, "rb", buffering=0) as log:  # noqa: PTH123
            index = bisect_right(self._positions, position) - 1
            while position < end:
                chunk_end = (
                    self._positions[index + 1] if index + 1 < len(self._positions) else self.size
                )
                wanted = min(end, chunk_end) - position
                parts.append(
                    os.pread(
                        log.fileno(),
                        wanted,
                        self._starts[index] + position - self._positions[index],
                    )
                )
                if len(parts[-1]) < wanted:
                    break
                position, index = position + wanted, index + 1
        return b"".join(parts)

    @property
    def is_whole(self) -> bool:
        """Whether the log holds all of it, as far as this host sees."""
        try:
            return not self.size or bool(self.read(self.size - 1, 1))
        except FileNotFoundError:
            return False

    def blocks(self, position: int = 0) -> Iterator[bytes]:
        while block := self.read(position, _BLOCK):
            position += len(block)
            yield block


def output_of(
    home: Home, store: Store, attempt: Attempt, stream: int, known: Output | None = None
) -> Output:
    """`known` is brought up to date, if given."""
    if known is None:
        job = jobs.get(store, attempt.job)
        known = Output(jobdir.log_path(str(home.job(job.name if job else "")), attempt.node))
    known.extend(tasks.chunks(store, attempt, stream, known.last_start))
    return known


def last_run(attempts: list[Attempt]) -> list[Attempt]:
    """Return a task's last attempt, after the slices that it goes on from."""
    first = len(attempts) - 1
    while first > 0 and attempts[first - 1].outcome in SLICES:
        first -= 1
    return attempts[first:]


def what_is_missing(attempt: Attempt, output: Output) -> str | None:
    """Say why an ended attempt's output is not all that it wrote, if it is not."""
    whose = f"The output of task {attempt.task} is not whole"
    if attempt.output_cut:
        return f"{whose}: it was cut at `max_output`, which the machine file sets."
    return None if output.is_whole else f"{whose}: {output.path} lacks its end."


def whole_file(path: str) -> Output:
    output = Output(path)
    output.extend([(0, os.stat(path).st_size)])  # noqa: PTH116
    return output


def runs_a_script(task: TaskStatus) -> bool:
    return bool(STARTS_A_SCRIPT.fullmatch(task.command))


def file_of_script(task: TaskStatus, logged: Output) -> Output | None:
    """A batch script writes to files of its own, which the first line in the log names."""
    if not runs_a_script(task):
        return None
    _, mark, path = logged.read(0, 5000).partition(b"\n")[0].partition(WRITTEN_TO.encode())
    try:
        return whole_file(os.fsdecode(path)) if mark else None
    except OSError:
        return None


def explained_causes(
    home: Home, store: Store, limit: int, which: Selection | None = None
) -> list[tuple[Cause, str]]:
    """Each with the last line that its example wrote to standard error, if any."""
    found = []
    for cause in tasks.causes(store, limit, which):
        said = b""
        for attempt in tasks.attempts(store, cause.example)[-1:] if cause.state == "failed" else ():
            output = output_of(home, store, attempt, 2)
            with contextlib.suppress(OSError):
                said = output.read(max(0, output.size - 1000), 1000)
        found.append((cause, said.decode(errors="replace").strip().rpartition("\n")[2][-200:]))
    return found
