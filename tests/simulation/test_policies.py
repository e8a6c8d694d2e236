"""Qsim's rules, on cases small enough to work out on paper.

A job is (submit, run, request, nodes).
"""

import csv
import gzip
import json
from itertools import combinations

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT, shared
from tuiplan.cli.main import main
from tuiplan.demo import scenario
from tuiplan.inputs.past.traces import parse_trace, read_trace
from tuiplan.simulation import replay, schedules
from tuiplan.simulation.cluster import Cluster
from tuiplan.simulation.failures import Failures, weibull_times
from tuiplan.simulation.job import SimJob
from tuiplan.simulation.machines import FlatMachine, Partitions
from tuiplan.simulation.policies import NAMES, UtilityPolicy, policy_named

SWF = "; MaxProcs: 4\n" + "".join(
    f"{n} {10 * n} -1 100 {size} -1 -1 {size} 200 -1 1 1 1 1 1 1 -1 -1\n"
    for n, size in enumerate((3, 4, 1, 2), 1)
)


def racks():
    return Partitions(
        dict.fromkeys("abcd", 1), {"ab": ["a", "b"], "cd": ["c", "d"], "all": ["ab", "cd"]}
    )


def run(machine, policy, specs, failures=None, **options):
    jobs = replay.unrun_copies([SimJob(str(at), *spec) for at, spec in enumerate(specs)], **options)
    cluster = Cluster(
        machine, policy_named(policy) if isinstance(policy, str) else policy, jobs, failures
    )
    return sorted(jobs, key=lambda job: int(job.name)), replay.run_through(cluster, jobs)


def starts(*arguments, **options):
    return [job.runs[-1].start for job in run(*arguments, **options)[0]]


@pytest.mark.parametrize("policy", ["fcfs", "easy"])
@pytest.mark.sweep
def test_every_start_time_of_the_kth_trace(policy):
    trace = read_trace(shared("reference/traces/KTH-SP2-1996.swf"))
    with shared("reference/traces/KTH-SP2-1996.starts.csv").open() as file:
        rows = list(csv.DictReader(file))
    jobs = replay.unrun_copies(trace.jobs)
    outcome = replay.run_through(
        Cluster(FlatMachine(trace.nodes), policy_named(policy), jobs), jobs
    )
    column = next(name for name in rows[0] if policy in name.lower())
    assert {job.name: job.runs[0].start for job in jobs} == {
        next(iter(row.values())): int(row[column]) for row in rows
    }
    assert outcome[:4] == pytest.approx(
        {
            "fcfs": (28489, 353995.467, 6825.9264, 0.68701),
            "easy": (28489, 6896.461, 92.8346, 0.68743),
        }[policy],
        rel=1e-5,
    )


@pytest.mark.parametrize("policy", ["easy", "cobalt"])
def test_backfilling_never_delays_the_leader(policy):
    jobs = [(0, 1000, 1000, 2), (1, 10, 10, 4), (2, 10, 2000, 1), (3, 10, 900, 1)]
    assert starts(FlatMachine(4), "fcfs", jobs) == [0, 1000, 1010, 1010]
    assert (
        starts(FlatMachine(4), policy, jobs) == starts(racks(), policy, jobs) == [0, 1000, 1010, 3]
    )


@pytest.mark.parametrize(
    ("policy", "first"), [("cobalt", 1), ("wfp", 2), ("wfp3", 3), ("unicef", 4)]
)
def test_each_utility_has_its_own_favourite(policy, first):
    # At 1000: wait over request is 0.1, 1, 1.9 and 1.5, on 16, 16, 4 and 2 nodes.
    jobs = [
        (0, 1000, 1000, 16),
        (100, 9, 9000, 16),
        (200, 9, 800, 16),
        (240, 9, 400, 4),
        (250, 9, 500, 2),
    ]
    said = []
    arrivals = [SimJob(str(at), *job) for at, job in enumerate(jobs)]
    cluster = Cluster(FlatMachine(16), policy_named(policy), arrivals)
    cluster.explain = said.append
    cluster.advance()
    assert next(line for line in said if line.startswith("1000 ")).startswith(
        f"1000 job {first} starts"
    )


