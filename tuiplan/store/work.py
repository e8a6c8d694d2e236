"""What the planner is given from the store, and its plan put back."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from tuiplan.model.job import Job, Shape
from tuiplan.model.plan import Booking, Layout, Observation, Plan, Work
from tuiplan.model.task import Needs
from tuiplan.protocol.jobdir import Entry, Origin
from tuiplan.store import dependencies, jobs
from tuiplan.store.database import Store

NOTHING = Work([], [], [], {})

_OBSERVED = 400  # the latest attempts of each group
_ROWS_AT_ONCE = 100_000
_HELD = (
    "SELECT id FROM needs WHERE gate != 'open' UNION "
    "SELECT id FROM needs WHERE start_by IS NOT NULL AND coalesce(held_until, start_by) > ?"
)


def ready(
    store: Store,
    now: float,
    *,
    pilot: str | None = None,
    held_too: bool = False,
    blocked_too: bool = True,
) -> Work:
    """The tasks that wait for nothing but a job, and those that the last plan could not place."""
    held = set() if held_too else set(store.column(_HELD, now))
    ids: list[int] = []
    times: list[float | None] = []
    kinds: list[int] = []
    outlasted, outgrew = dict[int, float](), dict[int, int]()
    for state in ("state = 'pending'", "state = 'blocked' AND blocked_by = 'plan'")[
        : 1 + blocked_too
    ]:
        query = (
            f"SELECT id, time, needs, outlasted, outgrew FROM tasks WHERE {state} "
            "AND pilot IS ? AND id > ? ORDER BY id LIMIT ?"
        )
        after = 0
        while rows := store.rows(query, pilot, after, _ROWS_AT_ONCE):
            after = rows[-1][0]
            rows = [row for row in rows if row[2] not in held] if held else rows
            for column, values in zip((ids, times, kinds), zip(*rows, strict=True), strict=False):
                column += values  # type: ignore[operator]
            outlasted |= {row[0]: row[3] for row in rows if row[3]}
            outgrew |= {row[0]: row[4] for row in rows if row[4]}
    specs = store.rows_among("SELECT id, spec FROM needs WHERE id IN ({})", list(set(kinds)))
    needs = {number: msgspec.json.decode(spec, type=Needs) for number, spec in specs}
    return Work(ids, times, kinds, needs, outlasted, outgrew)


def history(store: Store, groups: Iterable[str], now: float) -> dict[str, list[Observation]]:
    """A failure says nothing of how long a task takes. A running attempt is a lower bound."""
    query = (
        "SELECT t.time, max(0, coalesce(a.ended, min(?, coalesce(r.heard + 120, "
        "a.started))) - a.started) / j.time_factor, a.outcome IS 'done', a.peak_memory "
        "FROM (SELECT * FROM attempts WHERE grp = (SELECT id FROM groups "
        "WHERE name = ?)       ORDER BY id DESC LIMIT ?) a JOIN tasks t ON t.id = a.task "
        "JOIN jobs j ON j.id = a.job LEFT JOIN journals r ON r.job = a.job AND r.node = a.node "
        "WHERE a.outcome IS NULL OR a.outcome IN ('done', 'interrupted', 'timeout')"
    )
    running = dict(
        store.rows(
            "SELECT g.name, c.n FROM counts c "
            "JOIN groups g ON g.id = c.grp WHERE c.state = 'running' AND c.n"
        )
    )
    found = {
        group: [
            Observation(*row)
            for row in store.rows(query, now, group, _OBSERVED + min(running.get(group, 0), 20_000))
        ]
        for group in groups
    }
    return {group: observations for group, observations in found.items() if observations}


def shape_fields(shape: Shape) -> dict[str, object]:
    return {
        "shape": jobs.encode_shape(shape),
        "queue": shape.queue,
        "account": shape.account,
        "kind": shape.kind,
        "nodes": shape.nodes,
        "cores": shape.nodes * shape.cores,
        "memory": shape.memory and shape.nodes * shape.memory,
        "gpus": shape.nodes * shape.gpus,
        "walltime": None if math.isinf(shape.walltime) else shape.walltime,
    }


def drop_plan(store: Store) -> None:
    store.change("DELETE FROM layouts WHERE job IN (SELECT id FROM jobs WHERE state = 'planned')")
    store.change("DELETE FROM jobs WHERE state = 'planned'")


def save_plan(store: Store, plan: Plan) -> None:
    """It takes the place of the last one. Its tasks stay pending until their job is submitted."""
    drop_plan(store)
    for job in plan.jobs:
        number = store.insert(
            "jobs",
            **shape_fields(job.shape),
            name="",
            state="planned",
            managed=True,
            tasks=len(job.layout.tasks),
            workers=len(job.layout.worker_nodes),
            seconds=job.seconds,
            node_hours=job.node_hours,
            share=job.node_hours * 3600 / job.seconds if job.seconds else job.shape.nodes,
            imbalance=job.imbalance,
            priority=job.priority,
            resource_class=job.resource_class,
            scouts=json.dumps(job.scouts) if job.scouts else None,
        )
        store.insert("layouts", job=number, layout=msgspec.msgpack.encode(job.layout))
    store.change("UPDATE jobs SET name = 'tp' || id WHERE state = 'planned'")
    was_blocked = store.column(
        "SELECT id FROM tasks WHERE state = 'blocked' AND blocked_by = 'plan' AND pilot IS NULL"
    )
    freed = [(task,) for task in was_blocked if task not in plan.blocked]
    store.change_each(
        "UPDATE tasks SET state = 'pending', reason = NULL, blocked_by = NULL WHERE id = ?", freed
    )
    block(store, plan.blocked)
    if freed and dependencies.any_blocked_gate(store):
        dependencies.reopen_gates(store)


def block(store: Store, reasons: dict[int, str]) -> None:
    store.change_each(
        "UPDATE tasks SET state = 'blocked', blocked_by = 'plan', reason = ? "
        "WHERE id = ? AND state IN ('pending', 'blocked')",
        ((reason, task) for task, reason in reasons.items()),
    )


def entries(store: Store, layout: Layout, launched: bool) -> tuple[list[Entry], dict[str, Origin]]:
    """The manifest's lines for those of a layout's tasks that are still pending, in their order."""
    rows = store.rows_among(
        "SELECT t.id, t.serial, t.command, t.name, t.batch, t.needs, t.setup, t.time FROM tasks t "
        "WHERE +t.state = 'pending' AND t.id IN ({})",
        layout.tasks,
    )

    def specs(table: str, column: int) -> dict[int, dict[str, object]]:
        query = f"SELECT id, spec FROM {table} WHERE id IN ({{}})"
        return {
            key: json.loads(spec)
            for key, spec in store.rows_among(query, list({row[column] for row in rows}))
        }

    needs, setups = specs("needs", 5), specs("setups", 6)
    bookings = [msgspec.to_builtins(booking) for booking in layout.bookings]
    position = {task: at for at, task in enumerate(layout.tasks)}
    found = []
    for task, serial, command, name, batch, kind, setup, time in sorted(rows):
        at = position[task]
        entry: Entry = {
            "node": 0 if launched else layout.worker_nodes[layout.workers[at]],
            "task": task,
            "attempt": serial + 1,
            "command": command,
            "seconds": round(layout.seconds[at], 3),
            "origin": str(batch),
            "group": str(needs[kind].get("group", "default")),
            "booking": bookings[layout.booked[at]],
        }
        optional = {"name": name, "setup": setups[setup], "priority": needs[kind].get("priority")}
        entry.update({key: value for key, value in optional.items() if value})  # type: ignore[typeddict-item]
        if time is not None:
            entry["time"] = time
        found.append(entry)
    origins = store.rows_among(
        "SELECT id, origin FROM batches WHERE id IN ({})", list({row[4] for row in rows})
    )
    return found, {str(batch): json.loads(origin) for batch, origin in origins}


def hand_over(store: Store, job: int, given: Sequence[Entry]) -> None:
    store.change_each(
        "UPDATE tasks SET state = 'queued', job = ?, node = ?, reason = NULL WHERE id = ?",
        ((job, entry["node"], entry["task"]) for entry in given),
    )


def release(store: Store, job: int, node: int | None = None) -> int:
    """Give the tasks that a job, or one of its runners, never started back to the planner."""
    count = store.change(
        "UPDATE tasks SET state = 'pending', job = (SELECT job "
        "FROM attempts WHERE task = tasks.id ORDER BY id DESC "
        "LIMIT 1) WHERE job = ? AND +state = 'queued' AND node = coalesce(?, node)",
        job,
        node,
    )
    note_returned(store, count)
    return count


def note_returned(store: Store, count: int) -> None:
    if count:
        store.set("returned", store.get("returned", 0) + count)


def has_live_tasks(store: Store, job: int) -> bool:
    return bool(
        store.value(
            "SELECT 1 FROM tasks WHERE job = ? AND +state IN ('queued', 'running') LIMIT 1", job
        )
    )


def states_in(store: Store, job: int) -> set[str]:
    """Which of `queued` and `running` the job's tasks are in."""
    query = "SELECT 1 FROM tasks WHERE state = ? AND +job = ? LIMIT 1"
    return {state for state in ("queued", "running") if store.value(query, state, job)}


