"""Packs a workload's tasks into lanes, and its lanes into blocks.

A *lane* is the tasks of one worker. A *block* is one node, or the nodes that a wider worker spans.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tuiplan.planning import tuning
from tuiplan.planning.pack.lanes import fill, level
from tuiplan.planning.pack.workload import GPUS, Width, Workload, how_many_fit


@dataclass(frozen=True)
class Packing:
    workload: Workload
    lane_of: list[np.ndarray]  # for each width, each task's lane
    block_of: list[np.ndarray]  # for each width, each lane's block
    spans: np.ndarray  # each block's nodes

    @cached_property
    def lane_loads(self) -> list[np.ndarray]:
        """For each width, each lane's time."""
        columns = zip(self.workload.widths, self.lane_of, self.block_of, strict=True)
        return [np.bincount(lanes, width.times, len(blocks)) for width, lanes, blocks in columns]

    @cached_property
    def loads(self) -> np.ndarray:
        """The time of each block's busiest lane."""
        loads = np.zeros(len(self.spans))
        for blocks, lane_loads in zip(self.block_of, self.lane_loads, strict=True):
            np.maximum.at(loads, blocks, lane_loads)
        return loads

    @cached_property
    def used(self) -> np.ndarray:
        """What is used of each block's fullest node."""
        first, last = np.zeros((2, len(self.spans), len(self.workload.room)))
        for width, blocks in zip(self.workload.widths, self.block_of, strict=True):
            last += np.bincount(blocks, minlength=len(self.spans))[:, None] * width.last
            if width.span > 1:
                first[blocks] = np.maximum(first[blocks], width.first)
        used = np.maximum(first, last)
        used[:, GPUS] = np.ceil(used[:, GPUS] - 1e-9)
        return used

    @cached_property
    def nodes(self) -> float:
        """The nodes that are paid for."""
        return float((self.spans * self.workload.share(self.used)).sum())


class _Blocks:
    """The blocks that are open, with what is free on the last node of each."""

    def __init__(self, workload: Workload) -> None:
        self.room = workload.room
        self.free = np.empty((0, len(self.room)))
        self.spans = np.empty(0, dtype=np.int64)

    def open(self, count: int, span: int = 1) -> None:
        self.free = np.concatenate([self.free, np.tile(self.room, (count, 1))])
        self.spans = np.concatenate([self.spans, np.full(count, span)])

    def spaces(self, width: Width) -> np.ndarray:
        """Return how many more lanes of this width each block could take."""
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
        """Put so many lanes into the open blocks and as few new ones as it takes."""
        spaces = self.spaces(width)
        in_a_block = int(how_many_fit(self.room, width.last)) if width.span == 1 else 1
        new = math.ceil(max(0, lanes - int(spaces.sum())) / in_a_block)
        self.open(new, width.span)
        return self.take(width, np.concatenate([spaces, np.full(new, in_a_block)]), lanes)


def _tight(workload: Workload, horizon: float) -> tuple[Packing, _Blocks]:
    """Pack into as few lanes and blocks as possible."""
    blocks = _Blocks(workload)
    lane_of, block_of = [], []
    for width in workload.widths:
        lanes = fill(width.times, horizon)
        # Lanes that are about as full share a node. Among those, the first opened have the
        # longest tasks, which leaves short ones for the last node to even out.
        fullness = np.round(np.bincount(lanes, width.times) / horizon * tuning.GRADES_OF_FULLNESS)
        order = np.argsort(-fullness, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        lane_of.append(rank[lanes])
        block_of.append(blocks.place(width, len(order)))
    return Packing(workload, lane_of, block_of, blocks.spans), blocks


def nodes_needed(workload: Workload, horizon: float) -> float:
    packing, _ = _tight(workload, horizon)
    return packing.nodes


def spread_over(workload: Workload, nodes: int) -> Packing:
    """Use as many lanes as the nodes hold and the tasks can fill, even if fewer end as soon."""
    blocks = _Blocks(workload)
    lane_of, block_of = [], []
    for width in workload.widths:
        work = workload.only(width).work
        part = work / workload.work if workload.work else 1 / len(workload.widths)
        lanes = min(len(width.times), max(1, int(nodes * part * workload.workers_on_node(width))))
        lane_of.append(level(width.times, lanes))
        block_of.append(blocks.place(width, lanes))
    return Packing(workload, lane_of, block_of, blocks.spans)


def packings(workload: Workload, horizon: float) -> list[Packing]:
    """Return two ways to end within the horizon: all lanes full but the last block's, or even."""
    tight, blocks = _tight(workload, horizon)
    block_of = _with_spare_lanes(tight, blocks)
    in_last_block = [int(np.searchsorted(lanes, lanes[-1])) for lanes in tight.block_of]
    full = _levelled(tight, block_of, in_last_block, blocks.spans)
    lanes = sum(map(len, block_of))
    is_slow = tuning.EVEN_PACKING_TASKS <= workload.count <= tuning.EVEN_PACKING_DEPTH * lanes
    if is_slow or not any(in_last_block):
        return [full]
    if len(workload.widths) == 1 and not workload.queue.exclusive and workload.widths[0].span == 1:
        # A job asks for as many cores on each node as on its fullest.
        nodes = len(blocks.spans)
        block_of = [np.arange(min(workload.count, math.ceil(lanes / nodes) * nodes)) % nodes]
    return [full, _levelled(tight, block_of, [0] * len(block_of), blocks.spans)]


def _with_spare_lanes(tight: Packing, blocks: _Blocks) -> list[np.ndarray]:
    """Add lanes in the room that is paid for anyway, to the busiest widths first."""
    workload, block_of = tight.workload, list(tight.block_of)
    blocks.open(max(0, workload.limits.min_nodes - int(blocks.spans.sum())))
    is_padding = np.arange(len(blocks.spans)) >= len(tight.spans)
    if workload.queue.exclusive or is_padding.any():
        for index in np.argsort([-loads.max() for loads in tight.lane_loads], kind="stable"):
            width = workload.widths[index]
            spaces = blocks.spaces(width)
            if not workload.queue.exclusive:
                spaces = np.where(is_padding, np.minimum(spaces, 1), 0)
            spare = blocks.take(width, spaces, len(width.times) - len(block_of[index]))
            block_of[index] = np.concatenate([block_of[index], spare])
    return block_of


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
