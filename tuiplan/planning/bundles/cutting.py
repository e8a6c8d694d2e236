"""Cutting a pool's tasks into bundles: about a dozen for each runner, and the last ones small."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import msgspec
import numpy as np
from msgspec.structs import replace

from tuiplan.model.job import Shape
from tuiplan.model.plan import Booking, Cut, Piece, ShelfPlan
from tuiplan.planning.bundles.units import Joiner, Unit, Units
from tuiplan.planning.fit.job_space import Space
from tuiplan.planning.provision.demand import Demand, Wanted

_LARGEST = 1 / 8  # of a runner's part of the work
_TOWARDS_THE_END = 1 / 2  # of its part of what is left
_SMALLEST = 1 / 64
_MOST_TASKS = 2000  # in a bundle, which a runner holds in memory
_BUNDLES_ON_A_SHELF, _TASKS_ON_A_SHELF = 256, 50_000  # a runner lists and reads one at a time
_GATES_ON_A_SHELF = 256


class Cutter:
    """`spaces` are those of the pool's jobs, which have so many `runners`, at most `shape`."""

    def __init__(
        self, demand: Demand, pool: Wanted, spaces: Sequence[Space], runners: int, shape: Shape
    ) -> None:
        self._demand, self._pool, self._spaces = demand, pool, spaces
        self._runners = max(1, runners)
        self._choice_of: list[int] = demand.choice_of.tolist()
        cores = (demand.vectors[:, 0] * demand.spans)[demand.choice_of]
        room = shape.cores * (shape.nodes if shape.launched else 1)
        self._workers = max(1, int(room // np.median(cores[pool.items])))
        self._weights = np.maximum(0.001, demand.own_seconds) * cores
        self._weight_of: list[float] = self._weights.tolist()
        self._promised: list[float] = demand.promised.tolist()
        self._priorities: list[int] = demand.priorities.tolist()
        self._ids: list[int] = demand.ids.tolist()
        kinds = [_kind(booking) for booking in demand.bookings]
        ranks = {kind: rank for rank, kind in enumerate(sorted(set(kinds), reverse=True))}
        self._kinds = [ranks[kind] for kind in kinds]  # for each choice, the widest first

    def shelves(self, roots: np.ndarray) -> list[ShelfPlan]:
        """For these tasks, and those that can follow them with no help from the daemon."""
        demand, option = self._demand, self._pool.option

        @cache
        def fits_any_job(choice: int) -> bool:
            booking = msgspec.to_builtins(demand.bookings[choice])
            return all(space.takes([booking]) for space in self._spaces)

        gates = max(_GATES_ON_A_SHELF, 4 * self._runners)
        joiner = Joiner(demand, roots.tolist(), self._workers, gates)
        units = joiner.join(lambda at: fits_any_job(self._choice_of[at]))
        cuts = [cut for part in self._parts(units.all) for cut in self._fitting_cuts(part, units)]
        cuts.sort(key=lambda cut: -cut.priority)
        together = [cuts] if units.marks else _in_shelves(cuts)  # markers are a shelf's own
        queue = option.queue.via or option.queue.name
        return [ShelfPlan(self._pool.name, queue, self._runners, each) for each in together]

    def _parts(self, units: list[Unit]) -> Iterator[list[Unit]]:
        by_gate = defaultdict(list)
        for unit in units:
            weight = sum(self._weight_of[at] for at in unit.members)
            first = unit.members[0]
            kind = self._kinds[self._choice_of[first]]
            by_gate[unit.gate].append(
                (kind, -self._priorities[first], -weight, self._ids[first], unit)
            )
        ready = self._pool.ready
        on_offer = float(self._weights[ready[self._demand.bundles[ready] > 0]].sum())
        everything = on_offer - sum(row[2] for rows in by_gate.values() for row in rows)
        for gate, rows in by_gate.items():
            rows.sort(key=lambda row: row[:4])
            yield from self._slices(rows, 0 if gate else on_offer, everything / self._runners)

    def _slices(
        self, rows: list[tuple[int, int, float, int, Unit]], beside: float, share: float
    ) -> Iterator[list[Unit]]:
        """`beside` is the work that is on offer already, and `share` a runner's part of it all."""
        if self._pool.is_alone:
            yield from ([row[-1]] for row in rows)
            return
        left = beside - sum(row[2] for row in rows)
        part: list[Unit] = []
        made, room, tasks, last_kind = 0, 0.0, 0, -1
        for kind, _, minus_weight, _, unit in rows:
            # While times are unknown, each runner's first bundle only fills its workers.
            is_first = made <= self._runners and not self._promised[unit.members[0]]
            is_full = tasks >= _MOST_TASKS or (is_first and len(part) >= self._workers)
            if not part or is_full or kind != last_kind or room < -minus_weight * 0.999:
                if part:
                    yield part
                room = max(_SMALLEST * share, _TOWARDS_THE_END * left / self._runners)
                part, made, room, tasks = [], made + 1, min(_LARGEST * share, room), 0
            part.append(unit)
            room, left, last_kind = room + minus_weight, left + minus_weight, kind
            tasks += len(unit.members)
        yield part

    def _fitting_cuts(self, part: list[Unit], units: Units) -> Iterator[Cut]:
        """Tasks that each fit some job may together fit none."""
        cut = self._cut(part, units)
        longest = max(piece.seconds for piece in cut.pieces)
        bookings = msgspec.to_builtins(cut.bookings)
        if any(space.takes(bookings, longest) for space in self._spaces):
            yield cut
        elif len(part) > 1:
            yield from self._fitting_cuts(part[: len(part) // 2], units)
            yield from self._fitting_cuts(part[len(part) // 2 :], units)
        elif len(part[0].members) > 1 and units.inner.keys().isdisjoint(part[0].members):
            apart = [Unit([at], part[0].gate) for at in part[0].members]
            yield from self._fitting_cuts(apart, units)
        else:
            yield cut

    def _cut(self, part: list[Unit], units: Units) -> Cut:
        members = [at for unit in part for at in unit.members]
        bookings = self._demand.bookings
        largest: dict[int, Booking] = {}
        for choice in dict.fromkeys(self._choice_of[at] for at in members):
            own = bookings[choice]
            other = largest.get(self._kinds[choice], own)
            largest[self._kinds[choice]] = replace(
                own, mem=max(own.mem, other.mem), lfs=max(own.lfs, other.lfs)
            )
        pieces = [
            Piece(
                self._ids[at],
                self._promised[at],
                bookings[self._choice_of[at]],
                units.inner.get(at, 0),
                tuple(units.feeds.get(at, ())),
                tuple(units.marks.get(at, ())),
                round(float(self._demand.paths[at]), 3) if at in units.feeds else 0,
            )
            for at in members
        ]
        priority = max(self._priorities[at] for at in members)
        return Cut(pieces, priority, list(largest.values()), part[0].gate)


def _kind(booking: Booking) -> tuple[float, ...]:
    """Bookings that differ only in memory and disk, and by less than twice, share bundles."""
    sizes = int(math.log2(1 + booking.mem)), int(math.log2(1 + booking.lfs))
    return booking.nodes, booking.gpus, booking.cores, *sizes, booking.ranks, booking.ppn


def _in_shelves(cuts: list[Cut]) -> Iterator[list[Cut]]:
    first = tasks = 0
    for at, cut in enumerate(cuts):
        if at - first >= _BUNDLES_ON_A_SHELF or tasks >= _TASKS_ON_A_SHELF:
            yield cuts[first:at]
            first, tasks = at, 0
        tasks += len(cut.pieces)
    yield cuts[first:]
