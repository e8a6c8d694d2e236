"""A seeded fault simulation of the real tick on the simulated backend.

`python -m tests.faults.world 17` replays seed 17, with its events. `... 0 10000` runs a range.
"""

import collections
import contextlib
import errno
import json
import math
import random
import sys
from unittest import mock

from msgspec.structs import replace

from tests.faults import lifecycles
from tests.faults.disks import Caches, SlowDisk
from tuiplan.accounting.intensity import Series
from tuiplan.actions import requests
from tuiplan.daemon.service.ticker import Ticker
from tuiplan.demo.campaign import simulated_machine, throw_away_home
from tuiplan.home import access, ownership
from tuiplan.home.ownership import Deposed
from tuiplan.inputs.machine.machine_file import parse_machine_file
from tuiplan.model.errors import SchedulerError, TuiplanError
from tuiplan.model.job import JobRef, JobState
from tuiplan.model.requests.actions import Cancel, Resubmit, Resume, Revise
from tuiplan.model.requests.selection import Selection
from tuiplan.model.task import Needs, Setup, Task
from tuiplan.protocol import files, jobdir
from tuiplan.schedulers.protocol import Rejected, Unknown
from tuiplan.schedulers.simulated.backend import Simulated
from tuiplan.schedulers.simulated.runners import SimOutcome
from tuiplan.store.campaigns import submission
from tuiplan.store.db import database, settings
from tuiplan.store.db.database import Store, StoreError
from tuiplan.store.jobs import jobs
from tuiplan.store.queries import tasks
from tuiplan.views.accounts import reports

START, GRACE = 1_700_000_000.0, 240
ORIGIN = '{"cwd": "/", "environment": {}}'
MACHINE = """
scheduler = "simulated"
grace = "{grace}s"
[node]
count = 4
cores = 2
memory = "4G"
[queues.batch]
max_nodes = 2
max_time = "20m"
submit_limit = {limit}
run_limit = {running}
"""


class Crash(BaseException):
    """The process dies: nothing of it runs on."""


class Violation(AssertionError):
    pass


def require(condition, message):
    if not condition:
        raise Violation(message)


class Flaky(Simulated):
    """Loses and delays replies, and reuses ids."""

    def __init__(self, world, machine):
        super().__init__(machine, start=START, behaviour=world.behaviour)
        self.world, self.delayed, self.disk = world, [], SlowDisk(world, GRACE / 2)

    def next_id(self):
        busy = {job.name for job in self.live}
        return next(str(n) for n in range(self.world.rng.randrange(1, 4), 99) if str(n) not in busy)

    def submit(self, request):
        world = self.world
        world.step()
        if world.happens("submission lost", 0.05):
            return Unknown("timed out")
        if world.happens("submission delayed", 0.05):
            self.delayed.append((self.now + world.rng.uniform(0, 3 * GRACE), request))
            return Unknown("timed out")
        in_time = not world.limit_in_doubt()
        reply = super().submit(request)
        require(not (in_time and isinstance(reply, Rejected)), f"a limit was exceeded: {reply}")
        world.step()
        return Unknown("timed out") if world.happens("reply lost", 0.1) else reply

    def deliver_delayed(self):
        for late in [each for each in self.delayed if each[0] <= self.now]:
            self.delayed.remove(late)
            Simulated.submit(self, late[1])

    def poll(self, ours=()):
        self.world.step()
        if self.world.happens("poll fails", 0.15):
            raise SchedulerError("no answer")
        return super().poll(ours)

    def outcomes(self, refs):
        if self.world.happens("accounting fails", 0.3):
            raise SchedulerError("no answer")
        return super().outcomes(refs)

    def cancel(self, refs):
        if self.world.happens("cancel fails", 0.3):
            raise SchedulerError("no answer")
        super().cancel(refs)


