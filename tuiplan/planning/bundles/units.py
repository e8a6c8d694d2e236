"""Tasks that must travel in one bundle: those of a tag, and children with their few parents."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tuiplan.planning.provision.demand import Demand

_MOST_PARENTS = 64
_MOST_TASKS = 500
_MARKS_FOR_A_TASK = 4


@dataclass(eq=False, slots=True)
class Unit:
    members: list[int]  # the first waits for none of the others
    gate: int = 0  # that all of it waits for
    width: int = 1  # its tasks that have no child in it


@dataclass
class Units:
    """Tasks are positions in the backlog."""

    all: list[Unit]
    inner: dict[int, int] = field(default_factory=dict)  # a task -> its gate within the unit
    feeds: dict[int, list[int]] = field(default_factory=dict)
    marks: dict[int, list[int]] = field(default_factory=dict)


class Joiner:
    """`most_gates` bounds those between bundles, which cost files. The daemon opens the rest."""

    def __init__(self, demand: Demand, roots: list[int], workers: int, most_gates: int) -> None:
        self._demand, self._workers, self._gates_left = demand, workers, most_gates
        self._marks_left = 10_000 + _MARKS_FOR_A_TASK * len(demand.ids)
        self._unit_of: dict[int, Unit] = {}
        self._found = Units([])
        self._whole: dict[str, bool] = {}
        tagged: dict[str, Unit] = {}
        for at, choice in zip(roots, demand.choice_of[roots].tolist(), strict=True):
            if (tag := demand.tags[choice]) is None:
                self._unit_of[at] = Unit([at])
            else:
                unit = self._unit_of[at] = tagged.setdefault(tag, Unit([], width=0))
                unit.members.append(at)
                unit.width += 1

    def join(self, fits_any_job: Callable[[int], bool]) -> Units:
        """Add the unpublished tasks whose parents are all here."""
        families, bundles = self._demand.families, self._demand.bundles.tolist()
        for gate in families.gates:
            children = [at for at in families.children[gate] if not bundles[at]]
            names = families.awaited[gate]
            if not children or not all(map(self._is_here, names)):
                continue
            count = sum(len(families.bearers[name]) for name in names)
            if count > _MOST_PARENTS and (not self._gates_left or count > self._marks_left):
                continue
            parents = list(dict.fromkeys(at for name in names for at in families.bearers[name]))
            if not (all(map(fits_any_job, children)) and self._merge(gate, parents, children)):
                self._keep_apart(gate, parents, children)
        self._found.all = list(dict.fromkeys(self._unit_of.values()))
        return self._found

    def _is_here(self, name: str) -> bool:
        if name not in self._whole:
            bearers = self._demand.families.bearers[name]
            self._whole[name] = all(at in self._unit_of for at in bearers)
        return self._whole[name]

    def _merge(self, gate: int, parents: list[int], children: list[int]) -> bool:
        if len(parents) > _MOST_PARENTS:
            return False
        found = self._found
        units = list(dict.fromkeys(self._unit_of[at] for at in parents))
        before = sum(unit.width for unit in units)
        after = before - sum(at not in found.feeds for at in parents) + len(children)
        is_narrow = max(before, after) <= max(self._workers, *(unit.width for unit in units))
        size = len(children) + sum(len(unit.members) for unit in units)
        if not is_narrow or size > _MOST_TASKS or len({unit.gate for unit in units}) > 1:
            return False
        joined, *others = units
        arriving = [*(at for unit in others for at in unit.members), *children]
        joined.members += arriving
        joined.width = after
        self._unit_of |= dict.fromkeys(arriving, joined)
        found.inner |= dict.fromkeys(children, gate)
        _note(found.feeds, parents, gate)
        return True

    def _keep_apart(self, gate: int, parents: list[int], children: list[int]) -> None:
        if self._gates_left:
            self._gates_left -= 1
            self._marks_left -= len(parents)
            self._unit_of |= {at: Unit([at], gate) for at in children}
            _note(self._found.marks, parents, gate)


def _note(gates_of: dict[int, list[int]], tasks: Iterable[int], gate: int) -> None:
    for at in tasks:
        gates_of.setdefault(at, []).append(gate)
