"""The time to finish, against what then happens on a simulated cluster with the real tick."""

import contextlib
import json
import math

import pytest

from tests.daemon.simulated import START, Cluster, full_for
from tests.views.test_why import add, task, tuiplan
from tuiplan.client import Client
from tuiplan.model.requests.actions import Pause
from tuiplan.store.queries import remaining, tasks
from tuiplan.views.finish import forecast
from tuiplan.views.finish.answer import Finish


@pytest.fixture
def cluster():
    with contextlib.ExitStack() as held:
        yield lambda **options: Cluster(held, **options)


def finish_of(site, group=None):
    with Client(site.home).view() as view:
        return view.forecast().finish(lambda each: group in (None, each.name))


def assert_comes_true(site, widest=math.inf):
    now, finish = site.backend.now, finish_of(site)
    site.finish()
    assert finish.earliest <= tasks.last_end(site.store) <= finish.latest
    assert finish.latest - now < widest * (finish.earliest - now)


@pytest.mark.sweep
def test_work_that_a_limit_holds_back_ends_within_a_narrow_range(cluster):
    site = cluster(queue="user_nodes = 2")
    site.add(400, 300)
    site.tick(300, times=8)
    assert_comes_true(site, widest=1.3)


@pytest.mark.parametrize("length", [5, 8, 11, 14, 60])
def test_a_chain_takes_as_long_as_its_tasks_together_however_many_cores_are_free(cluster, length):
    site = cluster()
    links = [task("sleep 100", f"s{n}", 100, after=(f"s{n - 1}",)) for n in range(1, length)]
    add(site, task("sleep 100", "s0", 100), *links)
    site.tick(50, times=length // 2 + 1)
    assert finish_of(site).earliest - site.backend.now > 100 * length / 3
    assert_comes_true(site)


def test_a_group_ends_after_the_group_that_it_waits_for(cluster):
    site = cluster()
    site.add(160, 300, group="first")
    site.add(1, 1500, group="merge", after=("first",))
    site.tick(300, times=3)
    assert finish_of(site, "merge").earliest > finish_of(site, "first").earliest + 500
    assert_comes_true(site, widest=3)


@pytest.mark.sweep
def test_the_waits_that_jobs_have_had_make_it_later(cluster):
    def latest(others):
        site = cluster(queue="submit_limit = 1", others=others)
        site.add(400, 300)
        while not site.counts().get("done"):
            site.tick(300)
        return finish_of(site).latest - site.backend.now

    assert latest(full_for(7200)) > 1.5 * latest(())


def test_a_task_that_runs_in_slices_has_only_the_rest_to_do(cluster):
    site = cluster()
    site.add(1, 14_000, checkpoint=60)
    site.tick(300, times=20)
    assert finish_of(site).earliest < site.backend.now + 14_000 - 6000
    assert_comes_true(site)


def test_a_sample_of_the_tasks_gives_the_range_that_all_of_them_do(cluster, monkeypatch):
    site = cluster()
    add(
        site, *(task("work", time=(30, 300)[n % 2]) for n in range(1000)), task("end", group="rare")
    )
    site.tick(300, times=2)
    whole = finish_of(site)
    monkeypatch.setattr(remaining, "_SAMPLED", 100)
    assert finish_of(site).latest - START == pytest.approx(whole.latest - START, rel=0.1)
    assert finish_of(site, "rare").latest


def test_before_any_job_has_started_it_gives_only_the_earliest_end(cluster):
    site = cluster(others=full_for(7200))
    site.add(160, 300)
    site.tick(60, times=2)
    finish = finish_of(site)
    assert finish.latest is None
    assert finish.unknown == "none of tuiplan's jobs has yet started in queue q"
    assert finish.earliest > START + 3000


def test_a_group_with_no_estimate_leaves_unknown_only_what_comes_after_it(cluster):
    site = cluster()
    site.add(64, 300, group="first")
    site.add(4, None, group="vague", after=("first",))
    site.add(1, 60, group="last", after=("vague",))
    site.tick(200, times=2)
    assert finish_of(site, "first").latest
    assert "too few tasks of vague" in finish_of(site, "last").unknown


@pytest.mark.parametrize("paused", [[], ["demo"]])
def test_what_is_paused_has_no_end(cluster, paused):
    site = cluster()
    site.add(400, 300)
    site.tick(300)
    site.act(Pause, campaigns=paused)
    assert finish_of(site)[:2] == (None, None)
    assert "is paused" in tuiplan(site, "status").partition("Finish")[2].split("\n")[0]


@pytest.mark.parametrize(("limit", "why"), [("MOST_GROUPS", "groups"), ("MOST_WAITS", "dependenc")])
def test_past_its_limits_it_says_so(cluster, monkeypatch, limit, why):
    site = cluster()
    site.add(40, 300, group="first")
    site.add(1, 60, group="last", after=("first",))
    site.tick(300)
    monkeypatch.setattr(forecast, limit, 0)
    assert finish_of(site).latest is None
    assert why in finish_of(site).unknown


@pytest.mark.sweep
def test_status_gives_the_range_of_a_campaign_until_it_has_ended(cluster):
    site = cluster()
    site.add(16, 900, campaign="short", priority=1)
    site.add(96, 900, campaign="long")
    site.tick(100, times=2)
    short, long = (
        json.loads(tuiplan(site, "status", "--json", "--campaign", name))["finish"]
        for name in ("short", "long")
    )
    assert short["earliest"] < short["latest"] < long["earliest"]
    site.finish()
    assert json.loads(tuiplan(site, "status", "--json"))["finish"] is None


@pytest.mark.parametrize(
    ("finish", "words"),
    [
        (Finish(2150, 4210), "35m to 1h11m"),
        (Finish(0.2, 20.5), "under 21s"),
        (Finish(7900, 90_000), "2h10m to 1d1h"),
        (Finish(1e6, 2e6), "11d to 24d"),
        (Finish(7900, None, "why"), "over 2h10m"),
        (Finish(unknown="why"), "unknown"),
    ],
)
def test_a_range_is_rounded_outwards(finish, words):
    assert finish.left(0) == words
