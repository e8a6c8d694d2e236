"""Which jobs a pool gets, and what they ask for."""

import pytest
from msgspec.structs import replace

from tests.planning.support import WHOLE_NODES, machine, nodes_of, seen, tasks_of, unknown, work
from tuiplan.model.job import Job, JobState
from tuiplan.model.plan import JobLoad, Situation, Wait
from tuiplan.model.task import Needs
from tuiplan.planning.planner import plan


def test_higher_priority_goes_first():
    made = plan(work(([10] * 30, Needs()), ([1], Needs(priority=9))), machine())
    assert made.jobs[0].layout.tasks == [31]


@pytest.mark.parametrize("size", [8, 9, 100])
def test_tags_share_nodes_at_any_size(size):
    site = machine(WHOLE_NODES, top="planning.objective = 'cost'")
    tagged = plan(work(*(([1] * size, Needs(tag=f"t{n}")) for n in range(200))), site)
    plain = plan(work(([1] * size * 200, Needs())), site)
    assert tagged.node_hours <= 1.02 * plain.node_hours


@pytest.mark.parametrize("minutes", [1, 10, None])
def test_one_tag_is_given_no_more_than_a_node_at_a_time(minutes):
    made = plan(work(([minutes] * 400, Needs(tag="t", objective="time"))), machine(WHOLE_NODES))
    assert {job.shape.nodes for job in made.jobs} == {1}
    assert made.seconds >= 400 / 8 * 60 * (minutes or 1)


def test_tasks_may_have_an_objective_of_their_own():
    parts = [([1] * 80, Needs(objective="time")), ([1] * 80, Needs())]
    made = plan(work(*parts), machine(WHOLE_NODES, top="planning.objective = 'cost'"))
    assert sum(job.shape.nodes for job in made.jobs if job.layout.tasks[0] <= 80) == 10
    assert sum(job.shape.nodes for job in made.jobs if job.layout.tasks[0] > 80) == 1


def out(made, state=JobState.RUNNING):
    return [
        Job(
            id=number,
            name="j",
            state=state,
            managed=True,
            live=True,
            shape=job.shape,
            scouts=job.scouts,
            pool=job.pool,
            seconds=job.seconds,
            share=job.node_hours * 3600 / job.seconds,
            walltime=job.shape.walltime,
        )
        for number, job in enumerate(made.jobs)
    ]


@pytest.mark.parametrize(
    ("count", "node", "nodes"),
    [
        (3, "", 1),
        (40, "count = 4", 4),
        (1000, "", 32),
        (50_000, "", 32),
        (1000, "startup = '2m'", 15),
        (1000, "startup = '20m'", 4),
    ],
)
def test_with_no_estimate_work_goes_wide_at_once_but_stakes_few_start_ups(count, node, nodes):
    made = plan(unknown(count), machine(node=node))
    assert nodes_of(made) == nodes
    assert sum(len(job.layout.tasks) for job in made.jobs) == count
    assert {job.scouts for job in made.jobs} == {("default",)}


@pytest.mark.parametrize(("limit", "hours"), [("2h", 2), ("7d", 24)])
def test_with_no_estimate_jobs_are_as_long_as_is_allowed_up_to_a_day(limit, hours):
    made = plan(unknown(100), machine(f"[queues.q]\nmax_time = '{limit}'"))
    assert {job.shape.walltime for job in made.jobs} == {hours * 3600}


def test_with_no_estimate_jobs_cannot_cost_more_than_is_left_of_the_budget():
    made = plan(unknown(5000), machine(top="budget = 10"), Situation(spent_node_hours=4))
    assert 5 < sum(job.shape.nodes * job.shape.walltime for job in made.jobs) / 3600 <= 6


def test_the_first_jobs_keep_within_the_submit_limit():
    made = plan(unknown(1000), machine("[queues.q]\nmax_time = '2h'\nsubmit_limit = 2"))
    assert [job.shape.nodes for job in made.jobs] == [16, 16]


def test_the_first_width_grows_only_once_tasks_have_proved_not_to_be_instant():
    jobs = out(plan(unknown(5000), machine()))
    ours = {"jobs": jobs, "loads": [JobLoad(job, job.shares) for job in jobs]}
    early, later = (
        plan(unknown(50_000), machine(), replace(seen(seconds, complete=False), **ours))
        for seconds in (5, 300)
    )
    assert early.jobs == []
    assert nodes_of(later) > 32


BUSY = Situation(waits=[Wait("q", 20, 160, 3600, 0, 30_000, True)] * 5)


HUNDRED_NODES = machine(
    "[queues.q]\nmax_time = '12h'\nsubmit_limit = 10\nexclusive = true", "count = 100"
)


def test_launched_tasks_get_more_and_smaller_jobs_in_a_busy_queue():
    tasks = work(([10] * 2000, Needs(ranks=2, mpi=True)))
    quiet, busy = plan(tasks, HUNDRED_NODES), plan(tasks, HUNDRED_NODES, BUSY)
    widest_when_quiet = max(job.shape.nodes for job in quiet.jobs)
    assert max(job.shape.nodes for job in busy.jobs) <= widest_when_quiet / 4
    assert busy.node_hours <= 1.15 * quiet.node_hours + 5 / 60


def test_a_busy_queue_gets_a_ladder_whose_predicted_cost_is_that_of_all_the_work():
    made = plan(work(([10] * 4000, Needs())), HUNDRED_NODES, BUSY)
    assert len({job.shape.nodes for job in made.jobs}) == 3
    assert len({job.shape.walltime for job in made.jobs}) == 4
    assert made.node_hours == pytest.approx(4000 / 8 / 6, rel=0.15)


@pytest.mark.parametrize("nodes", [4, 30, 100])
@pytest.mark.parametrize("cores", [8, 36, 128])
@pytest.mark.parametrize(("count", "minutes"), [(30, 20), (200, 5), (1000, 3), (4000, 10)])
def test_a_ladder_that_is_out_gets_no_further_job(nodes, cores, count, minutes):
    site = machine("[queues.q]\nmax_time = '12h'", f"count = {nodes}\nstartup = '10s'", cores=cores)
    tasks = work(([minutes] * count, Needs()))
    first = plan(tasks, site, BUSY)
    assert first.is_for_busy_queue
    loads = [JobLoad(job, job.shares) for job in out(first, JobState.PENDING)]
    assert plan(tasks, site, replace(BUSY, loads=loads)).jobs == []


def test_wide_jobs_are_split_within_the_submit_limit():
    made = plan(work(([10] * 4000, Needs())), HUNDRED_NODES)
    assert [job.shape.nodes for job in made.jobs] == [10] * 10


def test_a_job_that_starts_at_once_asks_for_time_to_spare():
    (job,) = plan(work(([1], Needs())), HUNDRED_NODES).jobs
    assert job.shape.walltime == 2 * 3600


def test_tasks_that_the_jobs_out_will_take_get_no_other_job():
    tasks = work(([10] * 80, Needs()))
    jobs = out(plan(tasks, HUNDRED_NODES))
    made = plan(tasks, HUNDRED_NODES, Situation(loads=[JobLoad(job, job.shares) for job in jobs]))
    assert made.jobs == []
    assert made.deferred == list(tasks.ids)


def test_held_tasks_get_no_job_and_count_for_the_cost():
    made = plan(work(([60] * 16, Needs()), held=frozenset(range(9, 17))), HUNDRED_NODES)
    assert sorted(tasks_of(made.jobs)) == list(range(1, 9))
    assert made.later == list(range(9, 17))
    assert made.node_hours == pytest.approx(2, rel=0.01)
