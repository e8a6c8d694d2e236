"""Deletes each file and folder of a home with jobs out in turn, and drives the work to its end.

`python -m tests.faults.purges` does so at each moment, and with each kind of driver.
"""

import collections
import contextlib
import itertools
import os
import random
import re
import shutil
import sys
from unittest import mock

from tests.daemon.simulated import START, Cluster
from tuiplan.actions import requests, upkeep
from tuiplan.daemon.service.ticker import Ticker
from tuiplan.demo.campaign import add_tasks
from tuiplan.home.owning import access, ownership
from tuiplan.model.errors import InputError
from tuiplan.model.requests.actions import Cancel
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import Needs, Task
from tuiplan.schedulers.simulated.runners import SimOutcome, SimRunner
from tuiplan.store.campaigns import submission
from tuiplan.store.db.database import Damaged
from tuiplan.store.queries import tasks

# Whether the database knows of all that the jobs have done; and what ticks after the deletion.
MOMENTS = ("read", "unread")
DRIVERS = ("the same process", "a new process", "another host")
QUEUE = "max_nodes = 1\nrun_limit = 2\nsubmit_limit = 4\n"
RECORDS = re.compile(r"jobs(/[^/]+(/journal-.*)?)?")  # only these may leave tasks in doubt
ENDLESS = 10**6


class Scene(Cluster):
    """A home with an earlier owner, finished tasks, gates, and jobs that run and that wait."""

    def __init__(self, held, moment):
        self.held, self.host = held, "login1"
        self.started, self.finished = collections.Counter(), collections.Counter()
        self.seconds, self.parents, self.cancelled = {}, {}, set()
        finish = SimRunner.finish

        def counted(runner, running, now):
            self.finished[running.start.entry["command"]] += 1
            finish(runner, running, now)

        held.enter_context(mock.patch.object(SimRunner, "finish", counted))
        held.enter_context(mock.patch.object(ownership, "this_host", lambda: self.host))
        held.enter_context(mock.patch.object(access, "_PUBLISHING_TAKES", 0))
        held.enter_context(mock.patch.object(os, "urandom", random.Random(0).randbytes))
        super().__init__(held, "account = 'physics'\n", QUEUE, self.behave)
        self.give("early", 2, 100)
        self.finish()
        self.restart(after=lambda: upkeep.recover(self.home).close())
        self.give("endless", 2, ENDLESS)
        self.give("prepare", 5, 300)
        self.give("fit", 14, 1500, after="prepare")
        self.give("merge", 1, 100, after="fit")
        self.tick()
        self.give("apart", 1, 100, alone=True)  # its job waits for the limit on running ones
        self.tick()
        if moment == "read":
            self.tick(100)
            self.cancel("endless 0")
            self.tick(100, times=8)
        else:
            self.backend.advance(self.backend.now + 910)
        self.ticker.store.publish()
        self.leave_a_request()

    def behave(self, entry, _host):
        command = entry["command"]
        assert all(self.finished[parent] for parent in self.parents[command]), f"{command} is early"
        self.started[command] += 1
        return SimOutcome(self.seconds[command], stdout=command)

    def tasks_of(self, group, count, seconds, after=None, alone=False):
        commands = [f"{group} {number}" for number in range(count)]
        parents = [command for command in self.seconds if command.split()[0] == after]
        self.seconds |= dict.fromkeys(commands, seconds)
        self.parents |= dict.fromkeys(commands, parents)
        needs = Needs(group=group, after=(after,) if after else (), alone=alone)
        return [Task(command, command, min(seconds, 3000), needs) for command in commands]

    def give(self, *what, **options):
        add_tasks(self.home, self.tasks_of(*what, **options), what[0], self.backend.now)

    def leave_a_request(self):
        """It was accepted on another host, and the owner has yet to see it."""
        action = requests.adding_of(self.tasks_of("remote", 1, 100), "remote", self.backend.now)
        with mock.patch.object(self, "host", "login3"):
            assert requests.perform(self.home, action, patience=0).waiting

    def cancel(self, command):
        (task,) = (task for task in self.tasks() if task.command == command)
        self.cancelled.add(command)
        self.act(Cancel, tasks=[task.id])

    def tasks(self):
        return list(tasks.listed(self.store, Selection()))

    def restart(self, after=lambda: None):
        self.ticker.close()
        self.ticker.close = lambda: None  # which `held` will call
        after()
        self.ticker = self.held.enter_context(Ticker(self.home, scheduler=self.backend))

    def paths(self):
        return sorted(path.relative_to(self.home.path) for path in self.home.path.rglob("*"))


