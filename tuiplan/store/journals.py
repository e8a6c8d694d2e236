"""Reading runners' journals into the store. The position is committed with the rows it gave."""

import logging
from collections import Counter
from itertools import islice
from typing import Annotated, Literal

import msgspec

from tuiplan.home.paths import Home
from tuiplan.model.job import Job
from tuiplan.protocol import files, jobdir
from tuiplan.store import jobs, outcomes, work
from tuiplan.store.database import Store, TooNew

log = logging.getLogger(__name__)

_RECORDS_AT_ONCE = 20_000
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Line(msgspec.Struct, gc=False):
    """A `jobdir.Record`, checked."""

    e: str
    t: float
    version: _Count = 0
    host: str | None = None
    task: _Count = 0
    attempt: _Count = 0
    worker: _Count = 0
    cores: float = 1
    stream: Literal[1, 2] = 1
    offset: _Count = 0
    size: _Count = 0
    outcome: jobdir.Outcome = "failed"
    exit_code: _Count | None = None
    reason: str | None = None
    cpu: float | None = None
    rss: float | None = None
    mem: _Count | None = None
    wall: bool = False


_decode = msgspec.json.Decoder(Line).decode


def shares(job: Job) -> int:
    return 1 if not job.shape or job.shape.launched else job.shape.nodes


def read(store: Store, home: Home, job: Job, *, last: bool = False) -> int:
    """Take in what the job's runners have written, and return the number of records."""
    directory = str(home.job(job.name))
    known = {
        row[0]: row
        for row in store.rows("SELECT node, position, left_at FROM journals WHERE job = ?", job.id)
    }
    total = 0
    for node in range(shares(job)):
        _, position, left = known.get(node, (node, 0, None))
        while left is None:
            lines, after = _parse(jobdir.journal_path(directory, node), position, last)
            if after == position:
                break
            with store.transaction(notable=any(line.e != "alive" for line in lines)):
                _take_in(store, job, node, position, lines, after)
            total, position = total + len(lines), after
    return total


def _parse(path: str, position: int, last: bool) -> tuple[list[Line], int]:
    lines = []
    for text, after in islice(files.read_lines(path, position), _RECORDS_AT_ONCE):
        try:
            lines.append(_decode(text))
        except (msgspec.DecodeError, ValueError, RecursionError):
            if b"\0" in text and not last:  # NFS shows zeros where data has not arrived yet
                break
            if mended := _mended(text):
                lines.append(mended)
            else:
                log.warning("%s has a line that cannot be read: %r", path, text[:200])
        position = after
    if any(line.version > jobdir.VERSION for line in lines):
        raise TooNew(f"{path} was written by a newer tuiplan. Upgrade tuiplan")
    return lines, position


def _mended(text: bytes) -> Line | None:
    """A whole record after a torn one, or one that names a file whose name is not UTF-8."""
    try:
        return _decode(text[max(0, text.rfind(b'{"e":')) :].replace(b"\\udc", b"\\u00"))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def _take_in(
    store: Store, job: Job, node: int, position: int, lines: list[Line], after: int
) -> None:
    store.change(
        "INSERT OR IGNORE INTO journals (job, node, position) VALUES (?, ?, 0)", job.id, node
    )
    moved = (
        "UPDATE journals SET position = ?, heard = coalesce(?, heard) "
        "WHERE job = ? AND node = ? AND position = ?"
    )
    if not store.change(moved, after, lines[-1].t if lines else None, job.id, node, position):
        return  # another process on this host has just read them
    where = "WHERE job = ? AND node = ?"
    for line in (line for line in lines if line.e == "hello"):
        store.change(
            f"UPDATE journals SET host = ?, began = ? {where}", line.host, line.t, job.id, node
        )
    host, began = store.rows(f"SELECT host, began FROM journals {where}", job.id, node)[0]
    starts = [line for line in lines if line.e == "start"]
    ends = [line for line in lines if line.e == "end"]
    store.change_each(
        "INSERT OR IGNORE INTO attempts (task, number, job, grp, node, worker, host, "
        f"cores, started) SELECT id, ?, {job.id}, grp, {node}, ?, ?, ?, ? FROM tasks WHERE id = ?",
        ((s.attempt, s.worker, s.host or host, s.cores, s.t, s.task) for s in starts),
    )
    store.change_each(
        "UPDATE tasks SET attempts = attempts + 1, serial = max(serial, ?1), state = CASE "
        f"WHEN state = 'queued' AND job = {job.id} "
        "AND ?1 > serial AND NOT ?3 THEN 'running' ELSE state END WHERE id = ?2",
        _starts_with_ends(starts, ends),
    )
    store.change_each(
        f"INSERT OR IGNORE INTO chunks VALUES (?, ?, {job.id}, ?, ?, ?)",
        ((c.task, c.attempt, c.stream, c.offset, c.size) for c in lines if c.e == "output"),
    )
    end_attempts(store, job, ends, began)
    for line in lines:
        if line.e == "drop":
            _take_back(store, job, line)
        elif line.e == "bye":
            store.change(f"UPDATE journals SET left_at = ? {where}", line.t, job.id, node)
            interrupt(store, job, line.reason or "its runner left", node)
            work.release(store, job.id, node)


def _starts_with_ends(starts: list[Line], ends: list[Line]) -> list[tuple[int, int, bool]]:
    """A task that has also succeeded by now need not pass through `running`."""
    done = {(end.task, end.attempt) for end in ends if end.outcome == "done"}
    return [(s.attempt, s.task, (s.task, s.attempt) in done) for s in starts]