def note_pilot(store: Store, name: str, at: float) -> None:
    """Tasks have been pinned to a job, or given to it."""
    store.set("pilots", store.get("pilots", {}) | {name: at})


def unpin(store: Store, job: Job) -> None:
    """A job has ended. Tasks that asked for it cannot run; those of `run --here` may elsewhere."""
    if job.name not in (pilots := store.get("pilots", {})):
        return
    store.set("pilots", {name: at for name, at in pilots.items() if name != job.name})
    if job.attached:
        note_returned(
            store,
            store.change(
                "UPDATE tasks SET pilot = NULL WHERE state IN ('pending', 'blocked') AND pilot = ?",
                job.name,
            ),
        )
    else:
        store.change(
            "UPDATE tasks SET state = 'blocked', blocked_by = 'pilot', reason = ? "
            "WHERE state = 'pending' AND pilot = ?",
            f"its pilot, job {job.id}, has ended: resubmit it to run it in any job",
            job.name,
        )


def loads_by_node(store: Store, job: int) -> dict[int, int]:
    """How many tasks each runner of a job still has."""
    query = (
        "SELECT node, count(*) FROM tasks "
        "WHERE job = ? AND +state IN ('queued', 'running') GROUP BY node"
    )
    return defaultdict(int, store.rows(query, job))


