import math
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import to_builtins
from msgspec.structs import replace

from benchmarks.planner import CORI, faults, plan_of, workloads
from tuiplan.actions.machines import undetected
from tuiplan.inputs.machine import find_machine_file, parse_machine_file, read_machine_file
from tuiplan.model.errors import InputError
from tuiplan.model.job import Job, JobState
from tuiplan.model.machine import Machine, Node, Planning, Queue, ceiling
from tuiplan.model.plan import Load, Observation, Situation, Wait, Work
from tuiplan.model.task import Needs
from tuiplan.planning.planner import plan
from tuiplan.runner.choose import Chooser, Room, demands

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


def machine(queues="[queues.q]\nmax_time = '2h'", node="", top=""):
    return undetected(
        parse_machine_file(
            f"scheduler = 'slurm'\n{top}\n[node]\ncores = 8\nmemory = '16G'\n{node}\n{queues}",
            "test",
        )
    )


def on_cori(minutes, caps=None, **needs):
    needs = Needs(queue="debug", mpi=needs.get("ranks", 1) != 1, **needs)
    return plan(work((minutes, needs)), replace(CORI, planning=Planning(margin=0, **(caps or {}))))


@st.composite
def machines(draw):
    def maybe(strategy):
        return draw(st.none() | strategy)

    def node():
        threads = draw(st.sampled_from((1, 1, 2)))
        return Node(
            count=maybe(st.integers(1, 300)),
            cores=threads * draw(st.integers(1, 16)),
            threads_per_core=threads,
            memory=maybe(st.integers(4, 64).map(lambda gb: gb * GB)),
            gpus=draw(st.sampled_from((0, 0, 2, 4))),
            lfs=maybe(st.just(1000)),
            time_factor=draw(st.sampled_from((1, 1, 3))),
            startup=draw(st.sampled_from((0, 10, 120))),
        )

    queues = {
        name: Queue(
            name=name,
            nodes=tuple(node() for _ in range(draw(st.integers(1, 2)))),
            min_nodes=draw(st.sampled_from((1, 1, 1, 3))),
            min_time=draw(st.sampled_from((0, 0, 600))),
            max_nodes=maybe(st.integers(1, 8)),
            max_cores=maybe(st.integers(1, 100)),
            max_gpus=maybe(st.integers(0, 6)),
            max_time=maybe(st.integers(600, 20_000)),
            max_memory_per_core=maybe(st.just(2 * GB)),
            submit_limit=maybe(st.integers(1, 9)),
            user_cores=maybe(st.integers(8, 200)),
            exclusive=draw(st.booleans()),
        )
        for name in "ab"[: draw(st.integers(1, 2))]
    }
    planning = Planning(
        objective=draw(st.sampled_from(("cost", "balanced", "time"))),
        margin=maybe(st.sampled_from((0, 0.3))),
    )
    return Machine(
        name="m", scheduler="slurm", queues=queues, use_queues=tuple(queues), planning=planning
    )


NEEDS = st.builds(
    lambda ranks, **fields: Needs(ranks=ranks, mpi=ranks != 1, **fields),
    ranks=st.sampled_from((1, 1, 1, 1, 0, 4, 12, 40)),
    threads=st.sampled_from((None, None, 2, 3)),
    gpus=st.sampled_from((0, 0, 0, 0.3, 0.5, 1, 2)),
    mem=st.none() | st.integers(1, 20 * GB),
    lfs=st.sampled_from((0, 0, 300)),
    priority=st.sampled_from((0, 0, 5, 2000)),
    account=st.sampled_from((None, None, "other")),
    tag=st.sampled_from((None, None, None, "t")),
    objective=st.sampled_from((None, None, "cost", "time")),
)
WORK = st.lists(
    st.tuples(st.lists(st.none() | st.floats(0, 200), min_size=1, max_size=40), NEEDS),
    min_size=1,
    max_size=5,
)


@settings(max_examples=300)
@given(machines(), WORK, st.sampled_from((None, 0, 3)))
def test_no_plan_breaks_a_limit_or_overbooks_a_node_and_each_task_is_placed_once(site, parts, idle):
    tasks = work(*parts)
    situation = Situation(idle_nodes={} if idle is None else dict.fromkeys(site.queues, idle))
    made = plan(tasks, site, situation)
    assert made.jobs == plan(tasks, site, situation).jobs
    assert sorted([*made.blocked, *tasks_of(made.jobs_in_all)]) == list(tasks.ids)
    assert sorted([*made.blocked, *made.later, *set(tasks_of(made.jobs))]) == list(tasks.ids)
    for job in made.jobs + made.jobs_in_all:
        shape, queue = job.shape, site.queues[job.shape.queue]
        node = queue.nodes[shape.kind]
        assert queue.min_nodes <= shape.nodes <= ceiling(queue.max_nodes)
        assert max(queue.min_time, job.seconds - 1e-3) <= shape.walltime <= ceiling(queue.max_time)
        assert shape.nodes * shape.cores <= ceiling(queue.max_cores, queue.user_cores)
        assert shape.nodes * shape.gpus <= ceiling(queue.max_gpus)
        assert shape.cores <= node.cores
        assert shape.gpus <= node.gpus
        assert (shape.memory or 0) <= (node.memory or math.inf)
        accounts = {tasks.needs[tasks.kinds[task - 1]].account for task in job.layout.tasks}
        assert accounts <= {shape.account}
        check_a_runner_could_start_each_task(job)
    for job in made.jobs_in_all:  # the layout of a ladder's job goes by the mean task
        check_workers_fit_at_once(job)


