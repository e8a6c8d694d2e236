"""How the unfinished tasks follow one another, in a few levels however long their chains are."""

import math
from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter

from tuiplan.store.queries.remaining import Link

_LEVELS = 12

Place = tuple[int, int]  # a level and a group, so that parents sort first


class Levels:
    """The levels of all tasks. Making it raises CycleError if tasks wait for one another."""

    def __init__(self, links: Sequence[Link]) -> None:
        graph = defaultdict[int, set[int]](set)  # a group is its id, negated, and follows its gates
        for link in links:
            graph[link.gate].add(link.parent_needs or -link.parent_group)
            graph[-link.group].add(link.gate)
        self._depths: dict[int, int] = {}  # the tasks in the longest chain before each
        for node in TopologicalSorter(graph).static_order():
            self._depths[node] = max(
                (self._depths[at] + (node > 0) for at in graph[node]), default=0
            )
        self._step = max(1, math.ceil(max(self._depths.values(), default=0) / _LEVELS))
        self.after_all = defaultdict[Place, set[Place]](set)
        self.after_some = defaultdict[Place, set[Place]](set)
        gates = defaultdict[Place, set[int]](set)
        for link in links:
            gates[self.place(link.gate, link.group)].add(link.gate)
        for link in links:
            child = self.place(link.gate, link.group)
            is_whole = not link.parent_needs or len(gates[child]) == 1
            waits = self.after_all if is_whole else self.after_some
            waits[child].update(parent for parent in self._parents(link) if parent[0] < child[0])

    def _parents(self, link: Link) -> list[Place]:
        group = link.parent_group
        if link.parent_needs:
            return [self.place(link.parent_needs, group)]
        return [(level, group) for level in range(self.place(-group, group)[0] + 1)]

    def place(self, needs: int, group: int) -> Place:
        return math.ceil(self._depths.get(needs, 0) / self._step), group

    def steps(self, needs: int) -> int:
        """Return how many tasks of its own level a task follows, itself included."""
        depth = self._depths.get(needs, 0)
        return (depth - 1) % self._step + 1 if depth else 1
