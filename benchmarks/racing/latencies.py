"""How long a task that is ready waits, with a core free. tuiplan alone is measured."""

import contextlib
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks.racing.contenders import task_file
from benchmarks.racing.lab import Lab, wait_for
from benchmarks.racing.workloads import Task

_HOLD = 30


class Latency(NamedTuple):
    name: str
    seconds: float
    at_most: float
    detail: str


@contextlib.contextmanager
def _idle_core(lab: Lab, tuiplan: Path, queue: str, more: list[Task]) -> Iterator[None]:
    """A job of ours runs in the queue with a core free, and no other can start there meanwhile."""
    holder = Task("holder", _HOLD, _HOLD, "holder", queue=queue)
    brief = Task("brief", 0.1, _HOLD, "brief", queue=queue)  # it ends long before its estimate
    daemon = tuiplan.with_name("tuiplan-daemon")
    partition = ("scontrol", "update", f"PartitionName={queue}")
    lab.run(tuiplan, "add", task_file(lab, [holder, brief, *more]))
    lab.run(daemon, "start")
    try:
        wait_for(lambda: "brief" in dict(lab.stamps()))
        lab.run(*partition, "State=DOWN", as_root=True)
        try:
            yield
            wait_for(lambda: "holder" in dict(lab.stamps()), 4 * _HOLD)
        finally:
            lab.run(*partition, "State=UP", as_root=True)
        lab.run(tuiplan, "wait")
    finally:
        lab.run(daemon, "stop")


def on_one_node(lab: Lab, tuiplan: Path) -> Latency:
    chain = [Task(f"t{n}", 1, 1, after=f"t{n - 1}" if n else None) for n in range(5)]
    lab.run(tuiplan, "run", task_file(lab, chain))
    stamps = [stamp for _, stamp in lab.stamps()]
    worst = max(child.began - parent.ended for parent, child in pairwise(stamps))
    jobs = len({stamp.job for stamp in stamps})
    return Latency("parent's end to child's start, worst of 4, s", worst, 0.5, f"jobs: {jobs}")


def across_jobs(lab: Lab, tuiplan: Path) -> Latency:
    """Different queues keep the two apart."""
    parent = Task("parent", 8, 8, "parent", queue="regular")
    child = Task("child", 1, 1, "child", after="parent", queue="debug")
    with _idle_core(lab, tuiplan, "debug", [parent, child]):
        wait_for(lambda: "parent" in dict(lab.stamps()))
    stamps = dict(lab.stamps())
    seconds = stamps["child"].began - stamps["parent"].ended
    return Latency("the same, across jobs, s", seconds, 5, _where(lab, "child"))


def added_later(lab: Lab, tuiplan: Path) -> Latency:
    with _idle_core(lab, tuiplan, "regular", []):
        time.sleep(_HOLD / 3)  # an idle runner looks for work less and less often
        added = time.time()
        late = Task("late", 1, 1, "late", queue="regular")
        lab.run(tuiplan, "add", task_file(lab, [late], "late.jsonl"))
    seconds = dict(lab.stamps())["late"].began - added
    return Latency("from `add` to the start, with a core idle, s", seconds, 5, _where(lab, "late"))


def _where(lab: Lab, name: str) -> str:
    stamps = dict(lab.stamps())
    return "in the running job" if stamps[name].job == stamps["holder"].job else "in another job"


LATENCIES = (on_one_node, across_jobs, added_later)
