"""Pausing a group, putting work first, and counting the nodes for a dashboard, by the real tick."""

import contextlib

import pytest

from tests.daemon.simulated import Cluster
from tuiplan.client import Client
from tuiplan.home import watchers
from tuiplan.model.requests.selection import Selection
from tuiplan.store.queries import tasks
from tuiplan.views.cluster.queues import soonest
from tuiplan.views.home_view import HomeView


@pytest.fixture
def cluster():
    with contextlib.ExitStack() as held:
        yield lambda *settings, **options: Cluster(held, *settings, **options)


def done_in(site, group):
    return tasks.counts(site.store, Selection(groups=[group]))["done"]


@pytest.mark.parametrize("resumed", [(["demo"], "b"), (["demo"],), ()])
def test_a_paused_group_stands_still_while_the_rest_of_its_campaign_ends(cluster, resumed):
    site = cluster()
    client = Client(site.home)
    site.add(40, 60, group="a")
    site.add(40, 60, group="b")
    site.tick(0)
    client.pause(["demo"], "b")
    site.tick(0)
    site.finish()
    assert done_in(site, "a") == 40
    assert done_in(site, "b") == 0
    assert "only for group b" in site.why
    assert "only for group b" in HomeView(site.home, site.store).why_task(80).chain[-1]
    client.resume(*resumed)
    assert site.finish() == {"done": 80}


def test_a_group_that_is_put_first_overtakes_and_still_waits_for_its_parents(cluster):
    site = cluster("", "submit_limit = 1\nmax_nodes = 1")
    site.add(40, 60, group="early", priority=5)
    site.add(8, 30, group="late")
    site.add(1, 30, group="last", after=("early",))
    site.tick(times=3)
    assert Client(site.home).put_first(Selection(groups=["late", "last"])).count == 9
    assert site.finish() == {"done": 49}
    starts = {task: site.task(task).started for task in range(1, 50)}
    assert max(starts[task] for task in range(41, 49)) < sorted(starts.values())[24]
    assert starts[49] >= max(site.task(task).ended for task in range(1, 41))


@pytest.mark.parametrize("is_watched", [False, True])
@pytest.mark.sweep
def test_counting_the_nodes_for_a_dashboard_adds_no_query(cluster, is_watched):
    site, asked = cluster(), []
    poll, survey = site.backend.poll, site.backend.survey
    site.backend.poll = lambda ours=(): asked.append("poll") or poll(ours)
    site.backend.survey = lambda: asked.append("survey") or survey()
    for minute in range(60):
        if is_watched:
            watchers.mark(site.home)
        if minute > 30:
            site.backend.submit_own("short", "q", 1, 1, 600, 90)
        site.tick(20, times=3)
    assert 59 <= len(asked) <= 61
    assert (10 <= asked.count("survey") <= 20) if is_watched else "survey" not in asked


def test_idle_nodes_allow_for_jobs_since_the_count_and_an_old_count_is_not_shown(cluster):
    site = cluster("", "[queues.other]\nmax_time = '1h'")
    watchers.mark(site.home)
    site.tick()
    site.home.watched.unlink()
    uses = HomeView(site.home, site.store).queues()
    assert [use.idle_nodes for use in uses] == [4, 4]
    assert soonest(uses).start.words == "at once"
    site.backend.submit_own("wide", "q", 4, 4, 3600, 3600)
    for _ in range(3):
        site.backend.submit_own("next", "q", 1, 1, 60, 60)
    site.tick(120)
    first, other = HomeView(site.home, site.store).queues()
    assert first.idle_nodes == other.idle_nodes == 0
    assert first.start.words != "at once"
    assert "are ahead of it (2 jobs); it is next, and waits" in first.binding.sentence
    site.tick(900)
    assert HomeView(site.home, site.store).load() is None
