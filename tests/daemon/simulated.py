"""A home whose real tick drives the simulated backend, on a virtual clock."""

from tuiplan.actions import requests
from tuiplan.daemon.service.ticker import Ticker
from tuiplan.demo.campaign import add_tasks, simulated_machine, throw_away_home
from tuiplan.inputs.machine.machine_file import parse_machine_file
from tuiplan.model.task import Needs, Setup, Task
from tuiplan.schedulers.simulated.backend import Simulated
from tuiplan.schedulers.simulated.runners import as_estimated
from tuiplan.simulation.job import SimJob
from tuiplan.store.campaigns import submission
from tuiplan.store.jobs import jobs
from tuiplan.store.queries import tasks

START = 1e9


class Cluster:
    def __init__(self, held, top="", queue="", behaviour=as_estimated, others=()):
        text = (
            f"scheduler = 'simulated'\n{top}\n"
            f"[node]\ncount = 4\ncores = 4\nmemory = '8G'\n[queues.q]\nmax_time = '1h'\n{queue}"
        )
        self.home = held.enter_context(throw_away_home())
        self.home.machine_file.write_text(text)
        self.backend = Simulated(
            simulated_machine(parse_machine_file(text, "")),
            start=START,
            behaviour=behaviour,
            others=others,
        )
        self.ticker = held.enter_context(Ticker(self.home, scheduler=self.backend))

    @property
    def store(self):
        return self.ticker.store

    def add(self, count, seconds=600, setup=None, name=None, adder=0, **needs):
        first, needs, setup = tasks.highest_id(self.store), Needs(**needs), setup or Setup()
        add_tasks(
            self.home,
            [Task(f"work {first + at}", name, seconds, needs, setup) for at in range(count)],
            "test",
            self.backend.now,
            adder,
        )

    def tick(self, after=10, times=1):
        for _ in range(times):
            self.backend.advance(self.backend.now + after)
            self.ticker.tick(self.backend.now)

    def finish(self):
        for _ in self.ticker.run_ahead():
            assert self.backend.now < START + 30 * 86400
        return self.counts()

    def act(self, kind, **fields):
        return requests.perform(self.home, kind(at=self.backend.now, **fields))

    def counts(self):
        return {state: count for state, count in tasks.counts(self.store).items() if count}

    def jobs(self, *states):
        return [job for job in jobs.listed(self.store, states) if job.managed]

    def task(self, number):
        return tasks.among(self.store, [number])[0]

    @property
    def why(self):
        return submission.waiting_because(self.store)


def full_for(seconds, cores=16):
    return [SimJob("other", START, seconds, seconds, cores)]
