"""Limits through the real tick: keeping within them, and what a refusal teaches."""

import math
import os
import random

import pytest
from msgspec.structs import replace

from tests.daemon.simulated import START, full_for
from tuiplan.actions import machines
from tuiplan.model.job import JobState
from tuiplan.model.requests.actions import Resume
from tuiplan.model.site.limits import NAMED
from tuiplan.rules.limits import broken_by, in_force
from tuiplan.schedulers.nodes import Survey
from tuiplan.schedulers.protocol import Rejected

CHOICES = {
    **dict.fromkeys(("max_cores", "user_cores", "queued_cores", "max_billing"), (1, 3, 6, 10)),
    **dict.fromkeys(("max_memory", "user_memory", "max_memory_per_node"), (1500, 5000, 12000)),
    **dict.fromkeys(("max_core_minutes", "user_core_minutes"), (15, 50, 200)),
    **dict.fromkeys(("max_node_minutes", "user_node_minutes"), (12, 40)),
    **dict.fromkeys(("max_nodes", "user_nodes", "max_cores_per_node", "run_limit"), (1, 2, 3)),
    "max_memory_per_core": (700, 2048),
    "exclusive": ("true",),
    "memory_request": ("'per_cpu'",),
}
FLOORS = {"min_cores": 3, "min_nodes": 2, "min_time": 10, "min_memory": 3000}
MORE_SEEDS = range(1, int(os.environ.get("TUIPLAN_LIMIT_SEEDS", "4")))


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in MORE_SEEDS)]
)
def test_no_job_breaks_a_limit_and_every_task_ends_or_is_blocked(cluster, seed):
    chance = random.Random(seed)
    stated = {name: chance.choice(CHOICES[name]) for name in chance.sample(list(CHOICES), 3)}
    floor = chance.choice(list(FLOORS))
    if chance.random() < 0.3 and floor.replace("min", "max") not in stated:
        stated[floor] = FLOORS[floor]
    others = full_for(900, chance.choice((4, 12, 16)))[: chance.randint(0, 1)]
    site = cluster(queue="\n".join(f"{k} = {v}" for k, v in stated.items()), others=others)
    site.add(20, chance.choice((60, 300, None)), group="first")
    site.add(3, 200, threads=2, mem=3000, after=("first",) * chance.randint(0, 1))
    site.add(1, 100, ranks=6, mpi=True, mem=1200)
    assert site.finish().keys() <= {"done", "blocked"}, stated
    machine = machines.known(site.home)
    assert [job.shape for job in site.jobs() if broken_by(job.shape, machine)] == [], stated


class Stricter:
    """Makes the scheduler keep limits that the home has not read, and perhaps cannot."""

    def __init__(self, site):
        self.site, self.backend, self.shown = site, site.backend, {}
        text = site.home.machine_file.read_text()
        site.home.machine_file.write_text(text.replace("max_time = '1h'", "max_nodes = 1"))
        seen = self.backend.detect()
        queue = replace(seen.queues["q"], max_time=None, sources={})
        self.backend.detect = lambda: replace(seen, queues={"q": self._as_shown(queue)})

    def _as_shown(self, queue):
        limits = [replace(NAMED[k], value=v, source="queue q") for k, v in self.shown.items()]
        return replace(queue, limits=tuple(limits))

    def limit(self, name):
        site = self.site
        machine = machines.adjusted(machines.known(site.home), site.store, self.backend.now)
        return in_force(machine, machine.queues["q"]).get(name)


@pytest.fixture
def strict(cluster):
    """Its jobs may last an hour."""
    return Stricter(cluster("planning.objective = 'cost'"))


def test_a_limit_that_was_lowered_is_read_again_rather_than_guessed(strict):
    strict.shown["max_time"] = 12 * 3600
    strict.site.tick()
    strict.shown["max_time"] = 3600
    strict.site.add(100)
    strict.site.tick()
    assert strict.site.finish() == {"done": 100}
    assert strict.limit("max_time").value == 3600
    assert strict.limit("max_time").source == "queue q"


def test_a_refusal_within_the_limit_that_was_read_pauses_and_teaches_nothing(strict):
    strict.shown["max_time"] = 12 * 3600
    strict.site.add(100)
    strict.site.finish()
    assert "refused a job" in strict.site.why
    assert strict.limit("max_time").value == 12 * 3600


@pytest.mark.parametrize("cleared_by", ["resume", "refresh", "reading it"])
def test_a_guess_is_marked_and_can_be_cleared(strict, cleared_by):
    site = strict.site
    site.add(100)
    assert site.finish() == {"done": 100}
    assert "guess" in str(strict.limit("max_time"))
    if cleared_by == "resume":
        site.act(Resume)
    else:
        strict.shown = {"max_time": 7200} if cleared_by == "reading it" else {}
        file, refresh = machines.machine_file(site.home), cleared_by == "refresh"
        machines.detect(site.home, file, site.backend, now=site.backend.now, refresh=refresh)
    assert "guess" not in str(strict.limit("max_time"))


def test_a_running_daemon_follows_limits_that_a_command_has_read(strict):
    site, strict.shown = strict.site, {"max_time": 300}
    site.add(1)
    site.tick()
    assert site.counts() == {"blocked": 1}
    strict.shown = {"max_time": 3600}
    machines.detect(site.home, machines.machine_file(site.home), site.backend, now=START + 15)
    site.tick()
    assert site.counts() == {"queued": 1}


@pytest.mark.parametrize(("read", "then"), [(50, 50), (math.inf, 1)])
def test_a_full_queue_teaches_a_submit_limit_only_where_none_was_read(strict, read, then):
    site, submit = strict.site, strict.backend.submit
    strict.shown = {"max_time": 3600, "submit_limit": read}
    full = Rejected("full", retry=True, limit="submit_limit")
    site.backend.submit = lambda request: full if site.backend.live else submit(request)
    site.add(100)
    site.tick(times=3)
    assert strict.limit("submit_limit").value == then


@pytest.mark.sweep
def test_a_job_that_waits_for_a_limit_costs_under_two_queries_a_minute(cluster):
    site, asked = cluster(others=full_for(1e5)), []
    poll, detect = site.backend.poll, site.backend.detect
    site.add(1)
    site.tick(times=3)
    held = {"limit": "user_cores", "own_wait": True, "reason": "colleagues hold the cores"}
    site.backend.poll = lambda ours=(): (
        asked.append(1) or [replace(it, **held) for it in poll(ours)]
    )
    site.backend.detect = lambda: asked.append(12) or detect()  # Slurm's takes about so many
    site.backend.survey = lambda: asked.append(1) or Survey()
    site.tick(60, times=65)
    assert {job.state for job in site.jobs()} == {JobState.PENDING}
    assert 12 in asked
    assert sum(asked) <= 2 * 65
