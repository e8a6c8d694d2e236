"""`after`. Tasks that wait for the same names share a gate, so a group costs what a task does."""

import graphlib
from collections import defaultdict
from itertools import repeat

from tuiplan.model.actions import Add
from tuiplan.model.errors import InputError
from tuiplan.model.text import suggestion
from tuiplan.store.database import Store


def check(store: Store, action: Add) -> None:
    """Refuse names that nothing has, and tasks that would wait for themselves."""
    awaited = {name for needs, _ in action.variants for name in needs.after}
    if not awaited:
        return
    own = {needs.group for needs, _ in action.variants} | set(action.names)
    for name in sorted(awaited - own):
        known = (
            "SELECT 1 FROM groups WHERE name = ?1 "
            "UNION ALL SELECT 1 FROM tasks WHERE name = ?1 LIMIT 1"
        )
        if not store.value(known, name):
            near = [*filter(None, own), *store.column("SELECT name FROM groups")][:5000]
            raise InputError(
                f"{action.source}: after: "
                f"no task or group is named {name!r}{suggestion(name, near)}"
            )
    check_cycles(store, action)


def check_cycles(store: Store, action: Add) -> None:
    if not any(needs.after for needs, _ in action.variants):
        return
    graph: dict[object, set[object]] = defaultdict(set)  # a name or a gate -> what it waits for
    for name, kind in set(
        zip(action.names or repeat(None), action.kinds or [0] * len(action.commands), strict=False)
    ):
        needs = action.variants[kind][0]
        for each in filter(None, (name, needs.group)) if needs.after else ():
            graph[each].add(needs.after)
            graph[needs.after] = set(needs.after)
    for gate, name in store.rows(
        "SELECT needs, name FROM waits JOIN needs ON id = needs WHERE gate != 'open'"
    ):
        graph[gate].add(name)
    for gate, names in _names_behind_gates(store).items():
        for name in names:
            graph[name].add(gate)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = [each for each in reversed(error.args[1][:-1]) if isinstance(each, str)]
        chain = " after ".join([*cycle[:8], *(["..."] if len(cycle) > 8 else []), cycle[0]])
        raise InputError(f"{action.source}: after: these would wait for ever: {chain}") from error


def _names_behind_gates(store: Store) -> dict[int, set[str]]:
    """For each gate that is not open, the names and groups of the tasks that wait at it."""
    found: dict[int, set[str]] = defaultdict(set)
    for gate, name, group in store.rows(
        "SELECT DISTINCT t.needs, t.name, g.name FROM tasks t JOIN needs n ON n.id = t.needs "
        "JOIN groups g ON g.id = t.grp WHERE t.state IN ('pending', 'blocked') AND n.gate != 'open'"
    ):
        found[gate] |= {name, group} - {None}
    return found


def update_gates(store: Store) -> int:
    """Open the gates whose parents are done, and block those with a parent that cannot be.

    Returns the number opened.
    """
    waits = store.rows(
        "SELECT needs, name FROM waits JOIN needs ON id = needs WHERE gate = 'waiting'"
    )
    if not waits:
        return 0
    names = list({name for _, name in waits})
    states = store.rows_among(
        "SELECT g.name, c.state FROM groups g "
        "JOIN counts c ON c.grp = g.id WHERE c.n AND g.name IN ({})",
        names,
    ) + store.rows_among("SELECT DISTINCT name, state FROM tasks WHERE name IN ({})", names)
    unfinished = {name for name, state in states if state != "done"}
    bad = {
        name: state for name, state in sorted(states) if state in ("failed", "cancelled", "blocked")
    }
    gates_of = defaultdict(list)
    for gate, name in waits:
        gates_of[name].append(gate)
    opened = {gate for gate, _ in waits} - {gate for name in unfinished for gate in gates_of[name]}
    if not opened and not bad:
        return 0
    with store.transaction():
        store.change_each(
            "UPDATE needs SET gate = 'open' WHERE id = ?", ((gate,) for gate in opened)
        )
        if bad:
            _block(store, bad, gates_of)
    return len(opened)


def _block(store: Store, bad: dict[str, str], gates_of: dict[str, list[int]]) -> None:
    behind = _names_behind_gates(store)
    reasons: dict[int, str] = {}
    todo = list(bad)
    for name in todo:
        what = {"failed": "has failed", "cancelled": "was cancelled"}.get(bad[name], "is blocked")
        group = store.value("SELECT 1 FROM groups WHERE name = ?", name)
        for gate in gates_of.get(name, ()):
            reasons.setdefault(
                gate, f"it comes after {name}, {'of which a task' if group else 'which'} {what}"
            )
            for child in behind.pop(gate, set()) - bad.keys():
                bad[child] = "blocked"
                todo.append(child)
    store.change_each(
        "UPDATE needs SET gate = 'blocked' WHERE id = ?", ((gate,) for gate in reasons)
    )
    waiting = store.rows_among(
        "SELECT needs, id FROM tasks WHERE state = 'pending' AND needs IN ({})", list(reasons)
    )
    store.change_each(
        "UPDATE tasks SET state = 'blocked', blocked_by = 'after', reason = ? WHERE id = ?",
        ((reasons[gate], task) for gate, task in waiting),
    )


def reopen_gates(store: Store) -> None:
    """Judge every gate anew, as some parent is to run again."""
    store.change("UPDATE needs SET gate = 'waiting' WHERE gate IS NOT NULL")
    store.change(
        "UPDATE tasks SET state = 'pending', blocked_by = NULL, reason = NULL "
        "WHERE state = 'blocked' AND blocked_by = 'after'"
    )
    update_gates(store)


def any_blocked_gate(store: Store) -> bool:
    return bool(store.value("SELECT 1 FROM needs WHERE gate = 'blocked'"))
