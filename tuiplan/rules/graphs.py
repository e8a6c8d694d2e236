"""Puts tasks in an order in which each follows all that it waits for."""

import graphlib
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from typing import TypeVar

from tuiplan.model.errors import InputError
from tuiplan.model.requests.making import FileTask

_Node = TypeVar("_Node")
_NAMED = 8  # tasks of a cycle, in its message

Key = str | tuple[str, str | None]  # a path; or a name and its campaign, with None for any


def ordered(
    graph: Mapping[_Node, Collection[_Node]], source: str, name_of: Callable[[_Node], str | None]
) -> list[_Node]:
    """Sort nodes after those that `graph` says they wait for. Refuse a cycle, by its names."""
    # graphlib takes four times as long, so it is only asked to find the cycle.
    unmet, followers = {}, defaultdict(list)
    for node, parents in graph.items():
        unmet[node] = len(parents)
        for parent in parents:
            followers[parent].append(node)
    order = [node for node in {**unmet, **followers} if not unmet.get(node)]
    for node in order:
        for follower in followers.get(node, ()):
            unmet[follower] -= 1
            if not unmet[follower]:
                order.append(follower)
    try:
        if any(unmet.values()):
            graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = list(filter(None, map(name_of, reversed(error.args[1][:-1]))))
        shown = [*cycle[:_NAMED], "..."] if len(cycle) > _NAMED else cycle
        chain = " after ".join([*shown, cycle[0]])
        raise InputError(f"{source}: after: these would wait for ever: {chain}") from error
    return order


def names_of(name: str | None, group: str, campaign: str) -> list[Key]:
    """Return the names by which a task can be waited for, apart from its outputs."""
    keys: list[Key] = [(group, campaign), (group, None)]
    return [*keys, (name, campaign), (name, None)] if name else keys


def placed(wanted: FileTask) -> str:
    return wanted.label + (f" ({wanted.task.place})" if wanted.task.place else "")


class Graph:
    """The tasks of one file, by position. `elsewhere` are the names of stored tasks."""

    def __init__(
        self, wanted: Sequence[FileTask], source: str, elsewhere: Container[Key] = ()
    ) -> None:
        self.makers: dict[str, int] = {}
        for at, new in enumerate(wanted):
            for path in new.outputs:
                if (other := self.makers.setdefault(path, at)) != at:
                    raise InputError(
                        f"{source}: outputs: both {placed(wanted[other])} and {placed(new)} "
                        f"make {path}. Give each a file of its own"
                    )
        self.names = self._awaited(wanted, elsewhere)  # the names that each task waits for
        graph: dict[int | Key, list[int | Key]] = {
            at: [
                *self.names.get(at, ()),
                *(self.makers[path] for path in new.inputs if path in self.makers),
            ]
            for at, new in enumerate(wanted)
        }
        self.bearers: dict[Key, list[int]] = defaultdict(list)
        if awaited := {key for keys in self.names.values() for key in keys}:
            for at, new in enumerate(wanted):
                for key in names_of(new.task.name, new.task.needs.group, new.campaign):
                    if key in awaited:
                        self.bearers[key].append(at)
            graph.update((key, [*tasks]) for key, tasks in self.bearers.items())
        self.order: Sequence[int | Key] = range(len(wanted))
        # Most files list parents first, and then there is nothing to sort.
        if awaited or any(
            self.makers.get(path, -1) >= at for at, new in enumerate(wanted) for path in new.inputs
        ):
            self.order = ordered(
                graph, source, lambda node: placed(wanted[node]) if isinstance(node, int) else None
            )

    @staticmethod
    def _awaited(wanted: Sequence[FileTask], elsewhere: Container[Key]) -> dict[int, list[Key]]:
        waiting = {at: new for at, new in enumerate(wanted) if new.task.needs.awaited}
        if not waiting:
            return {}
        in_file = {
            (name, new.campaign) for new in wanted for name in (new.task.name, new.task.needs.group)
        }
        return {
            at: [
                key
                if (key := (name, new.campaign)) in in_file or key in elsewhere
                else (name, None)
                for name in new.task.needs.awaited
            ]
            for at, new in waiting.items()
        }