class World:
    def __init__(self, seed, home):
        self.rng, self.home = random.Random(seed), home
        self.faults = collections.Counter()
        self.stormy, self.in_tuiplan, self.disk_full = True, False, False
        self.host, self.skew = "login1", 0
        self.file = parse_machine_file(
            MACHINE.format(
                grace=GRACE, limit=self.rng.choice((2, 3, 5)), running=self.rng.choice((2, 4))
            ),
            "the test's",
        )
        self.cluster = Flaky(self, simulated_machine(self.file))
        self.tickers = {}
        self.commands, self.parents = {}, {}  # by task; by command
        self.successes = {}  # a command -> when its first attempt that could succeed would end
        self.given, self.acknowledged = {}, set()
        self.finished, self.starts = set(), collections.Counter()
        self.seen_to_start = set()
        self.asked_again, self.cancelled = set(), set()
        self.stray_until = 0

    # Faults.

    def happens(self, fault, chance):
        hit = self.stormy and self.rng.random() < chance
        self.faults[fault] += hit
        return hit

    def step(self):
        """Any write, commit or call to the scheduler can be the process's last."""
        if self.in_tuiplan and self.happens("crash", 0.004):
            raise Crash

    def writing(self):
        self.step()
        if self.in_tuiplan and self.disk_full:
            raise OSError(errno.ENOSPC, "No space left on device")

    @contextlib.contextmanager
    def patched(self):
        world, create, transaction, claim = (
            self,
            files.create,
            Store.transaction,
            jobdir.read_claim,
        )

        def faulty_create(path, lines):
            world.writing()
            made = create(path, lines)
            world.step()
            return made

        @contextlib.contextmanager
        def faulty_transaction(store, **options):
            outermost = not store._connection.in_transaction
            with transaction(store, **options):
                yield
                if outermost and world.in_tuiplan and world.disk_full:
                    raise StoreError("database or disk is full")
                if outermost:
                    world.step()
            if outermost:
                world.step()

        def late_claim(directory):
            return (
                None
                if world.in_tuiplan and world.happens("claim shown late", 0.1)
                else claim(directory)
            )

        def publish_at_times(store):
            """Where a daemon runs, a command leaves that to it, and it may be minutes."""
            if not world.happens("copy not published", 0.8):
                store.publish()

        caches, schema = Caches(self), database.schema() | {"900_watch": lifecycles.TRIGGERS}
        with (
            mock.patch.object(database, "schema", lambda: schema),
            mock.patch.object(files, "listed", caches.listed),
            mock.patch.object(files, "read_lines", caches.read_lines),
            mock.patch.object(access.Owned, "publish_unless_ticking", publish_at_times),
            mock.patch.object(files, "create", faulty_create),
            mock.patch.object(jobdir, "read_claim", late_claim),
            mock.patch.object(Store, "transaction", faulty_transaction),
            mock.patch.object(ownership, "this_host", lambda: world.host),
            mock.patch.object(access, "_PUBLISHING_TAKES", 0),
        ):
            yield

    def limit_in_doubt(self):
        """Nobody can count a job that surfaces after its grace, or just after a poll."""
        return self.cluster.now <= self.stray_until or bool(self.cluster.delayed)

    # What runners do.

    def behaviour(self, entry, _host):
        seconds, failures = self.given[entry["command"]]
        task = entry["command"]
        require(task not in self.finished, f"{task} ran again after it had finished")
        setup = entry.get("setup", {})
        once = (
            not setup.get("restartable", True)
            and self.starts[task]
            and task not in self.asked_again
        )
        require(
            not (once and task in self.seen_to_start), f"{task} is not restartable, and ran again"
        )
        now = self.cluster.now
        for own in self.cluster.live.values():
            for runner in own.runners:
                require(entry["task"] not in runner.running, f"{task} has two live attempts")
        for parent in self.parents[task]:
            is_done = self.successes.get(parent, math.inf) <= now + 1e-3
            require(is_done, f"{task} started before its parent {parent} was done")
        self.commands[entry["task"]] = task
        self.starts[task] += 1
        if self.starts[task] > failures:
            self.successes.setdefault(task, now + seconds)
        return SimOutcome(seconds, int(self.starts[task] <= failures), f"{task}\n")

    def note_records(self, data):
        """They can now be read."""
        for line in data.splitlines(keepends=True):
            record = json.loads(line) if line.endswith(b"\n") else {}
            command = self.commands.get(record.get("task"))
            if record.get("e") == "start":
                self.seen_to_start.add(command)
            if record.get("outcome") == "done" and command not in self.cancelled:
                self.finished.add(command)

    def a_running_job(self):
        running = [own for own in self.cluster.live.values() if own.runners]
        return self.rng.choice(running) if running else None

    def fail_a_node(self):
        if own := self.a_running_job():
            self.cluster.end(own, JobState.FAILED, "a node failed")
            self.cluster.disk.lose_unsynced(own.request.directory)

    def kill_a_runner(self):
        """Its job goes on while it has others."""
        if own := self.a_running_job():
            self.rng.choice(own.runners).die()
            if all(runner.left for runner in own.runners):
                self.cluster.end(own, JobState.FAILED)

    # What tuiplan and its user do.

    @contextlib.contextmanager
    def process(self):
        self.in_tuiplan = True
        try:
            yield
        except (Crash, Deposed):
            if ticker := self.tickers.pop(self.host, None):
                ticker.store.close()
        except (StoreError, OSError):
            require(self.disk_full, "an error with no cause")
        finally:
            self.in_tuiplan = False

    def tick(self, take_over=False):
        with self.process():
            if self.host not in self.tickers:
                self.tickers[self.host] = Ticker(
                    self.home, "daemon", scheduler=self.cluster, file=self.file, take_over=take_over
                )
            self.tickers[self.host].tick(self.cluster.now + self.skew)
            broken = lifecycles.broken_facts(self.tickers[self.host].store)
            require(not broken, broken)

    def new_task(self, command, group, after=()):
        rng = self.rng
        seconds, restartable = rng.uniform(20, 500), rng.random() < 0.9
        self.given[command] = seconds, rng.choice((0, 0, 0, 0, 0, 1, 1, 2)) if restartable else 0
        self.parents[command] = [
            each for each in self.given if each != command and {each, each.split()[0]} & set(after)
        ]
        needs = Needs(group=group, threads=rng.choice((1, 1, 2)), after=after)
        setup = Setup(retries=int(restartable), restartable=restartable)
        return Task(command, command, rng.choice((None, seconds, seconds / 3)), needs, setup)

    def add(self):
        """A group, some of whose tasks follow others; and perhaps a few that follow all of it."""
        rng, new = self.rng, []
        group = f"g{len(self.given)}"
        groups = sorted({command.split()[0] for command in self.acknowledged} - {"made"})
        first = (rng.choice(groups),) if groups and rng.random() < 0.3 else ()
        for at in range(rng.randint(3, 14)):
            after = (rng.choice(new).name,) if new and rng.random() < 0.2 else first
            new.append(self.new_task(f"{group} {at}", group, after))
        for at in range(rng.choice((0, 0, 1, 3))):
            new.append(self.new_task(f"{group}-merge {at}", f"{group}-merge", (group,)))
        action = replace(requests.adding_of(new, group, self.cluster.now), origin=ORIGIN)
        with self.process():
            requests.perform(self.home, action, patience=0)
            self.acknowledged |= {task.command for task in new}

    def change_a_task(self):
        with contextlib.closing(access.read(self.home)) as store:
            found = list(tasks.listed(store, Selection()))
        if not found or any(self.home.inbox.glob("*.json")):
            return
        task = self.rng.choice(found)
        self.may_run_again(task)
        with self.process():
            for kind in self.rng.choice(((Cancel,), (Resubmit,), (Cancel, Resubmit))):
                requests.perform(self.home, kind(at=self.cluster.now, tasks=[task.id]), patience=0)

    def revise(self):
        """As `make` does: a task is replaced, and another is new but need not run."""
        with contextlib.closing(access.read(self.home)) as store:
            found = [each for each in tasks.listed(store, Selection()) if each.group != "made"]
            if not found or any(self.home.inbox.glob("*.json")):
                return
            old = self.rng.choice(found)
            task = tasks.as_given(store, old.id)
        made = self.new_task(f"made {len(self.given)}", "made")
        self.finished.add(made.command)
        self.successes[made.command] = self.cluster.now
        self.may_run_again(old)
        edited = replace(task, setup=replace(task.setup, environment={"V": str(len(self.given))}))
        given = replace(requests.adding_of([edited, made], "edit", self.cluster.now), origin=ORIGIN)
        action = Revise(at=given.at, tasks=given, ids=[old.id, 0], made=[1], redo=[old.id])
        with self.process():
            requests.perform(self.home, action, patience=0)
            self.acknowledged.add(made.command)

    def may_run_again(self, task):
        """Whether a change lands before or after an attempt under way is anybody's guess."""
        self.cancelled.add(task.command)
        self.asked_again.add(task.command)
        self.finished.discard(task.command)

    def trouble(self):
        cluster = self.cluster
        self.disk_full = self.happens("disk full", 0.5 if self.disk_full else 0.03)
        if self.happens("clock moved", 0.02):
            self.skew = self.rng.choice((0, -1, 1)) * self.rng.choice((90, 3600, 86400))
            cluster.disk.show(math.inf)  # a jump uses up the grace, which is all that they have
        if self.happens("node failed", 0.05):
            self.fail_a_node()
        if self.happens("runner killed", 0.03):
            self.kill_a_runner()
        if self.happens("job cancelled by the user", 0.02) and cluster.live:
            job = self.rng.choice(list(cluster.live.values())).report
            Simulated.cancel(cluster, [JobRef(job.name, job.scheduler_id)])
        if self.happens("the user's own job", 0.05):
            cluster.submit_own("mine", "batch", 1, 1, 600, 300)
            self.stray_until = max(self.stray_until, cluster.now + 5)
        if self.happens("task cancelled or resubmitted", 0.05):
            self.change_a_task()
        if self.happens("task replaced", 0.04):
            self.revise()
        if self.happens("take-over", 0.02):
            self.take_over()
        if self.happens("database damaged", 0.01):
            self.damage_the_database()

    def take_over(self):
        old, self.host = self.host, "login2" if self.host == "login1" else "login1"
        if stale := self.tickers.pop(self.host, None):
            stale.store.close()
        while not access.is_ours(self.home):
            self.disk_full = False
            self.tick(take_over=True)
        new, self.host = self.host, old
        if old in self.tickers:  # the old owner wakes up
            self.tick()
        self.host = new

    def damage_the_database(self):
        for ticker in self.tickers.values():
            ticker.store.close()
        self.tickers.clear()
        if (path := self.home.databases / ownership.current_claim(self.home).database).exists():
            path.write_bytes(b"rubbish" * 1000)
        self.disk_full = False
        while self.host not in self.tickers or settings.RECOVERING.read(
            self.tickers[self.host].store
        ):
            self.tick()

    def advance(self, seconds):
        self.cluster.advance(self.cluster.now + seconds)
        if self.cluster.delayed:
            self.stray_until = self.cluster.now + 2 * GRACE
        self.cluster.deliver_delayed()
        self.cluster.disk.show(self.cluster.now)

    def run(self):
        self.add()
        for _ in range(self.rng.randint(15, 40)):
            self.tick()
            self.advance(self.rng.choice((5, 30, 70, 110)))
            if self.rng.random() < 0.08:
                self.add()
            if ownership.current_claim(self.home):
                self.trouble()
        self.stormy = self.disk_full = False
        for _ in range(400):
            self.tick()
            store = self.tickers[self.host].store
            counts = tasks.counts(store)
            if submission.is_at_a_standstill(store):
                requests.perform(self.home, Resume(at=self.cluster.now))
            elif not any(
                counts[state] for state in ("pending", "queued", "running")
            ) and not jobs.watched(store):
                return self.check(store)
            self.advance(110)
        raise Violation(f"the work does not end: {counts}, {submission.waiting_because(store)}")

    def check(self, store):
        found = list(tasks.listed(store, Selection()))
        commands = collections.Counter(task.command for task in found)
        require(self.acknowledged <= commands.keys(), "an acknowledged task is lost")
        require(max(commands.values(), default=1) == 1, "a task was added twice")
        require(
            collections.Counter(task.state for task in found)
            == +collections.Counter(tasks.counts(store)),
            "the counts are wrong",
        )
        for task in found:
            if task.command not in self.asked_again:
                require(
                    (task.state == "done") == (task.command in self.finished),
                    f"{task} but its journal says otherwise",
                )
                require(task.state != "cancelled", f"nobody cancelled {task}")
                given_up = task.state == "failed" and "not restartable" not in task.reason
                require(
                    not given_up or self.given[task.command][1] > 1,
                    f"{task} spent a retry that it should not have",
                )
            attempts = tasks.attempts(store, task.id)
            require(
                task.attempts == len(attempts) <= self.starts[task.command],
                f"{task} has wrong attempts",
            )
            require(
                all(attempt.outcome for attempt in attempts), f"{task} has an attempt with no end"
            )
        self.check_accounts(store)

    def check_accounts(self, store):
        machine = simulated_machine(self.file)
        grid = Series([(0, 100)])
        by = reports.several(store, machine, grid, ("job", "group"), -float("inf"))
        for report in by.values():
            parts = sum(row["hs06_seconds"] or 0 for row in report.rows)
            require(
                abs(parts - (report.total["hs06_seconds"] or 0)) < 1e-3, "the parts do not add up"
            )
        charged = {row["name"]: row["core_hours"] for row in by["job"].rows}
        for own in self.cluster.past:
            job = own.report
            if own.request and job.started is not None and job.ended > job.started:
                true = job.cores * (job.ended - job.started) / 3600
                stored = jobs.named(store, job.name)
                require(stored is not None, f"{job} is not on record")
                exact = stored.exit_code is not None  # the scheduler's own record was got
                require(
                    not exact or abs(charged[job.name] - true) < 1e-6,
                    f"{job} is charged {charged.get(job.name)}",
                )


def simulate(seed, *, tell=False):
    """Returns the faults that happened. Raises Violation if an invariant was broken."""
    with throw_away_home() as home:
        world = World(seed, home)
        try:
            with world.patched():
                world.run()
        except Violation as violation:
            raise Violation(f"seed {seed}: {violation}") from violation
        finally:
            for ticker in world.tickers.values():
                with contextlib.suppress(TuiplanError):
                    for _, at, *_, text in reversed(ticker.store.events(500) if tell else []):
                        print(f"{at - START:8.0f} {text}")
                ticker.store.close()
    return world.faults


if __name__ == "__main__":
    first, *last = map(int, sys.argv[1:])
    total, violations = collections.Counter(), 0
    for each in range(first, last[0] if last else first + 1):
        try:
            total += simulate(each, tell=not last)
        except Exception as error:
            violations += 1
            print(f"seed {each}: {error!r}"[:400], flush=True)
            if not last:
                raise
    print(f"{violations} violations; faults: {dict(total)}")
    sys.exit(bool(violations))
