"""Running tasks' samples, histories and alarms, through the real tick on a simulated cluster."""

import json
import random
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from tests.daemon.simulated import Cluster
from tuiplan.cli.main import main
from tuiplan.model.live import AlarmKind, Sample
from tuiplan.rules import alarms
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.store.attempts import samples
from tuiplan.store.db.database import Store
from tuiplan.store.queries import live, tasks

ODD_ONE = 7


@pytest.fixture
def cluster_where():
    """Tasks take 40 s and keep a core busy, but for one."""
    with ExitStack() as held:

        def make(odd, usual=SimOutcome(40, busy_cores=1, peak_mem=50), **options):  # noqa: B008
            def behaviour(entry, _host):
                return odd if entry["task"] == ODD_ONE else usual

            return Cluster(held, behaviour=behaviour, **options)

        yield make


def said(cluster, *words):
    words = [*map(str, words), "--home", str(cluster.home.path)]
    return CliRunner().invoke(main, words, catch_exceptions=False).output


def tick_until(cluster, condition, most=400):
    for _ in range(most):
        cluster.tick(after=5)
        if found := condition():
            return found
    pytest.fail("it never came to that")


@pytest.mark.sweep
def test_a_hung_task_among_200_is_named_soon_and_left_running(cluster_where):
    cluster = cluster_where(SimOutcome(10**5, busy_cores=0, peak_mem=50))
    cluster.add(200, seconds=None)
    (alarm,) = tick_until(cluster, lambda: live.raised(cluster.store))
    assert (alarm.task, alarm.kind) == (ODD_ONE, AlarmKind.STUCK)
    assert cluster.backend.now - cluster.task(ODD_ONE).started <= 40 + 120
    assert json.loads(said(cluster, "why", "--json"))["stuck"] == [ODD_ONE]
    assert json.loads(said(cluster, "why", "--json", ODD_ONE))["stuck"] == [ODD_ONE]
    assert json.loads(said(cluster, "why", "--json", 1))["stuck"] == []
    assert json.loads(said(cluster, "status", "--json"))["stuck"] == [ODD_ONE]
    assert "1 task looks stuck (7): it has used no CPU" in said(cluster, "status")
    assert "where 40s is usual" in " ".join(said(cluster, "why").split())
    cluster.tick(times=20)
    assert cluster.task(ODD_ONE).state == "running"
    assert sum("looks stuck" in event.text for event in cluster.store.events(1000)) == 1


@pytest.mark.parametrize(
    ("odd", "kind", "evidence"),
    [
        (SimOutcome(1500, busy_cores=1, peak_mem=50), None, ""),
        (SimOutcome(1500, busy_cores=0, peak_mem=50, gpu_load=0.9), None, ""),
        (SimOutcome(1500, busy_cores=1, peak_mem=198), "near_memory_limit", "198M of its 200M"),
        (SimOutcome(1500, busy_cores=1, gpu_load=0), "idle_gpu", "GPU idle for 1"),
    ],
)
def test_a_slow_task_that_works_is_not_stuck(cluster_where, odd, kind, evidence):
    cluster = cluster_where(odd)
    cluster.add(16, seconds=1500, mem=200)
    tick_until(cluster, lambda: cluster.task(ODD_ONE).started)
    cluster.tick(after=30, times=22)
    raised = json.loads(said(cluster, "why", "--json"))["alarms"]
    assert [alarm["kind"] for alarm in raised] == ([kind] if kind else [])
    assert all(evidence in alarm["because"] for alarm in raised)


@pytest.mark.parametrize(
    ("odd", "needs"),
    [
        (SimOutcome(3000, busy_cores=0), {"mem": 200}),
        (SimOutcome(3000, busy_cores=1, peak_mem=198), {"mem": 400}),
        (SimOutcome(3000, busy_cores=1, gpu_load=0), {"gpus": 0}),
    ],
)
def test_each_remedy_runs_as_it_is_printed(cluster_where, odd, needs):
    cluster = cluster_where(odd)
    cluster.add(8, seconds=None, mem=200)
    tick_until(cluster, lambda: live.raised(cluster.store))
    for command in json.loads(said(cluster, "why", "--json"))["command"].split(" && "):
        assert "1 task" in said(cluster, *command.split()[1:])
    tick_until(cluster, lambda: cluster.task(ODD_ONE).attempts == 2)
    given = tasks.as_given(cluster.store, ODD_ONE).needs
    assert {name: getattr(given, name) for name in needs} == needs