def kind_of(path):
    return re.sub(r"(?<=^jobs/)[^/]+|(?<=open/)[^/]+|[0-9a-f]*\d[0-9a-f]*", "N", str(path))


def _delete(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def _look(scene, host):
    """Return the counts that `status` would show there, or None if it names the remedy."""
    with mock.patch.object(scene, "host", host):
        try:
            with contextlib.closing(access.read(scene.home)) as store:
                return tasks.counts(store)
        except Damaged as error:
            assert "missing" in str(error), error
            assert "tuiplan recover" in str(error), error
            return None


def _tick_as_a_user_would(scene):
    """Tick twice, and follow the advice of an error."""
    try:
        with contextlib.suppress(FileNotFoundError):  # a deleted folder costs one tick
            scene.tick()
    except InputError as error:
        assert "machine.toml has been deleted" in str(error)
        shutil.copy(*str(error).split("`")[1].split()[1:])
    scene.tick()


def _check(scene, path):
    assert not submission.paused(scene.store), scene.why
    assert {job.account for job in scene.jobs()} == {"physics"}
    by_command = {task.command: task for task in scene.tasks()}
    assert sorted(task.command for task in scene.tasks()) == sorted(scene.seconds)
    for command, task in by_command.items():
        assert scene.started[command] <= 1, f"{command} ran twice"
        if task.state == "done":
            assert scene.finished[command], f"{command} is falsely done"
        elif command in scene.cancelled:
            assert task.state == "cancelled", task
        else:
            assert RECORDS.fullmatch(str(path)), task
            assert task.state == "blocked", task
            in_doubt = "whose record of attempts is missing" in task.reason
            assert in_doubt or any(by_command[p].state != "done" for p in scene.parents[command])


def delete_and_finish(moment, driver, number):
    """Delete the home's path of that number. Raises AssertionError, with the path in a note."""
    with contextlib.ExitStack() as held:
        scene = Scene(held, moment)
        path, before = scene.paths()[number], tasks.counts(scene.store)

        def purge():
            _delete(scene.home.path / path)
            for host in ("login1", "login2"):
                assert _look(scene, host) in (before, None), f"{host} sees a stale home"
            scene.host = "login2" if driver == "another host" else "login1"

        try:
            purge() if driver == "the same process" else scene.restart(after=purge)
            _tick_as_a_user_would(scene)
            for command in {"endless 0", "endless 1"} - scene.cancelled:
                scene.cancel(command)
            scene.give("late", 1, 100)
            scene.finish()
            assert scene.backend.now < START + 6 * 3600, "the work took far too long"
            _check(scene, path)
        except Exception as error:
            error.add_note(f"{path} was deleted with the journals {moment}, and {driver} went on")
            raise


def paths_at(moment):
    with contextlib.ExitStack() as held:
        return Scene(held, moment).paths()


if __name__ == "__main__":
    tried = faults = 0
    for moment, driver in itertools.product(MOMENTS, DRIVERS):
        for number, path in enumerate(paths_at(moment)):
            if re.search(sys.argv[1] if sys.argv[1:] else "", str(path)):
                tried += 1
                try:
                    delete_and_finish(moment, driver, number)
                except Exception as error:
                    faults += 1
                    print(f"{path}, {moment}, {driver}: {error!r}"[:300], flush=True)
    print(f"{faults} faults in {tried} deletions")
    sys.exit(bool(faults))
