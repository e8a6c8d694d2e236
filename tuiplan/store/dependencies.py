"""Checking `after` before tasks are stored. `gates` follows it from then on."""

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
    # A gate stands for its names, since hashing a tuple of them takes as long as it is.
    for kind, (needs, _) in enumerate(action.variants):
        graph["new", kind] = set(needs.after)
    kinds = action.kinds or [0] * len(action.commands)
    for name, kind in set(zip(action.names or repeat(None), kinds, strict=False)):
        needs = action.variants[kind][0]
        if needs.after:
            for each in filter(None, (name, needs.group)):
                graph[each].add(("new", kind))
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
