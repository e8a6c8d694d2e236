"""Tasks that may run in several queues or accounts, under the real tick."""

import pytest
from msgspec.structs import replace

from tests.daemon.simulated import START, full_for
from tuiplan.model.job import Changes
from tuiplan.model.plan import Vacancy
from tuiplan.model.requests.actions import Resubmit
from tuiplan.model.task import Setup
from tuiplan.schedulers.nodes import Survey
from tuiplan.schedulers.protocol import Rejected
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.simulation.policies import easy

EITHER = "use_queues = ['q', 'other']"
OTHER = "\n[queues.other]\nmax_time = '1h'\n"


def hold(site, is_held=lambda job: job.queue == "q", *, seems_idle=False):
    """Have some of the user's jobs wait for ever."""
    backend, idle = site.backend, site.backend.survey

    def policy(cluster):
        requests = {job: backend.live[job].request for job in cluster.waiting}
        held = [job for job, request in requests.items() if request and is_held(request.shape)]
        for job in held:
            cluster.waiting.remove(job)
        easy(cluster)
        cluster.waiting.extend(held)

    backend.cluster._policy = policy
    if not seems_idle:
        backend.survey = lambda: Survey(idle().vacancies | {"q": Vacancy(0)})
    return site


def ran_in(site):
    return {job.queue for job in site.jobs() if job.claimed}


def first_start(site):
    return min(job.claimed for job in site.jobs() if job.claimed) - START


@pytest.mark.parametrize("seconds", [600, None])
@pytest.mark.parametrize(("top", "needs"), [(EITHER, {}), ("", {"queue": "q,other"})])
def test_work_starts_at_once_in_the_queue_that_is_free(cluster, top, needs, seconds):
    site = hold(cluster(top or "use_queues = ['q']", OTHER))
    site.add(40, seconds, **needs)
    assert site.finish() == {"done": 40}
    assert ran_in(site) == {"other"}
    assert first_start(site) == 0
    assert not site.backend.live


def test_a_queue_that_only_seems_idle_is_found_out(cluster):
    site = hold(cluster(EITHER, OTHER), seems_idle=True)
    site.add(4)
    assert site.finish() == {"done": 4}
    assert 0 < first_start(site) <= 20


def test_no_second_queue_is_asked_while_the_first_has_room(cluster):
    site = cluster(EITHER, OTHER)
    site.add(4)
    assert site.finish() == {"done": 4}
    assert {job.queue for job in site.jobs()} == {"q"}


def test_much_work_uses_each_queue_within_its_own_limits(cluster):
    site = cluster(EITHER, f"user_nodes = 1{OTHER}user_nodes = 1")
    site.add(64)
    assert site.finish() == {"done": 64}
    assert ran_in(site) == {"q", "other"}
    assert site.backend.now - START < 0.65 * 64 * 600 / 4


def test_a_task_that_names_one_queue_never_runs_in_another(cluster):
    site = hold(cluster(EITHER, OTHER))
    site.add(4, queue="q")
    site.add(4)
    site.tick(100, times=30)
    assert [site.task(number).state for number in (1, 5)] == ["queued", "done"]
    site.act(Resubmit, tasks=[1, 2, 3, 4], changes=Changes(queue="other"))
    assert site.finish() == {"done": 8}


def test_a_second_account_takes_the_work_that_the_first_cannot_start(cluster):
    site = hold(cluster(), lambda job: job.account == "full", seems_idle=True)
    site.add(8, account="full,free")
    assert site.finish() == {"done": 8}
    assert {job.account for job in site.jobs() if job.claimed} == {"free"}


def test_a_queue_whose_submit_limit_is_filled_by_other_jobs_is_passed_over(cluster):
    site = cluster(EITHER, f"submit_limit = 1{OTHER}")
    site.backend.submit_own("mine", "q", 1, 1, 3600, 3600)
    site.add(4)
    site.tick(times=3)
    assert ran_in(site) == {"other"}


@pytest.mark.parametrize("seems_idle", [False, True])
def test_a_submit_limit_over_all_queues_leaves_each_a_job(cluster, seems_idle):
    top = f"{EITHER}\nsubmit_limit = 2"
    site = hold(cluster(top, f"max_nodes = 1{OTHER}max_nodes = 1"), seems_idle=seems_idle)
    site.add(12)
    assert site.finish() == {"done": 12}
    assert sum(job.withdrawn for job in site.jobs()) <= 3


