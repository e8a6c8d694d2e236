"""Packing a workload's tasks into workers, and its workers into blocks.

A block is one node, or the nodes that a worker wider than a node spans.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tuiplan.planning.pack.lanes import fill, level
from tuiplan.planning.pack.workload import GPUS, Width, Workload, how_many_fit


@dataclass(frozen=True)
class Packing:
    workload: Workload
    lane_of: list[np.ndarray]  # for each width, each task's lane
    block_of: list[np.ndarray]  # for each width, each lane's block
    spans: np.ndarray

    @cached_property
    def lane_loads(self) -> list[np.ndarray]:
        return [
            np.bincount(lanes, width.times, len(blocks))
            for width, lanes, blocks in zip(
                self.workload.widths, self.lane_of, self.block_of, strict=True
            )
        ]

    @cached_property
    def loads(self) -> np.ndarray:
        """Each block's busiest worker."""
        loads = np.zeros(len(self.spans))
        for blocks, lane_loads in zip(self.block_of, self.lane_loads, strict=True):
            np.maximum.at(loads, blocks, lane_loads)
        return loads

    @cached_property
    def used(self) -> np.ndarray:
        """What is used of each block's fullest node."""
        first, last = np.zeros((2, len(self.spans), 4))
        for width, blocks in zip(self.workload.widths, self.block_of, strict=True):
            last += np.bincount(blocks, minlength=len(self.spans))[:, None] * width.last
            first[blocks] = (
                np.maximum(first[blocks], width.first) if width.span > 1 else first[blocks]
            )
        used = np.maximum(first, last)
        used[:, GPUS] = np.ceil(used[:, GPUS] - 1e-9)
        return used

    @cached_property
    def nodes(self) -> float:
        return float((self.spans * self.workload.share(self.used)).sum())


class _Blocks:
    """What is free on the last node of each block."""

    def __init__(self, workload: Workload) -> None:
        self.room = workload.room
        self.free = np.empty((0, 4))
        self.spans = np.empty(0, dtype=np.int64)

    def open(self, count: int, span: int = 1) -> None:
        self.free = np.concatenate([self.free, np.tile(self.room, (count, 1))])
        self.spans = np.concatenate([self.spans, np.full(count, span)])

    def spaces(self, width: Width) -> np.ndarray:
        if width.span > 1:
            return np.zeros(len(self.spans), dtype=np.int64)
        return np.maximum(0, how_many_fit(self.free, width.last))

    def take(self, width: Width, spaces: np.ndarray, lanes: int) -> np.ndarray:
        """Put so many lanes into the first spaces, and return their blocks."""
        taken = np.diff(np.minimum(np.cumsum(spaces), lanes), prepend=0)
        self.free -= taken[:, None] * width.last
        if 0 < width.last[GPUS] < 1:  # other fractions may not fit into what is left of that GPU
            self.free[:, GPUS] = np.floor(self.free[:, GPUS] + 1e-9)
        return np.repeat(np.arange(len(taken)), taken)

    def place(self, width: Width, lanes: int) -> np.ndarray:
        spaces = self.spaces(width)
        each = int(how_many_fit(self.room, width.last)) if width.span == 1 else 1
        more = math.ceil(max(0, lanes - int(spaces.sum())) / each)
        self.open(more, width.span)
        return self.take(width, np.concatenate([spaces, np.full(more, each)]), lanes)


def _tight(workload: Workload, horizon: float) -> tuple[Packing, _Blocks]:
    blocks = _Blocks(workload)
    lane_of, block_of = [], []
    for width in workload.widths:
        lanes = fill(width.times, horizon)
        # Lanes that are about as full share a node. Among those, the first opened have the
        # longest tasks, which leaves short ones for the last node to even out.
        fullness = np.round(np.bincount(lanes, width.times) / horizon * 16)
        order = np.argsort(-fullness, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        lane_of.append(rank[lanes])
        block_of.append(blocks.place(width, len(order)))
    return Packing(workload, lane_of, block_of, blocks.spans), blocks


def nodes_needed(workload: Workload, horizon: float) -> float:
    return _tight(workload, horizon)[0].nodes


def spread_over(workload: Workload, nodes: int) -> Packing:
    """As many workers as the nodes hold and the tasks can use, even if fewer would end as soon."""
    blocks = _Blocks(workload)
    lane_of, block_of = [], []
    for width in workload.widths:
        part = (
            workload.only(width).work / workload.work if workload.work else 1 / len(workload.widths)
        )
        lanes = min(len(width.times), max(1, int(nodes * part * workload.workers_on_node(width))))
        lane_of.append(level(width.times, lanes))
        block_of.append(blocks.place(width, lanes))
    return Packing(workload, lane_of, block_of, blocks.spans)


def packings(workload: Workload, horizon: float) -> list[Packing]:
    """Two ways to finish within the horizon: all workers even, or all full but the last block's."""
    tight, blocks = _tight(workload, horizon)
    blocks.open(max(0, workload.limits.min_nodes - int(blocks.spans.sum())))
    block_of = list(tight.block_of)
    if workload.queue.exclusive or len(blocks.spans) > len(tight.spans):  # paid for: use it
        for index in np.argsort([-loads.max() for loads in tight.lane_loads], kind="stable"):
            width, spaces = workload.widths[index], blocks.spaces(workload.widths[index])
            if not workload.queue.exclusive:
                spaces = np.minimum(spaces, 1) * (np.arange(len(spaces)) >= len(tight.spans))
            spare = blocks.take(width, spaces, len(width.times) - len(block_of[index]))
            block_of[index] = np.concatenate([block_of[index], spare])
    firsts = [int(np.searchsorted(each, each[-1])) for each in tight.block_of]
    found = [_levelled(tight, block_of, firsts, blocks.spans)]
    lanes = sum(map(len, block_of))
    if any(firsts) and (workload.count < 100_000 or workload.count > 8 * lanes):
        if (
            len(workload.widths) == 1
            and not workload.queue.exclusive
            and workload.widths[0].span == 1
        ):
            # A job asks for as many cores on each node as on its fullest.
            count = len(blocks.spans)
            evenly = min(workload.count, math.ceil(lanes / count) * count)
            block_of = [np.arange(evenly) % count]
        found.append(_levelled(tight, block_of, [0] * len(firsts), blocks.spans))
    return found


def _levelled(
    tight: Packing, block_of: list[np.ndarray], firsts: list[int], spans: np.ndarray
) -> Packing:
    """Share out anew the tasks of each width's lanes from its first on, where that is no worse."""
    lane_of = []
    for index, width in enumerate(tight.workload.widths):
        lanes, first = tight.lane_of[index], firsts[index]
        moved = lanes >= first
        even = level(width.times[moved], len(block_of[index]) - first)
        if np.bincount(even, width.times[moved]).max() <= tight.lane_loads[index][first:].max():
            lanes = lanes.copy()
            lanes[moved] = first + even
        lane_of.append(lanes)
    return Packing(tight.workload, lane_of, block_of, spans)
