"""Puts tasks of one width into lanes. Times come longest first, and each gets a lane."""

import heapq
from bisect import bisect_left, insort

import numpy as np

from tuiplan.planning import tuning


def fill(times: np.ndarray, horizon: float) -> np.ndarray:
    """Fill as few lanes as best fit can, none longer than the horizon unless one task is."""
    lanes = float(times.sum()) / horizon
    pieces, piece_of = _join_short_tasks(times, lanes)
    stride = (
        max(1, int(lanes / tuning.PATTERN_LANES)) if len(pieces) > tuning.EXACT_PACKING_TASKS else 1
    )
    # Every stride-th piece is packed, and the shorter ones after it follow its pattern. The
    # longest are packed one by one, as they may differ much from their neighbours.
    head = 0 if stride == 1 else int(np.searchsorted(-pieces, -horizon, "right"))
    pattern = _best_fit(pieces[head::stride].tolist(), horizon)
    rest = np.arange(len(pieces) - head)
    lane = np.concatenate(
        [np.arange(head), head + pattern[rest // stride] * stride + rest % stride]
    )
    if stride > 1:
        lane = (np.cumsum(np.bincount(lane) > 0) - 1)[lane]  # the last copies may be empty
    return lane if piece_of is None else lane[piece_of]


def level(times: np.ndarray, lanes: int) -> np.ndarray:
    """Give each task in turn to the emptiest of so many lanes."""
    pieces, piece_of = _join_short_tasks(times, lanes)
    timed = pieces[pieces > 0]
    lane = _in_rounds(timed, lanes) if lanes >= 64 else _with_heap(timed.tolist(), lanes)
    lane = np.concatenate([lane, np.arange(len(timed), len(pieces)) % lanes])
    return lane if piece_of is None else lane[piece_of]


def _join_short_tasks(times: np.ndarray, lanes: float) -> tuple[np.ndarray, np.ndarray | None]:
    """Join short tasks into pieces. The shortest stay apart, to even the lanes out at the end."""
    lanes = max(1, lanes)
    size = float(times.sum()) / lanes / tuning.PIECES_TO_A_LANE
    if (
        len(times) <= max(tuning.EXACT_PACKING_TASKS, 3 * tuning.PIECES_TO_A_LANE * lanes)
        or not size
    ):
        return times, None
    starts = np.diff(np.cumsum(times) // size, prepend=-1) > 0
    starts[-max(2000, int(8 * lanes)) :] = True
    piece_of = np.cumsum(starts) - 1
    pieces = np.bincount(piece_of, times)
    order = np.argsort(-pieces, kind="stable")
    return pieces[order], np.argsort(order)[piece_of]


def _best_fit(times: list[float], horizon: float) -> np.ndarray:
    gaps: list[tuple[float, int]] = []
    lane_of = []
    opened = 0
    shortest = times[-1] - 1e-9 if times else 0
    for time in times:
        index = bisect_left(gaps, (time - 1e-9,))
        if index < len(gaps):
            gap, lane = gaps.pop(index)
        else:
            gap, lane, opened = horizon, opened, opened + 1
        if gap - time >= shortest:
            insort(gaps, (gap - time, lane))
        lane_of.append(lane)
    return np.array(lane_of, dtype=np.int64)


def _with_heap(times: list[float], lanes: int) -> np.ndarray:
    heap = [(0.0, lane) for lane in range(lanes)]
    lane_of = []
    for time in times:
        load, lane = heap[0]
        heapq.heapreplace(heap, (load + time, lane))
        lane_of.append(lane)
    return np.array(lane_of, dtype=np.int64)


def _in_rounds(times: np.ndarray, lanes: int) -> np.ndarray:
    """Do as with a heap, but for as many tasks at a time as get different lanes."""
    loads = np.zeros(lanes)
    lane_of = np.empty(len(times), dtype=np.int64)
    done = 0
    while done < len(times):
        batch = times[done : done + lanes]
        order = np.argsort(loads, kind="stable")[: len(batch)]
        before = loads[order]
        overtaken = before[1:] > np.minimum.accumulate(before + batch)[:-1]
        count = int(overtaken.argmax()) + 1 if overtaken.any() else len(batch)
        lane_of[done : done + count] = order[:count]
        loads[order[:count]] += batch[:count]
        done += count
    return lane_of
