"""Storing new tasks, and noticing those that are there already."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import count, islice, repeat

import msgspec
from msgspec.structs import replace

from tuiplan.model.actions import Add, Result
from tuiplan.model.campaign import Aside, is_a_file, real_directory
from tuiplan.model.errors import InputError
from tuiplan.model.task import Needs, Setup, TaskCause
from tuiplan.store import campaigns, dependencies, gates, outputs, states
from tuiplan.store.database import Store
from tuiplan.store.placing import Addressed, Placing, refuse_unknown_names, spec

_ROWS_AT_ONCE = 50_000


def last_needs(store: Store) -> int:
    return store.value("SELECT max(id) FROM needs") or 0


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


def add(placing: Placing, progress: Callable[[int], None] | None, *, check: bool) -> Result:
    """A replay does not `check`, since tasks may not yet be known to have ended."""
    store, action = placing.store, placing.action
    total, old_needs = len(action.commands), last_needs(store)
    if check:
        refuse_unknown_names(store, action)
    known = {} if action.again else known_tasks(store, action)
    new: Sequence[int] = [at for at in range(total) if at not in known] if known else range(total)
    first = 1 + (store.value("SELECT max(id) FROM tasks") or 0)
    fresh = count(first)
    placing.claim_outputs((known.get(at) or next(fresh) for at in range(total)), check=check)
    has_versions = _set_earlier_versions_aside(placing, known)
    changed = _update_known(placing, known)
    note_parameters(store, action, known.items())
    insert(placing, new, progress)
    if has_versions:
        gates.reopen(store)
    elif any(setup.outputs for _, setup in action.variants):  # they may have had another maker
        gates.reopen_if_any_blocked(store)
    gates.judge_new(store, range(old_needs + 1, last_needs(store) + 1))
    gates.after_new_parents(store, range(first, first + len(new)))
    if check and store.value("SELECT 1 FROM waits WHERE needs > ? LIMIT 1", old_needs):
        dependencies.check_stored(store, action.source)
    if not new:
        return Result(known=len(known), changed=changed)
    last = first + len(new) - 1
    return Result(count=len(new), first=first, last=last, known=len(known), changed=changed)


def insert(
    placing: Placing, new: Sequence[int], progress: Callable[[int], None] | None = None
) -> None:
    """The action's tasks at these positions. Their gates are still to be judged."""
    if not new:
        return
    store, action = placing.store, placing.action

    def column(values: Sequence[object]) -> Iterable[object]:
        if not values:
            return repeat(None)
        return values if len(new) == len(action.commands) else [values[at] for at in new]

    first = 1 + (store.value("SELECT max(id) FROM tasks") or 0)
    kinds = [action.kinds[at] for at in new] if action.kinds else [0] * len(new)
    sizes, batch = Counter(kinds), placing.batch
    shared = placing.rows(sizes, first, first + len(new) - 1)
    rows: Iterable[Sequence[object]]
    own: dict[str, Sequence[object]]
    own = {"command": action.commands, "name": action.names, "time": action.times}
    if action.parameters:
        own["parameters"] = action.parameters
    columns, marks = list(map(column, own.values())), ", ".join("?" * len(own))
    query = f"INSERT INTO tasks ({', '.join(own)}, batch, grp, needs, setup, pilot, gated) VALUES"
    if len(shared) == 1 and not any(shared[kinds[0]][3:]):  # binding values is most of the cost
        constants = ", ".join(map(str, (batch, *shared[kinds[0]][:3])))
        query, rows = f"{query} ({marks}, {constants}, NULL, NULL)", zip(*columns, strict=False)
    else:
        query += f"({marks}, {batch}, ?, ?, ?, ?, ?)"
        rows = ((*row, *shared[kind]) for *row, kind in zip(*columns, kinds, strict=False))
    for _ in range(0, len(new), _ROWS_AT_ONCE):
        inserted = store.change_each(query, islice(rows, _ROWS_AT_ONCE))
        if progress:
            progress(inserted)
    store.change_each(
        "UPDATE counts SET n = n + ? WHERE grp = ? AND state = 'pending'",
        ((size, shared[kind][0]) for kind, size in sizes.items()),
    )


def note_parameters(store: Store, action: Add, stored: Iterable[tuple[int, int]]) -> None:
    """For positions in the action, each with its stored task. A table may have got a new column."""
    if action.parameters:
        store.change_each(
            "UPDATE tasks SET parameters = ?1 WHERE id = ?2 AND parameters IS NOT ?1",
            ((action.parameters[at], task) for at, task in stored if action.parameters[at]),
        )


def set_aside(store: Store, tasks: Iterable[int], how: Aside | None) -> int:
    query = "UPDATE tasks SET aside = ?1 WHERE id = ?2 AND aside IS NOT ?1"
    return store.change_each(query, ((how, task) for task in tasks))


