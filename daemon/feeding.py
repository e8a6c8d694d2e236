"""Giving tasks to a job that is already out: one named as their `pilot`, or `run --here`'s own."""

import heapq
import math

from msgspec.structs import replace

from tuiplan.daemon.context import Context
from tuiplan.model.job import Job
from tuiplan.model.machine import Machine, Node, Queue
from tuiplan.model.plan import Booking, Work
from tuiplan.planning.assignment import Assignment
from tuiplan.protocol import jobdir
from tuiplan.protocol.jobdir import Control, Header
from tuiplan.runner.choose import usable_time
from tuiplan.store import jobs, journals, work
from tuiplan.views.plans import situation

_LEAVE_MARK = "it has been given all its tasks"


def feed(context: Context) -> None:
    store = context.store
    pilots = store.get("pilots", {})
    for job in jobs.watched(store):
        if job.open and (job.claimed if job.attached else job.name in pilots):
            _feed(context, job)


def _feed(context: Context, job: Job) -> None:
    store, directory = context.store, str(context.home.job(job.name))
    left, _, _ = journals.runners(store, job)
    ready = work.ready(store, context.now, pilot=job.name, blocked_too=False)
    if ready.ids and len(left) < journals.shares(job):
        placed, blocked = _place(context, job, jobdir.read_header(directory), ready, left)
        with store.transaction():
            work.block(store, blocked)
            entries, origins = (
                work.entries(store, work.one_by_one(placed), False) if placed else ([], {})
            )
            lines: list[Control] = [{"do": "add", "entry": entry} for entry in entries]
            for line in lines:  # each runner reads every line, so an origin goes only once
                if origin := origins.pop(line["entry"]["origin"], None):
                    line["origin"] = origin
            # Before the commit: a line for a task still pending is harmless, the reverse is not.
            store.check_claim()
            jobdir.append_control(directory, lines)
            work.hand_over(store, job.id, entries)
            jobs.update(store, job.id, tasks=(job.tasks or 0) + len(entries))
            work.note_pilot(store, job.name, context.now)
    if job.attached and job.reason != _LEAVE_MARK and _has_had_all(context, job):
        jobdir.append_control(directory, [{"do": "leave"}])
        jobs.update(store, job.id, reason=_LEAVE_MARK)


def _has_had_all(context: Context, job: Job) -> bool:
    """Nothing runs in it, and what it still holds has had the chance to start."""
    if (fed := context.store.get("pilots", {}).get(job.name)) is None:
        return context.since(job.claimed) > 600
    states = work.states_in(context.store, job.id)
    return not states or ("running" not in states and context.since(fed) > 10)


def _place(
    context: Context, job: Job, header: Header, ready: Work, left: list[int]
) -> tuple[list[tuple[int, float, int, Booking]], dict[int, str]]:
    """Longest first, each to the runner with least to do for its cores."""
    assert job.shape
    shape = job.shape
    cores = header.get("share_cores", [shape.cores] * header["shares"])
    ready = replace(
        ready,
        needs={key: replace(needs, queue=None, label=None) for key, needs in ready.needs.items()},
    )
    tasks = Assignment(
        ready, _as_machine(context, job, max(cores)), situation(context.store, ready, context.now)
    )
    held = work.loads_by_node(context.store, job.id)
    mean = float(tasks.seconds.mean())
    loads = [
        (held[node] * mean / each, node) for node, each in enumerate(cores) if node not in left
    ]
    heapq.heapify(loads)
    time_left = usable_time(shape.walltime) - (context.now - (job.claimed or context.now))
    placed, blocked = (
        [],
        {task: f"in job {job.id}, {reason}" for task, reason in tasks.blocked.items()},
    )
    for at in (-tasks.seconds).argsort(kind="stable").tolist():
        if tasks.choice_of[at] < 0:
            continue
        booking = tasks.choices[tasks.choice_of[at]][1].booking
        width = (booking.ppn or booking.ranks) * (booking.cpus or booking.threads)
        # With no estimate it may as well try, however little time is left.
        seconds = (
            0
            if tasks.expected.unknown[at]
            else min(
                float(tasks.seconds[at]),
                math.inf if tasks.expected.firm[at] else max(0, time_left) / 2,
            )
        )
        skipped = []
        while loads and cores[loads[0][1]] < width:
            skipped.append(heapq.heappop(loads))
        if booking.mpi and not shape.launched and header["shares"] > 1:
            blocked[int(tasks.ids[at])] = (
                f"job {job.id} packs tasks into nodes, and cannot launch MPI ranks"
            )
        elif loads:
            load, node = loads[0]
            heapq.heapreplace(
                loads, (load + max(1e-3, float(tasks.seconds[at])) * width / cores[node], node)
            )
            placed.append((int(tasks.ids[at]), seconds, node, booking))
        for each in skipped:
            heapq.heappush(loads, each)
    return placed, blocked


def _as_machine(context: Context, job: Job, cores: int) -> Machine:
    """A machine that is no more than the job."""
    assert job.shape
    shape = job.shape
    nodes = shape.nodes if shape.launched else 1
    node = Node(
        count=nodes,
        cores=cores,
        memory=shape.memory,
        gpus=shape.gpus,
        lfs=shape.lfs or None,
        startup=0,
    )
    queue = Queue(name=shape.queue, nodes=(node,), max_nodes=nodes)
    machine = context.machine
    return Machine(
        name=machine.name,
        scheduler=machine.scheduler,
        launcher=machine.launcher,
        queues={queue.name: queue},
        use_queues=(queue.name,),
    )
