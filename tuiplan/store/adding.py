"""Storing new tasks, and noticing those that are there already."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice, repeat

import msgspec
from msgspec.structs import replace

from tuiplan.model.actions import Add, Result
from tuiplan.model.errors import InputError
from tuiplan.model.task import Needs, Setup, TaskCause, TaskState
from tuiplan.store import gates, states
from tuiplan.store.database import Store

_ROWS_AT_ONCE = 50_000


def spec(value: Needs | Setup) -> str:
    return msgspec.json.encode(value).decode()


def needs_id(store: Store, needs: Needs, group: int) -> int:
    """Tasks that wait get a row of their own, since it holds whether they still do."""
    waits = needs.after or needs.start_by
    if not waits and (known := store.value("SELECT id FROM needs WHERE spec = ?", spec(needs))):
        return known
    gate = "waiting" if needs.after else None
    number = store.insert(
        "needs", grp=group, label=needs.label, spec=spec(needs), gate=gate, start_by=needs.start_by
    )
    store.change_each(
        "INSERT INTO waits (needs, name) VALUES (?, ?)", ((number, name) for name in needs.after)
    )
    return number


def last_needs(store: Store) -> int:
    return store.value("SELECT max(id) FROM needs") or 0


def group_id(store: Store, name: str, first: int, last: int) -> int:
    if number := store.value("SELECT id FROM groups WHERE name = ?", name):
        store.change("UPDATE groups SET last = ? WHERE id = ?", last, number)
    else:
        number = store.insert("groups", name=name, first=first, last=last)
        store.change_each("INSERT INTO counts VALUES (?, ?, 0)", ((number, s) for s in TaskState))
    return number


def pilot_name(store: Store, pilot: str) -> str:
    name = store.value(
        "SELECT name FROM jobs WHERE managed AND open "
        "AND ? IN (name, scheduler_id, CAST(id AS TEXT)) ORDER BY CAST(id AS TEXT) = ? DESC",
        pilot,
        pilot,
    )
    if name is None:
        raise InputError(f"pilot: {pilot!r} is not a waiting or running job of tuiplan's")
    return name


def add(store: Store, action: Add, progress: Callable[[int], None] | None = None) -> Result:
    total, old_needs = len(action.commands), last_needs(store)
    known = {} if action.again else known_tasks(store, action)
    changed = _update_known(store, action, known)
    new: Sequence[int] = [at for at in range(total) if at not in known] if known else range(total)
    if not new:
        return Result(known=len(known), changed=changed)

    def column(values: Sequence[object]) -> Iterable[object]:
        if not values:
            return repeat(None)
        return values if len(new) == total else [values[at] for at in new]

    first = 1 + (store.value("SELECT max(id) FROM tasks") or 0)
    last = first + len(new) - 1
    kinds = [action.kinds[at] for at in new] if action.kinds else [0] * len(new)
    batch = store.insert("batches", at=action.at, source=action.source, origin=action.origin)
    group_of = cache(lambda name: group_id(store, name, first, last))
    needs_of = cache(lambda needs: needs_id(store, needs, group_of(needs.group)))
    setup_of = cache(lambda text: store.insert("setups", spec=text))
    shared, sizes = {}, Counter[int]()
    for kind, size in Counter(kinds).items():
        needs, setup = action.variants[kind]
        row = (group_of(needs.group), needs_of(needs), setup_of(spec(setup)))
        shared[kind] = (*row, setup.pilot, 1 if needs.after else None)
        sizes[group_of(needs.group)] += size
    rows: Iterable[Sequence[object]]
    columns = (column(action.commands), column(action.names), column(action.times))
    insert = "INSERT INTO tasks (command, name, time, batch, grp, needs, setup, pilot, gated) "
    insert += "VALUES"
    if len(shared) == 1 and not any(shared[kinds[0]][3:]):  # binding values is most of the cost
        constants = ", ".join(map(str, (batch, *shared[kinds[0]][:3])))
        insert, rows = f"{insert} (?, ?, ?, {constants}, NULL, NULL)", zip(*columns, strict=False)
    else:
        insert += f"(?, ?, ?, {batch}, ?, ?, ?, ?, ?)"
        rows = ((*row, *shared[kind]) for *row, kind in zip(*columns, kinds, strict=False))
    for _ in range(0, len(new), _ROWS_AT_ONCE):
        inserted = store.change_each(insert, islice(rows, _ROWS_AT_ONCE))
        if progress:
            progress(inserted)
    store.change_each(
        "UPDATE counts SET n = n + ? WHERE grp = ? AND state = 'pending'",
        ((size, group) for group, size in sizes.items()),
    )
    gates.judge_new(store, range(old_needs + 1, last_needs(store) + 1))
    gates.after_new_parents(store, range(first, last + 1))
    return Result(count=len(new), first=first, last=last, known=len(known), changed=changed)


def _identity(needs: Needs, setup: Setup) -> tuple[object, ...]:
    """What makes the same command another task. Its resources and estimate do not."""
    return needs.group, needs.ranks, spec(replace(setup, retries=0, timeout=None, pilot=None))


def known_tasks(store: Store, action: Add) -> dict[int, int]:
    """Positions in the action -> the stored tasks that they repeat, each at most once."""
    cwd = json.loads(action.origin)["cwd"]
    names = list({needs.group for needs, _ in action.variants})
    groups = store.rows_among("SELECT id, first, last FROM groups WHERE name IN ({})", names)

    @cache
    def from_here(batch: int) -> bool:
        return bool(
            json.loads(store.value("SELECT origin FROM batches WHERE id = ?", batch))["cwd"] == cwd
        )

    numbers: dict[tuple[object, ...], int] = {}

    @cache
    def identity(needs: int, setup: int) -> int:
        found = _identity(stored_needs(store, needs), stored_setup(store, setup))
        return numbers.setdefault(found, len(numbers))

    stored: dict[tuple[str, str | None, int], list[int]] = defaultdict(list)
    wanted = {group for group, _, _ in groups}
    lowest, highest = min((g[1] for g in groups), default=1), max((g[2] for g in groups), default=0)
    query = (
        "SELECT id, command, name, batch, grp, needs, setup "
        "FROM tasks WHERE id BETWEEN ? AND ? ORDER BY id DESC"
    )
    for top in range(highest, lowest - 1, -_ROWS_AT_ONCE):
        for task, command, name, batch, group, needs, setup in store.rows(
            query, max(lowest, top - _ROWS_AT_ONCE + 1), top
        ):
            if group in wanted and from_here(batch):
                stored[command, name, identity(needs, setup)].append(task)
    if not stored:
        return {}
    own = [numbers.get(_identity(*variant), -1) for variant in action.variants]
    given = zip(
        action.commands, action.names or repeat(None), action.kinds or repeat(0), strict=False
    )
    return {
        at: same.pop()
        for at, (command, name, kind) in enumerate(given)
        if (same := stored.get((command, name, own[kind])))
    }


def _update_known(store: Store, action: Add, known: dict[int, int]) -> int:
    """Repeated tasks that are not yet in a job take the needs that they are given now."""
    query = """
        SELECT id, time, grp, needs, setup, pilot FROM tasks WHERE state IN ('pending', 'blocked')
    """
    waiting = {row[0]: row for row in store.rows(query)} if known else {}
    specs = [(spec(replace(needs, start_by=None)), spec(setup)) for needs, setup in action.variants]
    needs_of = cache(lambda needs, group: needs_id(store, needs, group))
    setup_of = cache(lambda text: store.insert("setups", spec=text))

    @cache
    def stored_specs(needs: int, setup: int) -> tuple[str, str]:
        return spec(replace(stored_needs(store, needs), start_by=None)), spec(
            stored_setup(store, setup)
        )

    updates = []
    for at, task in known.items():
        if row := waiting.get(task):
            kind, time = (
                action.kinds[at] if action.kinds else 0,
                action.times[at] if action.times else None,
            )
            needs, setup = action.variants[kind]
            same = stored_specs(row[3], row[4]) == specs[kind] and row[5] == setup.pilot
            if not same or time not in (None, row[1]):
                row_ids = needs_of(needs, row[2]), setup_of(specs[kind][1])
                updates.append((time, *row_ids, setup.pilot, 1 if needs.after else None, task))
    if updates:
        states.move(
            store,
            TaskCause.CHANGED,
            "id = ?6",
            updates,
            also="time = coalesce(?1, time), needs = ?2, setup = ?3, pilot = ?4, gated = ?5, "
            "reason = NULL",
        )
        gates.reopen(store)
    return len(updates)


def stored_needs(store: Store, number: int) -> Needs:
    return msgspec.json.decode(
        store.value("SELECT spec FROM needs WHERE id = ?", number), type=Needs
    )


def stored_setup(store: Store, number: int) -> Setup:
    return msgspec.json.decode(
        store.value("SELECT spec FROM setups WHERE id = ?", number), type=Setup
    )