def end_attempts(store: Store, job: Job, ends: list[Line], began: float | None = None) -> None:
    if not ends:
        return
    store.change_each(
        "UPDATE attempts SET ended = max(started, ?), outcome = ?, exit_code = ?, reason = ?, "
        f"cpu_seconds = ?, peak_memory = ? WHERE task = ? AND number = ? AND +job = {job.id}",
        ((e.t, e.outcome, e.exit_code, e.reason, e.cpu, e.rss, e.task, e.attempt) for e in ends),
    )
    rows = store.rows_among(
        "SELECT a.task, a.number, a.started, a.cores, t.needs FROM attempts a "
        f"JOIN tasks t ON t.id = a.task WHERE +a.job = {job.id} AND a.task IN ({{}})",
        [end.task for end in ends],
    )
    attempts = {(task, number): rest for task, number, *rest in rows}
    used: Counter[int] = Counter()
    for end in ends:
        started, cores, needs = attempts.get((end.task, end.attempt), (end.t, 0, None))
        if needs is not None:
            used[needs] += max(0, end.t - started) * cores
        if end.outcome != "done":
            ran = max(0, end.t - started)
            # One of a runner's first tasks has had all that such a job can give.
            whole = end.wall and began is not None and started - began < 2 + 0.01 * ran
            outlasted = (job.walltime if whole else ran) if end.wall else None
            outgrew = max(end.mem or 0, 1) if end.outcome == "memory" else None
            setback = outcomes.Setback(outlasted, outgrew)
            outcomes.fail(
                store,
                job.id,
                end.task,
                end.attempt,
                end.outcome,
                end.exit_code,
                end.reason,
                setback,
            )
    outcomes.succeed(
        store, job.id, [(end.task, end.attempt) for end in ends if end.outcome == "done"]
    )
    store.change_each(
        f"INSERT INTO usage VALUES ({job.id}, ?, ?) ON CONFLICT (job, needs) "
        "DO UPDATE SET core_seconds = core_seconds + excluded.core_seconds",
        used.items(),
    )
    store.set("ended", store.get("ended", 0) + len(ends))


def _take_back(store: Store, job: Job, drop: Line) -> None:
    """The runner never started it, though it may have been about to."""
    which = (drop.task, drop.attempt, job.id)
    undone = store.change(
        "DELETE FROM attempts WHERE task = ? AND number = ? AND job = ? AND outcome IS NULL", *which
    )
    store.change("UPDATE tasks SET attempts = attempts - ? WHERE id = ?", undone, drop.task)
    returned = store.change(
        "UPDATE tasks SET state = 'pending' WHERE id = ?1 AND job = ?3 "
        "AND (state = 'queued' AND serial < ?2 OR state = 'running' AND serial = ?2)",
        *which,
    )
    work.note_returned(store, returned)


def interrupt(
    store: Store,
    job: Job,
    reason: str,
    node: int | None = None,
    booked: dict[int, int] | None = None,
) -> None:
    """End the attempts of runners that will write no more, when each was last heard of.

    `booked` gives each task's MB, for a job that was killed for memory.
    """
    rows = store.rows(
        "SELECT a.task, a.number, coalesce(r.heard, a.started), r.began "
        "FROM attempts a INDEXED BY attempts_running LEFT JOIN journals r ON r.job = a.job AND "
        "r.node = a.node WHERE a.job = ? AND a.outcome IS NULL AND a.node = coalesce(?, a.node)",
        job.id,
        node,
    )
    wall = job.state == "timeout"
    ends = [
        Line(
            "end",
            max(heard, job.ended or 0) if wall else heard,
            task=task,
            attempt=number,
            outcome="memory" if booked else "interrupted",
            reason=reason,
            mem=(booked and booked.get(task)) or None,
            wall=wall,
        )
        for task, number, heard, _ in rows
    ]
    end_attempts(store, job, ends, min((row[3] for row in rows if row[3]), default=None))


def runners(store: Store, job: Job) -> tuple[list[int], float | None, bool]:
    """The shares whose runners have left, when any was last heard of, and whether all have left."""
    rows = store.rows("SELECT node, left_at, heard FROM journals WHERE job = ?", job.id)
    left = [node for node, left_at, _ in rows if left_at is not None]
    return (
        left,
        max((heard for _, _, heard in rows if heard), default=None),
        len(left) == shares(job),
    )


def close(store: Store, job: Job) -> None:
    """Nothing more will be read of it."""
    loads = store.column(
        "SELECT total(ended - started) FROM attempts WHERE job = ? GROUP BY node, worker", job.id
    )
    mean = sum(loads) / max(len(loads), job.workers or 1)
    jobs.update(store, job.id, open=False, actual_imbalance=max(loads) / mean if mean else None)
    work.release(store, job.id)
    work.unpin(store, job)
    store.change("DELETE FROM outbox WHERE job = ? AND task IS NOT NULL", job.id)


def was_fruitful(store: Store, job: int) -> bool:
    """Whether some task ended in it by itself, or showed that it needs more."""
    return bool(
        store.value(
            "SELECT 1 FROM attempts a JOIN tasks t ON t.id = a.task WHERE a.job = ? "
            "AND (a.outcome != 'interrupted' OR t.outlasted >= a.ended - a.started) LIMIT 1",
            job,
        )
    )
