"""A runner: it starts the tasks that it claims, watches them, and leaves when none is left."""

import contextlib
import math
import os
import select
import signal
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tuiplan.protocol import jobdir, samples
from tuiplan.protocol.jobdir import Header, Record
from tuiplan.runner.cluster.preemption import PreemptionStep
from tuiplan.runner.dispatch.dispatcher import Start
from tuiplan.runner.dispatch.work_source import WorkSource
from tuiplan.runner.env.environment import JobEnvironment
from tuiplan.runner.env.sharing import NeedsOwnJob
from tuiplan.runner.env.surroundings import OwnSurroundings, Surroundings
from tuiplan.runner.journal import Journal
from tuiplan.runner.node.host import Host
from tuiplan.runner.start import shell
from tuiplan.runner.start.starter import Starter
from tuiplan.runner.task import slices
from tuiplan.runner.task.attempt import Attempt
from tuiplan.runner.task.endings import STOP_SIGNALS, Endings
from tuiplan.runner.task.memory_watch import MemoryWatch
from tuiplan.runner.task.verdict import JOB_ENDED, TIME_WAS_UP, Verdict
from tuiplan.runner.use.probes import REPORT_EVERY
from tuiplan.runner.use.sampler import Sampler

if TYPE_CHECKING:
    from tuiplan.runner.tracking.attempt_files import AttemptFiles
    from tuiplan.runner.tracking.tracker import Tracker

_NAME_FILES = frozenset(("inputs", "outputs", "also_reads"))
_MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
_SHORTEST_SLEEP, _LONGEST_SLEEP = 0.02, 0.25  # seconds
_INTERVALS = {"attempts": 0.1, "control": 1, "use": REPORT_EVERY}  # seconds between looks at each
_FIRST_SAMPLE = 5  # seconds after the runner's start
_LAST_MOMENT = 1.5  # seconds past the deadline, which is at least 3 before the wall
_ALL_ARE_SIGNALLED = 0.3  # seconds, from the first process of a job to the last
_SYNC_WITH_ROOM = 0.3  # seconds; the daemon may have work that waits for what has just ended


