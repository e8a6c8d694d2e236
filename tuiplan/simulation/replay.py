"""Replaying a trace under a policy, and what came of it."""

from collections.abc import Callable, Sequence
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


def fresh(
    jobs: Sequence[SimJob], *, arrivals: float = 1, ideal_walltime: bool = False
) -> list[SimJob]:
    """Copies in the order of submission, with the gaps between them times `arrivals`."""
    first = min((job.submit for job in jobs), default=0)
    return [
        SimJob(
            job.name,
            first + round((job.submit - first) * arrivals) if arrivals != 1 else job.submit,
            job.run,
            (job.request + job.run) / 2 if ideal_walltime else job.request,
            *(job.nodes, job.user, job.project, job.queue, job.priority),
        )
        for job in sorted(jobs, key=lambda job: job.submit)
    ]


def run_through(
    cluster: Cluster, jobs: Sequence[SimJob], progress: Callable[[int], None] | None = None
) -> Outcome:
    """`jobs` are the cluster's arrivals."""
    for done in range(0, len(jobs), 1000) if progress else ():
        cluster.advance(jobs[done].submit)
        assert progress
        progress(done)
    cluster.advance()
    return outcome(jobs, cluster)


def outcome(jobs: Sequence[SimJob], cluster: Cluster) -> Outcome:
    span = max(job.runs[-1].end for job in jobs) - jobs[0].submit
    slowdowns = (
        max(1, (job.runs[-1].end - job.submit) / max(job.run, _SLOWDOWN_FLOOR)) for job in jobs
    )
    return Outcome(
        jobs=len(jobs),
        mean_wait_s=sum(job.wait for job in jobs) / len(jobs),
        mean_bounded_slowdown=sum(slowdowns) / len(jobs),
        utilisation=sum(job.run * job.nodes for job in jobs) / (cluster.machine.nodes * span)
        if span
        else 0,
        makespan_s=span,
        failures=sum(len(job.runs) - 1 for job in jobs),
        lost_node_hours=cluster.lost_node_seconds / 3600,
    )


def use_over_time(jobs: Sequence[SimJob], nodes: int, bins: int) -> list[float]:
    """The part of the machine in use in each of so many equal spans."""
    first = jobs[0].submit
    width = max(1e-9, (max(job.runs[-1].end for job in jobs) - first) / bins)
    used = [0.0] * (bins + 1)
    for job in jobs:
        for run in job.runs:
            low, high = (run.start - first) / width, (run.end - first) / width
            for at in range(int(low), min(bins, int(high)) + 1):
                used[at] += job.nodes * (min(high, at + 1) - max(low, at)) / nodes
    return used[:bins]
