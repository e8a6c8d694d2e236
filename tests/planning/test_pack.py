"""How tightly tasks are packed."""

import pytest

from benchmarks.planner import faults, plan_of, workloads
from tests.planning.support import GB, machine, on_cori, work
from tuiplan.model.task import Needs
from tuiplan.planning.planner import plan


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


def test_tasks_of_no_length_and_no_tasks():
    assert on_cori([0, 0, 0, 0, 1], {"max_nodes": 3}, ranks=32).node_hours == pytest.approx(3 / 60)
    assert on_cori([]).jobs == []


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


def test_a_small_trial_goes_wide():
    made = plan(work(([5 / 60] * 40, Needs())), machine(node="count = 5"))
    assert sum(job.shape.nodes * job.shape.cores for job in made.jobs) == 40