def _set_earlier_versions_aside(placing: Placing, known: dict[int, int]) -> bool:
    """Tasks of the same file whose names or outputs have passed to others. True if any has."""
    store, action = placing.store, placing.action
    own = "t.batch IN (SELECT id FROM batches WHERE file = ?) AND +t.aside IS NULL"
    has_files = any(setup.outputs for _, setup in action.variants)
    if not is_a_file(action.source) or not (action.names or has_files):
        return False
    groups = {needs.group for needs, _ in action.variants}
    named = store.rows_among(
        f"""
        SELECT t.id, g.name FROM tasks t INDEXED BY tasks_name CROSS JOIN groups g ON g.id = t.grp
        WHERE {own} AND t.name IN ({{}})
        """,
        list(filter(None, set(action.names))),
        placing.file,
    )
    earlier = {task for task, group in named if group in groups}
    if has_files:
        query = f"""
            SELECT t.id FROM tasks t CROSS JOIN setups s ON s.id = t.setup
            WHERE {own} AND s.spec LIKE '%"outputs":%'
              AND NOT EXISTS (SELECT 1 FROM outputs WHERE task = t.id)
        """
        earlier.update(store.column(query, placing.file))
    earlier.difference_update(known.values())
    outputs.release(store, earlier)
    return bool(set_aside(store, earlier, Aside.REPLACED) + set_aside(store, known.values(), None))


def _identity(needs: Needs, setup: Setup) -> tuple[object, ...]:
    """What makes the same command another task. Its resources and estimate do not."""
    return needs.group, needs.ranks, spec(replace(setup, retries=0, timeout=None, pilot=None))


def known_tasks(store: Store, action: Add) -> dict[int, int]:
    """Positions in the action -> the stored tasks that they repeat, each at most once."""
    addressed = Addressed(store, action)
    own_campaigns = list(map(cache(lambda name: campaigns.find(store, name)), addressed.names))
    names = {(needs.group, own_campaigns[at]) for at, (needs, _) in enumerate(action.variants)}
    query = "SELECT id, first, last, name, campaign FROM groups WHERE name IN ({})"
    groups = store.rows_among(query, list({name for name, _ in names}))
    groups = [group for group in groups if group[3:] in names]

    @cache
    def from_here(batch: int) -> bool:
        origin = store.value("SELECT origin FROM batches WHERE id = ?", batch)
        return real_directory(origin) == addressed.directory

    numbers: dict[tuple[object, ...], int] = {}

    @cache
    def identity(needs: int, setup: int, campaign: int) -> int:
        found = (campaign, *_identity(stored_needs(store, needs), stored_setup(store, setup)))
        return numbers.setdefault(found, len(numbers))

    stored: dict[tuple[str, str | None, int], list[int]] = defaultdict(list)
    wanted = {group[0]: group[4] for group in groups}
    lowest, highest = min((g[1] for g in groups), default=1), max((g[2] for g in groups), default=0)
    query = (
        "SELECT id, command, name, batch, grp, needs, setup "
        "FROM tasks WHERE id BETWEEN ? AND ? AND +aside IS NOT 2 ORDER BY id DESC"
    )
    for top in range(highest, lowest - 1, -_ROWS_AT_ONCE):
        for task, command, name, batch, group, needs, setup in store.rows(
            query, max(lowest, top - _ROWS_AT_ONCE + 1), top
        ):
            if group in wanted and from_here(batch):
                stored[command, name, identity(needs, setup, wanted[group])].append(task)
    if not stored:
        return {}
    own = [
        numbers.get((campaign, *_identity(*variant)), -1)
        for campaign, variant in zip(own_campaigns, action.variants, strict=True)
    ]
    given = zip(
        action.commands, action.names or repeat(None), action.kinds or repeat(0), strict=False
    )
    return {
        at: same.pop()
        for at, (command, name, kind) in enumerate(given)
        if (same := stored.get((command, name, own[kind])))
    }


def _update_known(placing: Placing, known: dict[int, int]) -> int:
    """Repeated tasks that are not yet in a job take the needs that they are given now."""
    store, action = placing.store, placing.action
    query = """
        SELECT id, time, grp, needs, setup, pilot FROM tasks WHERE state IN ('pending', 'blocked')
    """
    waiting = {row[0]: row for row in store.rows(query)} if known else {}
    specs = [
        (spec(replace(needs, start_by=None)), spec(setup))
        for needs, setup in action.variants
        if waiting
    ]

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
            setup = action.variants[kind][1]
            same = stored_specs(row[3], row[4]) == specs[kind] and row[5] == setup.pilot
            if not same or time not in (None, row[1]):
                updates.append((time, kind, task))
    if updates:
        ids = [task for _, _, task in updates]
        shared = placing.rows(dict.fromkeys(kind for _, kind, _ in updates), min(ids), max(ids))
        states.move(
            store,
            TaskCause.CHANGED,
            "id = ?6",
            ((time, *shared[kind][1:], task) for time, kind, task in updates),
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