@pytest.mark.sweep
def test_sleeping_tasks_with_a_heavy_tail_raise_no_alarm():
    times = random.Random(5)

    def sleeps(_entry, _host):
        return SimOutcome(min(80, 1.2 * times.paretovariate(1)), busy_cores=0)

    with ExitStack() as held:
        cluster = Cluster(held, behaviour=sleeps)
        cluster.add(300, seconds=None)
        tick_until(cluster, lambda: live.raised(cluster.store) or cluster.counts() == {"done": 300})
        assert cluster.counts() == {"done": 300}


@pytest.mark.parametrize(
    ("done", "estimate", "ran", "is_stuck"),
    [
        ([(40, None)] * 3, None, 121, True),
        ([(40, None)] * 3, None, 119, False),
        ([(40, 4 * 3600)] * 3, 4 * 3600, 121, True),  # a script's time limit
        ([(40, 60)] * 3, 600, 1000, False),  # it was said to be ten times as long
        ([(40, None)] * 2, None, 3000, False),
        ([], None, 3600, True),
        ([], 3600, 3600, False),
    ],
)
def test_overdue_is_far_slower_than_its_like(done, estimate, ran, is_stuck):
    sample = Sample(1, 1, 1, ran=ran, silent=ran, idle=ran, cores=0, mem=1, mem_limit=None)
    usual = alarms.usual_time(alarms.pace_of([alarms.Done(*row) for row in done]), estimate)
    assert (alarms.kind_of(sample, usual) is AlarmKind.STUCK) == is_stuck


def test_only_a_running_task_has_live_figures(cluster_where):
    cluster = cluster_where(SimOutcome(900, busy_cores=0.5, peak_mem=70))
    cluster.add(8, seconds=900)
    tick_until(cluster, lambda: cluster.counts() == {"done": 7, "running": 1})
    use = {task["id"]: task["live"] for task in json.loads(said(cluster, "tasks", "--json"))}
    figures = use.pop(ODD_ONE)
    assert set(use.values()) == {None}
    assert (figures["cores"], figures["mem"], figures["gpu"]) == (0.5, 70, None)
    assert figures["age_seconds"] <= 20
    assert "0.5 busy cores, 70M of" in said(cluster, "tasks")


@pytest.mark.sweep
def test_only_a_long_attempts_history_outlives_it(cluster_where):
    cluster = cluster_where(SimOutcome(900, busy_cores=0.5, peak_mem=70))
    cluster.add(8, seconds=900)
    tick_until(cluster, lambda: cluster.counts() == {"done": 8})
    assert cluster.store.column("SELECT task FROM histories") == [ODD_ONE]
    assert "memory      up to 70M" in said(cluster, "show", ODD_ONE)


def test_a_history_spans_its_run_evenly_in_a_few_points():
    store = Store(None)
    day = [Sample(1, 1, n, 15 * n, 0, 0, 1, n, None) for n in range(1, 5761)]
    for part in (day[:100], day[:1000], day[1000:]):  # some of it twice, as after a take-over
        samples.add_to_histories(store, part)
    times = [point.ran for point in live.histories(store, [(1, 1)])[1]]
    assert 16 <= len(times) <= 32
    assert times == list(range(times[0], 86400, times[0]))


def test_only_the_latest_ended_histories_are_kept(monkeypatch):
    monkeypatch.setattr(samples, "_ENDED_KEPT", 2)
    store = Store(None)
    samples.add_to_histories(store, [Sample(task, 1, 1, 9, 0, 0, 1, 1, 1) for task in range(5)])
    samples.end_histories(store, [(task, 1, 1000) for task in range(1, 5)])
    assert store.column("SELECT task FROM histories ORDER BY task") == [0, 3, 4]