def tasks_of(jobs):
    return [task for job in jobs for task in job.layout.tasks]


def check_a_runner_could_start_each_task(job):
    shape = job.shape
    nodes = range(shape.nodes if shape.launched else 1)
    for booking in job.layout.bookings:
        runner = Chooser([Room(shape.cores, shape.memory, shape.gpus, shape.lfs) for _ in nodes])
        runner.add(0, 1, demands(to_builtins(booking)))
        assert runner.take(time_left=1)


def check_workers_fit_at_once(job):
    layout, shape = job.layout, job.shape
    held = defaultdict(lambda: [0, 0, 0, 0])
    for worker, booked in zip(layout.workers, layout.booked, strict=True):
        needs = demands(to_builtins(layout.bookings[booked]))
        for node, demand in enumerate(needs, layout.worker_nodes[worker]):
            held[worker, node] = list(map(max, held[worker, node], demand[1:]))
    for node in {node for _, node in held}:
        assert node < shape.nodes
        totals = [sum(each[at] for (_, on), each in held.items() if on == node) for at in range(4)]
        assert all(
            total <= most + 1e-6
            for total, most in zip(
                totals, (shape.cores, shape.memory or math.inf, shape.gpus, shape.lfs), strict=True
            )
        )


@pytest.mark.parametrize(
    "cases",
    [each for each in workloads() if each[0]["tasks"] <= 5000],
    ids=lambda each: "{procs_per_task}-{queue}-{workload}-{tasks}".format(**each[0]),
)
def test_the_baselines_workloads(cases):
    cost, balanced, quick = (plan_of(cases[0], aim) for aim in ("cost", "balanced", "time"))
    assert not any(faults(made, cases[0]) for made in (cost, balanced, quick))
    assert cost.lower_bound_node_hours == pytest.approx(
        cases[0]["lower_bound_node_hours"], rel=1e-3
    )
    assert cost.node_hours <= 1.10 * cost.lower_bound_node_hours
    assert balanced.node_hours <= 1.15 * cost.node_hours + 5 / 60 + 1e-9
    assert quick.seconds <= balanced.seconds + 1e-6
    assert all(
        quick.seconds <= 60 * case["worst_minutes"] + 0.1
        for case in cases
        if case.get("worst_minutes", 1e9) <= case["limit_minutes"]
    )


@pytest.mark.parametrize("queue", ["debug", "regular"])
def test_many_tasks_are_packed_as_tightly_as_few(queue):
    (case, *_), *_ = (
        each for each in workloads() if (each[0]["tasks"], each[0]["queue"]) == (50_000, queue)
    )
    made = plan_of(case, "cost")
    assert not faults(made, case)
    assert made.node_hours <= 1.01 * case["lower_bound_node_hours"]


def test_work_too_long_for_one_job_is_split_at_the_wall():
    made = on_cori([10] * 10, {"max_nodes": 1}, ranks=32)
    assert [(job.shape.nodes, job.seconds) for job in made.jobs] == [(1, 22 * 60)] * 5


@pytest.mark.parametrize(
    ("minutes", "caps", "needs", "reason"),
    [
        (
            [40, 1, 1],
            None,
            {},
            "expected to take 40m after a start-up of 2m, and jobs may last 30m",
        ),
        ([5], {"max_nodes": 1}, {"ranks": 64}, "needs 2 nodes, and your `max_nodes` is 1"),
        ([5], None, {"mem": 200 * GB}, "needs 200G of memory, and a node has 125G"),
        ([5], None, {"gpus": 1}, "needs a GPU"),
        ([5], None, {"threads": 65}, "cores, and a node has 64"),
    ],
)
def test_a_task_that_can_never_fit_is_blocked_with_the_reason(minutes, caps, needs, reason):
    made = on_cori(minutes, caps, **needs)
    assert list(made.blocked) == [1]
    assert reason in made.blocked[1]


