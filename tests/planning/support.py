"""Small machines and work for the planner's tests."""

from msgspec.structs import replace

from benchmarks.planner import CORI
from tuiplan.actions.machines import undetected
from tuiplan.inputs.machine.machine_file import parse_machine_file
from tuiplan.model.plan import Observation, Situation, Work
from tuiplan.model.site.machine import Planning
from tuiplan.model.task import Needs
from tuiplan.planning.planner import plan

GB = 1024


def work(*parts, **more):
    """Each part is a list of minutes with its needs."""
    times = [each and 60 * each for minutes, _ in parts for each in minutes]
    kinds = [kind for kind, (minutes, _) in enumerate(parts) for _ in minutes]
    return Work(
        range(1, len(times) + 1),
        times,
        kinds,
        {kind: needs for kind, (_, needs) in enumerate(parts)},
        **more,
    )


def machine(queues="[queues.q]\nmax_time = '2h'", node="", top="", cores=8):
    return undetected(
        parse_machine_file(
            f"scheduler = 'slurm'\n{top}\n[node]\ncores = {cores}\nmemory = '{2 * cores}G'\n"
            f"{node}\n{queues}",
            "test",
        )
    )


def on_cori(minutes, caps=None, **needs):
    needs = Needs(queue="debug", mpi=needs.get("ranks", 1) != 1, **needs)
    return plan(work((minutes, needs)), replace(CORI, planning=Planning(margin=0, **(caps or {}))))


def tasks_of(jobs):
    return [task for job in jobs for task in job.layout.tasks]


WHOLE_NODES = "[queues.q]\nmax_time = '2h'\nexclusive = true"


def nodes_of(made):
    return sum(job.shape.nodes for job in made.jobs)


def seen(seconds, estimate=None, count=20, complete=True, **more):
    return Situation(
        history={"default": [Observation(estimate, seconds, complete, **more)] * count}
    )


def unknown(count):
    return work(([None] * count, Needs()))