@pytest.mark.parametrize(("threshold", "start"), [(75, 1), (99, 1000)])
def test_a_job_above_the_leaders_threshold_starts_before_the_next_drains(threshold, start):
    """ab is busy until 1000, and c until 2000. Job 2 drains ab, and job 3 all; job 4 wants d."""
    scores = {1: 1, 2: 1, 3: 100, 4: 90, 5: 80}
    machine = Partitions(
        dict.fromkeys("abcd", 1), {"z": ["a", "b"], "cd": ["c", "d"], "all": ["z", "cd"]}
    )
    policy = UtilityPolicy(lambda job: (scores[job.job_id], threshold))
    found = starts(
        machine,
        policy,
        [(0, 1000, 1000, 2), (0, 2000, 2000, 1), (1, 5, 5, 2), (1, 5, 5, 4), (1, 5, 9000, 1)],
    )
    assert (found[4] == 1) == (start == 1)


def test_a_job_takes_the_smallest_partition_and_spares_idle_parents():
    jobs, _ = run(racks(), "cobalt", [(0, 9, 9, 1), (0, 9, 9, 1), (0, 9, 9, 2), (0, 9, 9, 3)])
    assert [(job.runs[0].where, job.runs[0].start) for job in jobs] == [
        ("d", 0),
        ("c", 0),
        ("ab", 0),
        ("all", 9),
    ]


def test_a_busy_partition_is_expected_to_last_five_more_minutes_and_no_job_is_killed():
    assert starts(
        racks(), "cobalt", [(0, 5000, 10, 1), (100, 9, 9, 4), (101, 9, 301, 1), (102, 9, 300, 1)]
    ) == [0, 5000, 5009, 102]


def test_arrivals_are_stretched_and_an_ideal_walltime_is_the_mean():
    jobs, _ = run(
        FlatMachine(1),
        "fcfs",
        [(100, 10, 30, 1), (200, 10, 10, 1)],
        arrivals=2.5,
        ideal_walltime=True,
    )
    assert [(job.submit, job.request) for job in jobs] == [(100, 20), (350, 10)]


@pytest.mark.parametrize(
    ("checkpoint", "end", "lost"), [(None, 1210, 70), (0, 1140, 0), (30, 1150, 10)]
)
def test_a_failed_job_goes_to_the_rear_and_keeps_what_it_checkpointed(checkpoint, end, lost):
    failures = Failures({0: [0, 70, 500]}, repair=1000, checkpoint=checkpoint)
    (failed, other), outcome = run(
        FlatMachine(1), "fcfs", [(0, 100, 100, 1), (5, 40, 40, 1)], failures
    )
    assert other.runs[0].start == 1070
    assert failed.runs[-1].end == end
    assert outcome.failures == 1
    assert outcome.lost_node_hours == pytest.approx(lost / 3600)


def test_a_failure_takes_the_jobs_whole_partition_out():
    assert starts(
        racks(), "fcfs", [(0, 100, 100, 4), (20, 5, 5, 1)], Failures({2: [10]}, repair=50)
    ) == [60, 160]


@pytest.mark.parametrize(("prediction", "failed"), [(None, 1), ((1, 1), 0), ((0, 1), 1)])
@pytest.mark.parametrize(("machine", "usual"), [(racks, 3), (lambda: FlatMachine(4), 0)])
def test_fault_aware_placement_avoids_what_is_foreseen(machine, usual, prediction, failed):
    assert (
        run(
            machine(), "cobalt", [(0, 100, 100, 1)], Failures({usual: [50]}, prediction=prediction)
        )[1].failures
        == failed
    )


JOBS = st.lists(
    st.tuples(st.integers(0, 900), st.integers(0, 400), st.integers(1, 600), st.integers(1, 4)),
    min_size=1,
    max_size=25,
)


@given(
    JOBS, st.sampled_from(NAMES), st.booleans(), st.integers(0, 9), st.sampled_from((None, 0, 60))
)
def test_no_node_is_used_twice_and_no_job_is_early_or_lost(specs, policy, nested, seed, checkpoint):
    failures = (
        Failures(weibull_times(4, 0, 2000, 900, 0.9, seed), 100, checkpoint, (0.7, 0.9), seed)
        if seed
        else None
    )
    jobs = replay.unrun_copies([SimJob(str(at), *spec) for at, spec in enumerate(specs)])
    cluster, used = (
        Cluster(racks() if nested else FlatMachine(4), policy_named(policy), jobs, failures),
        [],
    )
    cluster.on_end = lambda job: used.append((job.runs[-1], set(job.units), job.nodes))
    cluster.advance()
    assert all(job.runs[0].start >= job.submit and not job.runs[-1].failed for job in jobs)
    assert all(len(units) >= nodes for _, units, nodes in used)
    assert (
        sum((run.end - run.start) * nodes for run, _, nodes in used)
        == sum(job.run * job.nodes for job in jobs) + cluster.lost_node_seconds
    )
    assert not any(
        a[1] & b[1] and a[0].start < b[0].end and b[0].start < a[0].end
        for a, b in combinations(used, 2)
    )