class Runner:
    def __init__(
        self,
        directory: str,
        header: Header,
        node: int,
        job: JobEnvironment,
        hosts: list[str],
        deadline: float | None,
    ) -> None:
        cores = header["share_cores"][node] if "share_cores" in header else header["shape"]["cores"]
        workers = len(hosts) * cores
        self._host = Host(workers, last_resort=directory)
        self._guard = self._host.guard
        self._header = header
        self._hosts = hosts
        self._journal = Journal(directory, node, workers)
        self._journal.record(**jobdir.hello(header, hosts[0], deadline))
        self._journal.flush(sync=True)
        self._work = WorkSource(directory, header, node, self._journal)
        self._dispatcher = self._work.dispatcher
        self._surroundings = Surroundings(directory, header, job, hosts, self._host)
        self._starter = Starter(
            directory, header, self._work.origins, self._host, self._surroundings, workers
        )
        self._memory = MemoryWatch(header["memory_limit"])
        self._sampler = Sampler(directory, header, {**job["job"], **os.environ}, hosts)
        self._preemption = PreemptionStep(header)
        # Kept on the monotonic clock, which no correction of the time of day moves.
        self._last_turn = time.monotonic()
        self._deadline = self._last_turn + (deadline - time.time() if deadline else math.inf)
        self._attempts: dict[int, Attempt] = {}  # by the pid of its first process
        self._pipes: dict[int, Attempt] = {}
        self._endings = Endings()
        self._poller = select.poll()
        self._intervals = _INTERVALS | {"alive": min(header["alive_every"], samples.EVERY)}
        self._due = {"alive": self._last_turn + min(header["alive_every"], _FIRST_SAMPLE)}
        self._ending: str | None = None  # why it starts no more tasks
        self._wound_up = False
        self._woken, self._waker = os.pipe()  # a signal or another thread wakes the loop by it
        self._tracker: Tracker | None = None  # made for the first task that names files

    def run(self) -> None:
        self._catch_signals()
        while True:
            self._watch(now := time.monotonic())
            self._start_tasks(now)
            if self._dispatcher.has_room:
                written = self._journal.flush(within=_SYNC_WITH_ROOM)
            else:
                written = self._journal.flush()
            is_over = self._ending or (written and now >= self._work.leaves_at)
            is_preparing = self._tracker and self._tracker.holds_tasks
            if is_over and not (self._attempts or self._endings or is_preparing):
                break
            self._wait(now)
            self._reap()
        self._preemption.end()
        self._starter.interpreters.make_room()
        self._surroundings.scratch.remove()
        self._host.remove_files()
        self._say_bye()
        if self._tracker:
            self._tracker.close()

    def _wait(self, now: float) -> None:
        """Sleep until there is something to do, and read the output that has come."""
        due = min(self._endings.next_due, self._memory.next_look)
        sleep = min(_LONGEST_SLEEP, max(_SHORTEST_SLEEP, due - now))
        if self._journal.is_backed_up:  # so tasks wait at their pipes, and nothing is dropped
            time.sleep(sleep)
            return
        for pipe, _ in self._poller.poll(1000 * sleep):
            if pipe == self._woken:
                os.read(self._woken, 4096)
            elif not self._pipes[pipe].read(pipe):
                self._close_pipe(pipe)

    def _wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._waker, b"\0")

    def _catch_signals(self) -> None:
        def go_on(*_: object) -> None:
            self._endings.continued_at = time.monotonic()

        os.set_blocking(self._waker, False)
        self._poller.register(self._woken, select.POLLIN)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGCONT, go_on)
        for number in STOP_SIGNALS:
            signal.signal(number, self._note_signal)
        signal.signal(signal.SIGXCPU, lambda *_: None)  # it takes on a task's limits for a moment

    def _note_signal(self, *_: object) -> None:
        self._endings.signalled_at = min(self._endings.signalled_at, time.monotonic())

    @property
    def _signalled(self) -> bool:
        return self._endings.signalled_at < math.inf

    def _say_bye(self) -> None:
        if self._sampler.energy:
            self._show_life(time.monotonic())
        self._work.say_bye(self._ending)
        while not self._journal.flush(sync=True):
            if self._signalled or time.monotonic() >= self._deadline or self._journal.is_deleted:
                sys.exit(f"tuiplan: cannot write the journal: {self._journal.error}")
            time.sleep(1)
        self._journal.close()

    def _is_due(self, what: str, now: float) -> bool:
        due = now >= self._due.get(what, 0)
        if due:
            self._due[what] = now + self._intervals[what]
        return due

    def _watch(self, now: float) -> None:
        self._allow_for_suspension(now)
        if not self._wound_up and (self._signalled or now >= self._deadline):
            self._wind_up(wall=now >= self._deadline - 1)
        for end in self._endings.judged(now):
            self._conclude(end)
        self._work.report()
        self._memory.look_if_due(now)
        if not self._is_due("attempts", now):
            return
        self._obey_requests()
        cancelled = []
        if self._dispatcher.holds_tasks and self._is_due("control", now):
            cancelled = self._work.read_control()
        if self._tracker:
            for start in self._tracker.withdraw(cancelled if self._may_start() else None):
                self._give_up(start)
        for attempt in self._attempts.values():
            if attempt.entry["task"] in cancelled:
                attempt.stop(Verdict("cancelled", "cancelled"))
            if now >= attempt.warn_at:
                self._warn(attempt, now)
            attempt.watch(now)
        if self._is_due("alive", now):
            self._show_life(now)
        elif self._is_due("use", now):
            self._sampler.look(self._attempts.values(), now)

    def _show_life(self, now: float) -> None:
        self._memory.look(now)
        self._sampler.look(self._attempts.values(), now)
        self._journal.record(**self._sampler.figures(now) | {"e": "alive"})
        if self._journal.is_deleted:  # so nobody would learn what became of more tasks
            self._ending = self._ending or "its job's record of tasks was deleted from the home"

    def _obey_requests(self) -> None:
        for request in self._surroundings.stand_ins.take_requests():
            for attempt in self._attempts.values():
                if (attempt.entry["task"], attempt.entry["attempt"]) == request[:2]:
                    attempt.obey(request)

    def _allow_for_suspension(self, now: float) -> None:
        before, self._last_turn = self._last_turn, now
        if self._endings.continued_at > before and now - before > 4 * _LONGEST_SLEEP:
            for attempt in self._attempts.values():
                attempt.began += now - before
            if self._header["traits"].get("suspension_stops_clock"):
                self._deadline += now - before
                for attempt in self._attempts.values():
                    attempt.warn_at += now - before

    def _warn(self, attempt: Attempt, now: float) -> None:
        kill_at = min(self._deadline, now + attempt.entry["checkpoint"]) + _LAST_MOMENT
        reason = JOB_ENDED.reason if self._signalled else "its job's time was nearly up"
        attempt.warn(reason, kill_at, self._guard.saw_term or self._preemption.came_to(attempt))

    def _wind_up(self, wall: bool) -> None:
        self._reap()
        self._wound_up = True
        verdict = TIME_WAS_UP if wall else JOB_ENDED
        self._ending = verdict.reason
        for attempt in self._attempts.values():
            if "checkpoint" in attempt.entry and not wall:
                attempt.warn_at = min(attempt.warn_at, time.monotonic() + _ALL_ARE_SIGNALLED)
                continue
            if attempt.exited is None and not attempt.evidence.stopped:
                attempt.met_the_wall = wall
            attempt.stop(verdict, kill_after=_LAST_MOMENT)

    def _may_start(self) -> bool:
        return not (self._ending or self._signalled or self._journal.error)

    def _start_tasks(self, now: float) -> None:
        if not self._may_start():
            return
        self._dispatcher.set_memory_aside(self._memory.overdrawn_mb)
        for start, files in self._ready_to_start(now):
            self._start(start, files)
            if not self._may_start():
                return

    def _ready_to_start(self, now: float) -> "Iterator[tuple[Start, AttemptFiles | None]]":
        """Yield what can start at once. A task that names files waits until they are known."""
        if self._tracker:
            yield from self._tracker.prepared()
        for start in self._work.starts(now, lambda: self._deadline - time.monotonic()):
            if _NAME_FILES.isdisjoint(start.entry.get("setup", ())):
                yield start, None
                continue
            if not self._tracker:  # its imports would cost every other runner 3 MB
                from tuiplan.runner.tracking.tracker import Tracker

                self._tracker = Tracker(self._header["home"], self._dispatcher.cores, self._wake)
            self._tracker.prepare(start, self._work.origins[start.entry["origin"]])

    def _start(self, start: Start, files: "AttemptFiles | None") -> None:
        entry, choice = start
        time_left = self._deadline - time.monotonic()
        origin = self._work.origins[entry["origin"]]
        try:
            surroundings = OwnSurroundings(self._surroundings, start, origin, time_left)
        except NeedsOwnJob as reason:
            self._give_up(start, alone=str(reason))
            return
        record = start.record()
        if len(self._hosts) > 1:
            record["host"] = self._hosts[choice.places[0].node]
        self._journal.record(**record)
        if files:
            self._journal.record(**files.record_of_start())
        # A task that must not run twice is on record before it can have any effect.
        if not self._journal.flush(sync=not entry.get("setup", {}).get("restartable", True)):
            self._give_up(start)
            return
        try:
            started = self._starter.start(
                start, surroundings, files.clear if files else lambda: None
            )
        except (OSError, ValueError) as error:
            self._dispatcher.release(start, "failed")
            self._conclude(_could_not_start(start, error))
            return
        attempt = Attempt(start, started, self._journal, self._header)
        if files:
            for remark in files.remarks:
                attempt.remark(remark)
        if "checkpoint" in entry:
            attempt.warn_at = attempt.began + slices.until_warning(entry, time_left)
            self._preemption.listen()
        self._attempts[attempt.tree.leader] = attempt
        self._guard.groups[choice.worker] = attempt.tree.leader
        self._memory.add(attempt)
        for pipe in attempt.pipes:
            self._pipes[pipe] = attempt
            self._poller.register(pipe, select.POLLIN)

    def _give_up(self, start: Start, *, alone: str | None = None) -> None:
        """Undo an attempt whose own command has not run."""
        if self._tracker:
            self._tracker.forget(start.entry["task"])
        self._dispatcher.release(start)
        self._dispatcher.hand_back(start.entry["task"], alone=alone)
        self._work.report()

    def _close_pipe(self, pipe: int) -> None:
        self._poller.unregister(pipe)
        os.close(pipe)
        del self._pipes.pop(pipe).pipes[pipe]

    def _reap(self) -> None:
        for pid, status, usage in self._host.descendants.reap():
            if attempt := self._attempts.get(pid):
                cpu, rss_mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / _MAXRSS_PER_MB
                attempt.note_exit(os.waitstatus_to_exitcode(status), cpu, rss_mb, usage.ru_minflt)
            elif self._preemption.has_come(pid, status):
                self._note_signal()
        exited = [attempt for attempt in self._attempts.values() if attempt.exited is not None]
        if not exited:
            return
        # Whatever an attempt has done or suffered is known before it is judged.
        now = time.monotonic()
        self._obey_requests()
        self._memory.explain_kills()
        for attempt in exited:
            if attempt.is_over(now, must_hurry=self._wound_up) and self._knows_files_of(attempt):
                self._finish(attempt, attempt.exited or now)

    def _knows_files_of(self, attempt: Attempt) -> bool:
        if not self._tracker:
            return True
        with_checksums = attempt.may_be_done and not self._wound_up
        task, evidence = attempt.entry["task"], attempt.evidence
        return self._tracker.has_looked_after(task, evidence, with_checksums=with_checksums)

    def _finish(self, attempt: Attempt, exited: float) -> None:
        for pipe in list(attempt.pipes):
            attempt.drain(pipe)
            self._close_pipe(pipe)
        end = attempt.close()
        self._sampler.finish(attempt, end)
        self._record_modules(attempt)
        del self._attempts[attempt.tree.leader]
        self._guard.groups[attempt.start.choice.worker] = 0
        self._memory.remove(attempt)
        if attempt.evidence.step_was_refused:
            self._ending = self._ending or "it reached Slurm's limit on job steps"
        if attempt.was_not_launched:
            self._give_up(attempt.start)
            return
        # An exception is a call's answer, and no sign of a bad node.
        outcome = None if attempt.returned and end["outcome"] == "failed" else end["outcome"]
        self._dispatcher.release(attempt.start, outcome, max(0, exited - attempt.began))
        if end["outcome"] in ("done", "failed"):
            self._endings.hold(end, exited, may_have_saved="checkpoint" in attempt.entry)
        else:
            self._conclude(end)

    def _record_modules(self, attempt: Attempt) -> None:
        entry = attempt.entry
        usual = self._work.origins[entry["origin"]]["environment"].get(shell.MODULES)
        if (loaded := attempt.modules or "") != (usual or ""):
            self._journal.record(
                e="modules", task=entry["task"], attempt=entry["attempt"], loaded=loaded
            )

    def _conclude(self, end: Record) -> None:
        if self._tracker and (left := self._tracker.conclude(end)):
            self._journal.record(**left)
        self._dispatcher.conclude(end)


def _could_not_start(start: Start, error: Exception) -> Record:
    where = f": {error.filename}" if isinstance(error, OSError) and error.filename else ""
    return {
        **start.end_record(),
        "outcome": "failed",
        "exit_code": 127 if isinstance(error, FileNotFoundError) else 126,
        "reason": f"could not start: {getattr(error, 'strerror', error)}{where}",
    }
