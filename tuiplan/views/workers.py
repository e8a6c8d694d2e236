"""A job's workers: which task runs where and when, as planned or as it happened."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuiplan.model.job import Job
from tuiplan.rules import balance
from tuiplan.store import jobs, tasks
from tuiplan.store.database import Store

_BINS = 240


class Span(NamedTuple):
    start: float  # seconds into the job
    end: float
    task: int
    outcome: str | None  # "planned", a journal's, or None while it runs


@dataclass(frozen=True)
class Workers:
    job: Job
    predicted: bool
    names: list[str]
    spans: list[list[Span]]
    seconds: float  # the length of the time axis
    loads: np.ndarray
    busy: np.ndarray  # for each worker, the part of each slice of time that it works
    core_seconds: float = 0

    @property
    def _mean(self) -> float:
        busy = float(self.loads.sum())
        return balance.mean_load(busy, self.core_seconds, len(self.loads), self.job.cores)

    @property
    def imbalance(self) -> float | None:
        return float(self.loads.max()) / self._mean if self.loads.any() else None

    @property
    def idle(self) -> float:
        return max(0.0, 1 - self._mean / self.seconds) if len(self.loads) else 0


def workers_of(store: Store, job: Job, now: float) -> Workers:
    rows = tasks.timeline(store, job.id)
    lanes: dict[tuple[int, int], list[Span]] = defaultdict(list)
    hosts: dict[tuple[int, int], str | None] = {}
    if rows:
        began = min(job.started or now, min(row[3] for row in rows))
        for node, worker, task, start, end, outcome, host in rows:
            lanes[node, worker].append(
                Span(start - began, max(start, end or now) - began, task, outcome)
            )
            hosts[node, worker] = host
        seconds = (now if job.open else job.ended or began) - began
    else:
        layout, seconds = jobs.layout(store, job.id), 0.0
        for task, worker, length in zip(layout.tasks, layout.workers, layout.seconds, strict=True):
            own = lanes[layout.worker_nodes[worker], worker]
            start = own[-1].end if own else 0
            own.append(Span(start, start + length, task, "planned"))
    keys = sorted(lanes)
    spans = [sorted(lanes[key]) for key in keys]
    seconds = max(seconds, 1e-3, *(own[-1].end for own in spans))
    edges = np.linspace(0, seconds, _BINS + 1)
    loads, busy = np.zeros(len(keys)), np.zeros((len(keys), _BINS), dtype=np.float32)
    for index, own in enumerate(spans):
        times = np.array([span[:2] for span in own])
        worked = np.cumsum(np.diff(times, axis=1, prepend=times[:, :1]))
        loads[index] = worked[-1]
        busy[index] = np.diff(np.interp(edges, times.ravel(), worked)) / (seconds / _BINS)
    names = [
        f"{(hosts.get(key) or f'node {key[0] + 1}').split('.')[0][-10:]}/{key[1]}" for key in keys
    ]
    held = tasks.core_seconds(store, job.id, now)
    return Workers(job, not rows, names, spans, seconds, loads, busy, held)