@pytest.mark.parametrize(
    ("needs", "caps", "procs"),
    [
        ({"mem": 4 * GB}, {}, 31),
        ({"mem": 9 * GB}, {}, 13),
        ({"mem": 100 * GB}, {}, 1),
        ({}, {"procs_per_node": 5}, 5),
        ({}, {"procs_per_node": 64}, 64),
        ({"ranks": 20}, {}, 20),
    ],
)
def test_as_many_processes_run_on_a_node_as_fit(needs, caps, procs):
    assert (
        max(
            job.procs_per_node
            for job in on_cori([5] * 64, {"objective": "time", **caps}, **needs).jobs
        )
        == procs
    )


@pytest.mark.parametrize(("gigabytes", "ranks"), [(125, 32), (126, 64)])
def test_a_flexible_task_fills_the_nodes_that_its_memory_needs(gigabytes, ranks):
    assert on_cori([5], ranks=0, mem=gigabytes * GB).jobs[0].layout.bookings[0].ranks == ranks


def test_tasks_of_no_length_and_no_tasks():
    assert on_cori([0, 0, 0, 0, 1], {"max_nodes": 3}, ranks=32).node_hours == pytest.approx(3 / 60)
    assert on_cori([]).jobs == []


def test_the_time_factor_and_the_start_up_of_a_large_job():
    knl = undetected(read_machine_file(find_machine_file("cori-knl")))
    assert plan(work(([5], Needs(ranks=64 * 400, mpi=True))), knl).jobs[0].seconds == 60 * (
        3 * 5 + 2 * 3
    )


@pytest.mark.parametrize("caps", [{"max_time": 1860}, {"max_nodes": 65}, {"procs_per_node": 65}])
def test_caps_above_the_queues_are_refused(caps):
    with pytest.raises(InputError, match="is above"):
        on_cori([1], caps)


def test_a_job_takes_no_more_of_a_shared_node_than_its_work_can_use():
    (job,) = plan(work(([30] * 3, Needs())), machine()).jobs
    assert (job.shape.nodes, job.shape.cores, job.shape.memory) == (1, 3, 6 * GB)
    assert job.node_hours == pytest.approx(3 / 8 * 1810 / 3600)


def test_a_few_wide_tasks_do_not_hold_their_cores_for_a_whole_job():
    made = plan(
        work(([1], Needs(threads=6)), ([10] * 80, Needs())),
        machine(top="planning.objective = 'cost'"),
    )
    assert made.node_hours <= 1.02 * made.lower_bound_node_hours


def test_each_task_goes_to_a_queue_that_it_fits():
    site = machine(
        "[queues.short]\nmax_time = '30m'\n[queues.long]\nmax_time = '1d'",
        top="use_queues = ['short', 'long']",
    )
    assert {
        job.shape.queue: job.layout.tasks for job in plan(work(([5, 300], Needs())), site).jobs
    } == {"short": [1], "long": [2]}


@pytest.mark.parametrize("minutes", [1, None])
def test_even_a_job_for_unknown_times_meets_the_queues_minimum(minutes):
    (job,) = plan(
        work(([minutes] * 3, Needs())),
        machine(
            "[queues.q]\nmin_nodes = 4\nmin_time = '3h'\nmax_time = '1d'\nexclusive = true",
            top="planning.margin = 0",
        ),
    ).jobs
    assert job.shape.nodes == 4
    assert job.shape.walltime == (3 if minutes else 24) * 3600


def test_a_job_for_a_routing_queue_fits_one_destination():
    polaris = undetected(read_machine_file(find_machine_file("polaris")))
    shapes = [job.shape for job in plan(work(([20] * 500 + [300], Needs())), polaris).jobs]
    assert {(shape.via, shape.queue) for shape in shapes} == {("prod", "small"), ("prod", "medium")}


def test_higher_priority_goes_first():
    made = plan(work(([10] * 30, Needs()), ([1], Needs(priority=9))), machine())
    assert made.jobs[0].layout.tasks == [31]


WHOLE_NODES = "[queues.q]\nmax_time = '2h'\nexclusive = true"


def nodes_of(made):
    return sum(job.shape.nodes for job in made.jobs)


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


def test_a_small_trial_goes_wide():
    made = plan(work(([5 / 60] * 40, Needs())), machine(node="count = 5"))
    assert sum(job.shape.nodes * job.shape.cores for job in made.jobs) == 40


def test_tasks_may_have_an_objective_of_their_own():
    parts = [([1] * 80, Needs(objective="time")), ([1] * 80, Needs())]
    made = plan(work(*parts), machine(WHOLE_NODES, top="planning.objective = 'cost'"))
    assert sum(job.shape.nodes for job in made.jobs if job.layout.tasks[0] <= 80) == 10
    assert sum(job.shape.nodes for job in made.jobs if job.layout.tasks[0] > 80) == 1


def seen(seconds, estimate=None, count=20, complete=True, **more):
    return Situation(
        history={"default": [Observation(estimate, seconds, complete, **more)] * count}
    )