@pytest.mark.parametrize(
    ("price", "objective", "is_used"),
    [
        (1, "cost", True),
        (1.1, "cost", False),
        (1.1, "balanced", True),
        (2, "balanced", False),
        (2, "time", True),
    ],
)
def test_a_dearer_queue_is_used_as_far_as_the_objective_allows(cluster, price, objective, is_used):
    top = f"{EITHER}\ncost.per_core_hour = 1\ncost.queues.other.per_core_hour = {price}"
    site = hold(cluster(top, OTHER))
    site.add(40, objective=objective)
    site.tick(times=5)
    assert ran_in(site) == ({"other"} if is_used else set())


def test_the_cheaper_queue_comes_first_whatever_their_order(cluster):
    site = cluster(f"{EITHER}\ncost.per_core_hour = 2\ncost.queues.other.per_core_hour = 1", OTHER)
    site.add(40)
    assert site.finish() == {"done": 40}
    assert ran_in(site) == {"other"}


@pytest.mark.parametrize(("first", "second"), [(1, 3), (1, 0.9), (1.1, 1)])
def test_jobs_on_nodes_of_another_speed_cut_no_task_off(cluster, first, second):
    queues = f"node.time_factor = {first}{OTHER}node.time_factor = {second}"
    site = hold(cluster(f"{EITHER}\nplanning.objective = 'time'\nplanning.margin = 0.02", queues))
    site.add(60, 700, Setup(restartable=False))
    assert site.finish() == {"done": 60}


@pytest.mark.sweep
def test_a_shorter_queue_takes_only_the_tasks_that_fit_it(cluster):
    site = hold(cluster(EITHER, "\n[queues.other]\nmax_time = '10m'"))
    site.add(8, 3000, Setup(restartable=False), group="long")
    site.add(40, 60, group="short")
    site.tick(60, times=40)
    assert site.counts() == {"done": 40, "queued": 8}


@pytest.mark.sweep
def test_a_task_that_outlasts_the_shorter_queue_waits_for_the_longer(cluster):
    queues = "\n[queues.other]\nmax_time = '10m'"
    site = hold(cluster(EITHER, queues, behaviour=lambda *_: SimOutcome(1500)))
    site.add(2, None)
    site.tick(60, times=60)
    assert [(site.task(n).state, site.task(n).attempts) for n in (1, 2)] == [("queued", 1)] * 2


def test_children_follow_their_parents_into_the_other_queue(cluster):
    site = hold(cluster(EITHER, OTHER))
    site.add(8, 100, group="first")
    site.add(8, 100, group="second", after=("first",))
    assert site.finish() == {"done": 16}
    assert site.backend.now - START < 400


@pytest.mark.sweep
def test_jobs_keep_their_places_though_polls_name_the_default_account(cluster):
    site = cluster("submit_limit = 2", "max_nodes = 1", others=full_for(3000))
    poll = site.backend.poll
    site.backend.poll = lambda ours=(): [replace(job, account="usual") for job in poll(ours)]
    site.add(200)
    site.tick(times=60)
    assert len(site.jobs("pending", "cancelled")) == 2


@pytest.mark.sweep
def test_queues_do_not_take_turns_to_evict_each_other(cluster):
    top = "use_queues = ['q', 'other', 'third']\nsubmit_limit = 2"
    site = cluster(top, OTHER + OTHER.replace("other", "third"), others=full_for(3000))
    site.add(200)
    site.tick(times=60)
    assert len(site.jobs("pending", "cancelled")) == 2


def test_a_second_queue_that_refuses_jobs_stops_no_work_in_the_first(cluster):
    site, refused = cluster(EITHER, f"submit_limit = 2{OTHER}", others=full_for(100)), []
    submit = site.backend.submit

    def only_to_the_first(request):
        if request.shape.queue == "q":
            return submit(request)
        refused.append(request)
        return Rejected("you may not use it")

    site.backend.submit = only_to_the_first
    site.add(200, 60)
    assert site.finish() == {"done": 200}
    assert len(refused) == 1


def test_a_task_that_is_cut_off_on_slower_nodes_still_fits_its_first_queue(cluster):
    top, queues = f"{EITHER}\nplanning.objective = 'time'", f"{OTHER}node.time_factor = 2"
    site = cluster(top, queues, behaviour=lambda *_: SimOutcome(2400))
    hold(site, lambda job: job.queue == "q" and site.backend.now < START + 4000)
    site.add(2, None)
    site.tick(100, times=41)
    assert "blocked" not in site.counts()