def one_by_one(tasks: list[tuple[int, float, int, Booking]]) -> Layout:
    """A layout for tasks that join a job: each with its expected time, its node and its booking."""
    bookings = {booking: at for at, booking in enumerate(dict.fromkeys(task[3] for task in tasks))}
    ids, seconds, nodes, booked = zip(*tasks, strict=True)
    everywhere = list(range(max(nodes) + 1))
    return Layout(
        [*ids], [*seconds], [*nodes], [bookings[each] for each in booked], [*bookings], everywhere
    )


def green_undecided(store: Store, now: float) -> list[tuple[int, float, float | None]]:
    """Needs that may still wait for cleaner electricity: each with its last start and its hold."""
    return store.rows(
        "SELECT id, start_by, held_until FROM needs WHERE start_by IS NOT NULL "
        "AND coalesce(gate, 'open') = 'open' AND (held_until IS NULL OR held_until > ?)",
        now,
    )


def hold(store: Store, needs: Sequence[int], until: float, saving: float) -> None:
    with store.transaction():
        store.change_each(
            "UPDATE needs SET held_until = ?, saving = ? WHERE id = ?",
            ((until, saving, each) for each in needs),
        )


def next_hold(store: Store, now: float) -> tuple[float, float] | None:
    """The earliest time for which tasks wait, and what that should save."""
    query = (
        "SELECT held_until, saving FROM needs "
        "WHERE start_by IS NOT NULL AND held_until > ? ORDER BY 1 LIMIT 1"
    )
    return next(iter(store.rows(query, now)), None)
