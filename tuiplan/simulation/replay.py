"""Replays a trace under a policy, and sums up what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tuiplan.simulation.cluster import Cluster
from tuiplan.simulation.job import SimJob

_SLOWDOWN_FLOOR = 10  # seconds, so that very short jobs do not swamp the mean


class Outcome(NamedTuple):
    jobs: int
    mean_wait_s: float
    mean_bounded_slowdown: float
    utilisation: float
    makespan_s: float
    failures: int
    lost_node_hours: float


def unrun_copies(
    jobs: Sequence[SimJob], *, arrivals: float = 1, ideal_walltime: bool = False
) -> list[SimJob]:
    """Copy jobs in the order of submission, with the gaps between them times `arrivals`."""
    first = min((job.submit for job in jobs), default=0)
    return [
        replace(
            job,
            submit=first + round((job.submit - first) * arrivals) if arrivals != 1 else job.submit,
            request=(job.request + job.run) / 2 if ideal_walltime else job.request,
            runs=[],
        )
        for job in sorted(jobs, key=lambda job: job.submit)
    ]


def run_through(
    cluster: Cluster, jobs: Sequence[SimJob], progress: Callable[[int], None] | None = None
) -> Outcome:
    """Run the cluster to its end. `jobs` are its arrivals."""
    if progress:
        for done in range(0, len(jobs), 1000):
            cluster.advance(jobs[done].submit)
            progress(done)
    cluster.advance()
    span = max(job.runs[-1].end for job in jobs) - jobs[0].submit
    used = sum(job.run * job.nodes for job in jobs)
    slowdowns = (
        max(1, (job.runs[-1].end - job.submit) / max(job.run, _SLOWDOWN_FLOOR)) for job in jobs
    )
    return Outcome(
        jobs=len(jobs),
        mean_wait_s=sum(job.wait for job in jobs) / len(jobs),
        mean_bounded_slowdown=sum(slowdowns) / len(jobs),
        utilisation=used / (cluster.machine.nodes * span) if span else 0,
        makespan_s=span,
        failures=sum(len(job.runs) - 1 for job in jobs),
        lost_node_hours=cluster.lost_node_seconds / 3600,
    )


def use_over_time(jobs: Sequence[SimJob], nodes: int, bins: int) -> list[float]:
    """Return the part of the machine in use in each of so many equal spans."""
    first = jobs[0].submit
    width = max(1e-9, (max(job.runs[-1].end for job in jobs) - first) / bins)
    used = [0.0] * (bins + 1)
    for job in jobs:
        for run in job.runs:
            low, high = (run.start - first) / width, (run.end - first) / width
            for index in range(int(low), min(bins, int(high)) + 1):
                used[index] += job.nodes * (min(high, index + 1) - max(low, index)) / nodes
    return used[:bins]