def test_a_written_log_can_be_read_again():
    jobs, _ = run(racks(), "wfp", [(5, 100, 90, 2), (10, 50, 7200, 4)], Failures({3: [40]}))
    again = parse_trace("".join(schedules.log_lines(jobs, 1e9, 1200)), "log").jobs
    assert sorted(
        (job.name, job.submit - 1e9, job.run, job.request, job.nodes) for job in again
    ) == [("0", 5, 100, 90, 2), ("1", 10, 50, 7200, 4)]


def test_qsims_own_log_in_local_time_and_what_is_skipped():
    trace = parse_trace(
        "09/09/2001 03:46:40;Q;1;queue=default\n"
        "09/09/2001 03:50:00;E;1;start=1000000100 end=1000000200 Resource_List.nodect=512 "
        "Resource_List.walltime=00:10:00\n09/09/2001 03:46:40;Q;2;queue=default\nnonsense\n",
        "log",
    )
    assert [(job.submit, job.run, job.request) for job in trace.jobs] == [(1e9, 100, 600)]
    assert trace.skipped == {"it has no start": 1, "not a line of the log": 1}
    assert len(read_trace(ROOT / "tests/captures/openpbs-23.06.06/accounting.log").jobs) > 10


def test_the_command_compares_policies_and_writes_a_schedule(user):
    (user.directory / "t.swf.gz").write_bytes(gzip.compress(SWF.encode()))
    user.write("mine.py", "def utility(job):\n    return -job.nodes\n")
    compared = user.json("simulate", "t.swf.gz", "--policy", "fcfs,easy", "--policy", "mine.py")[
        "policies"
    ]
    assert [each["mean_wait_s"] for each in compared] == [110, 110, 65]
    done = user.tuiplan(
        "simulate",
        "t.swf.gz",
        "--policy",
        "wfp",
        "--explain",
        "--schedule",
        "out.csv",
        "--weibull",
        1e9,
        1,
    )
    assert "draining" in done.stderr
    assert "0 records skipped" in done.stdout
    assert user.lines("out.csv")[:2] == [
        "job,submit,start,end,nodes,failures,partition",
        "1,10,10,110,3,0,",
    ]
    assert user.json("simulate", "t.swf.gz", "--partitions", "example")["nodes"] == 4096


@pytest.mark.sweep
def test_a_campaign_among_a_traces_jobs(user):
    user.write("t.swf", SWF)
    user.write(
        "m.toml", "[node]\ncores = 1\nstartup = '0s'\n[queues.q]\nmax_time = '1h'\nmax_nodes = 4"
    )
    user.write("tasks.csv", "command,time\n" + "work,10\n" * 8)
    campaign = user.json(
        "simulate", "t.swf", "--tasks", "tasks.csv", "--at", 15, "--machine", "m.toml"
    )["campaign"]
    assert campaign["done"] == 8
    assert campaign["node_hours"] == pytest.approx(8 / 6, rel=0.01)
    assert 20 < campaign["minutes"] < 90
    assert not user.home.exists()


@pytest.mark.sweep
def test_a_small_demo_is_mended_and_runs_to_its_end(monkeypatch):
    calibrate = scenario._TASKS[0] | {"each": {"night": "001..020"}}
    fit = {"group": "fit", "command": "fit", "time": "6m", "after": "calibrate"}
    monkeypatch.setattr(scenario, "_TASKS", [calibrate, fit])
    monkeypatch.setitem(scenario._PREVIEWS, "each", {"frame": "1..9"})
    result = CliRunner().invoke(main, ["demo", "--headless"], catch_exceptions=False)
    assert "Simulated tasks: 30 done." in result.stdout


@pytest.mark.sweep
def test_the_demo_ends_the_same_way_each_time(user):
    first, second = (
        user.spawn("tuiplan", "demo", "--headless", "--json", "--seed", 1, stdout=-1)
        for _ in range(2)
    )
    one, other = (json.loads(each.communicate()[0]) for each in (first, second))
    assert one["tasks"] == other["tasks"]
    assert one["jobs"] == other["jobs"]
    assert [state for state, count in one["tasks"].items() if count] == ["done", "failed"]
    assert not user.home.exists()
