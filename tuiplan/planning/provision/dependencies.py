"""Which waiting tasks could follow their parents inside the same jobs, and what that adds."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tuiplan.model.plan import Backlog


class Families:
    """Tasks are positions in the backlog. `pool_of` is -1 for those that fit nowhere."""

    def __init__(self, backlog: Backlog, pool_of: np.ndarray) -> None:
        work = backlog.work
        self.gate_of = np.zeros(len(work.ids), dtype=np.int64)
        self.children: dict[int, list[int]] = defaultdict(list)  # by gate
        self.awaited: dict[int, list[str]] = {}  # by gate: the names that are not yet done
        self.bearers: dict[str, list[int]] = {}
        self.order: list[int | str] = []  # gates and names, each after all that it waits for
        if not backlog.gates:
            return
        for at, kind in enumerate(work.kinds):
            if gate := backlog.gates.get(kind):
                self.gate_of[at] = gate
                self.children[gate].append(at)
        for kind, gate in backlog.gates.items():
            after = work.needs[kind].after
            self.awaited[gate] = [name for name in after if name in backlog.bearers]
        position = {task: at for at, task in enumerate(work.ids)}
        for name, tasks in backlog.bearers.items():
            if all(task in position for task in tasks):  # else a runner holds one already
                self.bearers[name] = [position[task] for task in tasks]
        self._sort(pool_of.tolist())

    def _sort(self, pool_of: list[int]) -> None:
        """Leaves out whatever waits, however indirectly, for a task that is in another pool."""

        def one_pool(tasks: Sequence[int]) -> int:
            pools = {pool_of[at] for at in tasks}
            return pools.pop() if len(pools) == 1 else -1

        gate_of = self.gate_of.tolist()
        pools = {name: one_pool(tasks) for name, tasks in self.bearers.items()}
        unmet: dict[int | str, int] = {}
        followers: dict[int | str, list[int | str]] = defaultdict(list)
        for name, tasks in self.bearers.items():
            gates = {gate_of[at] for at in tasks} - {0}
            unmet[name] = len(gates)
            for gate in gates:
                followers[gate].append(name)
        for gate, names in self.awaited.items():
            pool = one_pool(self.children[gate])
            if names and pool >= 0 and all(pools.get(name) == pool for name in names):
                unmet[gate] = len(names)
                for name in names:
                    followers[name].append(gate)
        self.order = [each for each, count in unmet.items() if not count]
        for each in self.order:
            for follower in followers.get(each, ()):
                unmet[follower] -= 1
                if not unmet[follower]:
                    self.order.append(follower)

    @property
    def gates(self) -> list[int]:
        return [each for each in self.order if isinstance(each, int)]

    def tails(self, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each task: its part of the time that its descendants take, and their longest path."""
        if not self.order:
            return np.zeros(len(seconds)), np.zeros(len(seconds))
        own, part, path = seconds.tolist(), [0.0] * len(seconds), [0.0] * len(seconds)
        parts: dict[str, float] = defaultdict(float)
        paths: dict[str, float] = defaultdict(float)
        for each in reversed(self.order):
            if isinstance(each, str):
                for at in self.bearers[each]:
                    part[at] += parts[each]
                    path[at] = max(path[at], paths[each])
                continue
            children, names = self.children[each], self.awaited[each]
            total = sum(own[at] + part[at] for at in children)
            longest = max(own[at] + path[at] for at in children)
            parents = sum(len(self.bearers[name]) for name in names)
            for name in names:
                parts[name] += total / parents
                paths[name] = max(paths[name], longest)
        # What fans out runs side by side, so it makes no worker's day longer than its path.
        return np.minimum(part, path), np.array(path)
