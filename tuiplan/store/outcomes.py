"""What the end of an attempt makes of its task."""

from typing import NamedTuple

from tuiplan.store import adding, dependencies, work
from tuiplan.store.database import Store

MAX_SETBACKS = 20


class Setback(NamedTuple):
    outlasted: float | None = None
    outgrew: int | None = None


def succeed(store: Store, job: int, attempts: list[tuple[int, int]]) -> None:
    """A success counts even late, or after a cancellation, but not after a resubmission."""
    unusual = store.rows_among(
        "SELECT id, job, serial + (state = 'queued'), floor, state FROM tasks WHERE id IN ({}) "
        f"AND (job IS NOT {job} OR +state NOT IN ('queued', 'running'))",
        [task for task, _ in attempts],
    )
    numbers = dict(attempts) if unusual else {}
    for task, holder, serial, floor, state in unusual:
        if numbers[task] > floor and state in ("queued", "running"):
            store.insert("outbox", job=holder, task=task, attempt=serial)
    store.change_each(
        "UPDATE tasks SET state = 'done', "
        f"job = {job}, exit_code = 0, reason = NULL, blocked_by = NULL WHERE id = ? AND floor < ?",
        attempts,
    )
    if unusual and dependencies.any_blocked_gate(store):
        dependencies.reopen_gates(store)


def fail(
    store: Store,
    job: int,
    task: int,
    number: int,
    outcome: str,
    exit_code: int | None,
    reason: str | None,
    setback: Setback,
) -> None:
    rows = store.rows(
        "SELECT setup, floor, setbacks FROM tasks WHERE id = ? AND job = ? AND serial <= ? "
        "AND floor < ? AND state IN ('queued', 'running')",
        *(task, job, number, number),
    )
    if not rows:
        return
    setup, (_, floor, setbacks) = adding.stored_setup(store, rows[0][0]), rows[0]
    reason = reason or f"exit code {exit_code}"
    state, blocked_by = "pending", None
    if outcome in ("failed", "timeout"):
        query = (
            "SELECT count(*) FROM attempts "
            "WHERE task = ? AND number > ? AND outcome IN ('failed', 'timeout')"
        )
        state = "pending" if max(1, store.value(query, task, floor)) <= setup.retries else "failed"
    elif outcome == "cancelled":
        state = "cancelled"
    elif not setup.restartable:
        state, reason = "failed", f"{reason}, and it is not restartable"
    elif (setbacks := setbacks + 1) >= MAX_SETBACKS:
        state, blocked_by = "blocked", "setbacks"
        reason = f"it was cut off {setbacks} times, the last because {reason}"
    store.change(
        "UPDATE tasks SET state = ?, blocked_by = ?, reason = ?, "
        "exit_code = ?, setbacks = ?, serial = ?, outlasted = nullif(max(coalesce(outlasted, "
        "0), ?), 0), outgrew = coalesce(?, outgrew) WHERE id = ?",
        *(
            state,
            blocked_by,
            reason,
            exit_code if outcome != "interrupted" else None,
            setbacks,
            number,
        ),
        *(setback.outlasted or 0, setback.outgrew, task),
    )
    work.note_returned(store, state == "pending")


class Verdict(NamedTuple):
    task: int
    group: int
    host: str | None
    outcome: str | None
    cause: str


def latest(store: Store, limit: int) -> list[Verdict]:
    """The latest attempts since failures were last forgiven, newest first."""
    rows = store.rows(
        "SELECT task, grp, host, outcome, coalesce(reason, 'exit code ' || exit_code, '') "
        "FROM attempts WHERE id > ? ORDER BY id DESC LIMIT ?",
        store.get("judged_to", 0),
        limit,
    )
    return [Verdict(*row) for row in rows]


def forgive_host(store: Store, host: str, since: float) -> int:
    """Tasks that failed there since then run again, and spend no retry."""
    rows = store.rows(
        "SELECT t.id FROM tasks t JOIN attempts a ON a.task = t.id AND a.number = t.serial "
        "WHERE t.state = 'failed' AND a.host = ? AND a.started >= ? AND a.outcome = 'failed'",
        host,
        since,
    )
    if rows:
        with store.transaction():
            store.change_each(
                "UPDATE tasks SET state = 'pending', floor = serial WHERE id = ?", rows
            )
            work.note_returned(store, len(rows))
            dependencies.reopen_gates(store)
    return len(rows)


def failing_since(store: Store, host: str, depth: int) -> float:
    """When the host's present run of failures began."""
    query = (
        "SELECT min(started) FROM attempts WHERE host = ? AND outcome = 'failed' "
        "AND id > max(?, (SELECT max(id) FROM attempts) - ?)"
    )
    return store.value(query, host, store.get("judged_to", 0), depth) or 0