def unknown(count):
    return work(([None] * count, Needs()))


def out(made):
    return [
        Job(
            id=number,
            name="j",
            state=JobState.RUNNING,
            managed=True,
            live=True,
            shape=job.shape,
            scouts=job.scouts,
            pool=job.pool,
            seconds=job.seconds,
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
    ours = {"jobs": jobs, "loads": [Load(job, job.shares) for job in jobs]}
    early, later = (
        plan(unknown(50_000), machine(), replace(seen(seconds, complete=False), **ours))
        for seconds in (5, 300)
    )
    assert early.jobs == []
    assert nodes_of(later) > 32


@pytest.mark.parametrize(("running", "known"), [(100, False), (20, False), (1, True), (0, True)])
def test_times_stay_unknown_while_many_tasks_outlast_those_that_have_ended(running, known):
    history = [Observation(None, 2, True)] * 20 + [Observation(None, 3, False)] * running
    (job, *_) = plan(unknown(100), machine(), Situation(history={"default": history})).jobs
    assert job.scouts == (() if known else ("default",))
    assert job.layout.seconds[0] == pytest.approx(2 if known else 60, rel=0.1)


@pytest.mark.parametrize(
    ("situation", "seconds"),
    [
        (seen(6000, 600), 6000),
        (seen(60, 600), 60),
        (seen(610, 600), 600),
        (seen(60, 600, count=1), 600),
        (seen(1200, 600, complete=False), 1800),
        (seen(5, 600, complete=False), 600),
    ],
)
def test_estimates_are_corrected_when_they_are_consistently_off(situation, seconds):
    assert plan(work(([10], Needs())), machine(), situation).jobs[0].layout.seconds == [
        pytest.approx(seconds)
    ]


@pytest.mark.parametrize(("ratios", "blocked"), [([4, 4], 1), ([1, 7], 0)])
def test_a_correction_blocks_an_untried_task_only_if_it_is_consistent(ratios, blocked):
    history = {"default": [Observation(60, 60 * each, True) for each in ratios * 50]}
    made = plan(work(([45], Needs())), machine(), Situation(history=history))
    assert (len(made.blocked), len(made.jobs)) == (blocked, 1 - blocked)
    assert all("4 times its estimates" in reason for reason in made.blocked.values())


def test_the_walltime_follows_the_learnt_spread():
    def asked(times):
        history = {"default": [Observation(None, each, True) for each in times]}
        return (
            plan(work(([None], Needs())), machine(top="budget = 100"), Situation(history=history))
            .jobs[0]
            .shape.walltime
        )

    assert 1200 < asked([1200] * 200) < 1600 < asked([300, 2100] * 100)


def test_a_task_that_was_cut_off_gets_longer_until_it_is_blocked():
    assert plan(work(([1], Needs()), outlasted={1: 600}), machine()).jobs[0].shape.walltime > 1200
    assert plan(work(([1], Needs()), outlasted={1: 7000}), machine()).jobs[0].shape.walltime == 7200
    assert (
        "outlasted a whole job"
        in plan(work(([1], Needs()), outlasted={1: 7200}), machine()).blocked[1]
    )


def test_memory_grows_until_it_is_blocked():
    assert plan(work(([1], Needs()), outgrew={1: 2 * GB}), machine()).jobs[0].shape.memory == 4 * GB
    assert (
        plan(work(([1], Needs())), machine(), seen(60, peak_memory=5000)).jobs[0].shape.memory
        >= 5000
    )
    assert (
        "ran out of memory"
        in plan(work(([1], Needs()), outgrew={1: 16 * GB}), machine()).blocked[1]
    )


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


def test_wide_jobs_are_split_within_the_submit_limit():
    made = plan(work(([10] * 4000, Needs())), HUNDRED_NODES)
    assert [job.shape.nodes for job in made.jobs] == [10] * 10


def test_a_job_that_starts_at_once_asks_for_time_to_spare():
    (job,) = plan(work(([1], Needs())), HUNDRED_NODES).jobs
    assert job.shape.walltime == 2 * 3600


def test_tasks_that_the_jobs_out_will_take_get_no_other_job():
    tasks = work(([10] * 80, Needs()))
    jobs = out(plan(tasks, HUNDRED_NODES))
    made = plan(tasks, HUNDRED_NODES, Situation(loads=[Load(job, job.shares) for job in jobs]))
    assert made.jobs == []
    assert made.deferred == list(tasks.ids)


def test_held_tasks_get_no_job_and_count_for_the_cost():
    made = plan(work(([60] * 16, Needs()), held=frozenset(range(9, 17))), HUNDRED_NODES)
    assert sorted(tasks_of(made.jobs)) == list(range(1, 9))
    assert made.later == list(range(9, 17))
    assert made.node_hours == pytest.approx(2, rel=0.01)
