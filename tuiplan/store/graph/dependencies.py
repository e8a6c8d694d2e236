"""Checking what tasks wait for, as they are stored. `gates` follows it from then on."""

from collections import defaultdict

from tuiplan.model.requests.actions import Add
from tuiplan.rules import graphs
from tuiplan.store.db.database import Store
from tuiplan.store.graph import parents
from tuiplan.store.graph.memberships import ResolvedNames


def check_cycles(store: Store, action: Add) -> None:
    """Refuse a cycle among the action's own names. It needs nothing that a copy could lack."""
    if not any(needs.awaited for needs, _ in action.variants):
        return
    resolved = ResolvedNames(store, action)
    # What each name or variant waits for. A variant goes by its number, which is quick to hash.
    graph: dict[object, set[object]] = defaultdict(set)
    for kind, (needs, _) in enumerate(action.variants):
        graph[kind] = {(name, resolved.names[kind]) for name in needs.awaited}
        graph[needs.group, resolved.names[kind]].add(kind)
    for at, name in enumerate(action.names):
        graph[name, resolved.names[resolved.kind(at)]].add(resolved.kind(at))
    graphs.ordered(graph, action.source, _name_of)


def check_stored(store: Store, source: str) -> None:
    """Refuse a cycle among all stored tasks, before the action that added some is committed."""
    graph: dict[object, set[object]] = defaultdict(set)  # what each name or gate waits for
    closed = "SELECT id FROM needs WHERE gate IN ('waiting', 'blocked')"
    for gate, name, scope in store.rows(
        f"SELECT needs, name, scope FROM waits WHERE needs IN ({closed})"
    ):
        graph[gate].add((name, scope))
    query = f"""
        SELECT id, needs FROM tasks INDEXED BY tasks_gated
        WHERE gated AND needs IN ({closed}) AND state IN ('pending', 'queued', 'blocked')
    """
    gate_of = dict(store.rows(query))
    for task, key in parents.keys_of(store, list(gate_of)):
        graph[key].add(gate_of[task])
    graphs.ordered(graph, source, _name_of)


def _name_of(node: object) -> str | None:
    return node[0] if isinstance(node, tuple) else None
