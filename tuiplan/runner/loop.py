"""A runner: it starts the tasks that it claims, watches them, and leaves when none is left."""

import contextlib
import math
import os
import select
import signal
import sys
import time
from functools import partial

from tuiplan.protocol import jobdir
from tuiplan.protocol.jobdir import Header, Record
from tuiplan.runner import groups, memory, slices
from tuiplan.runner.attempt import Attempt
from tuiplan.runner.dispatcher import Start
from tuiplan.runner.endings import JOB_WAS_ENDED, KILLED, STOP_SIGNALS, Endings
from tuiplan.runner.environment import JobEnvironment
from tuiplan.runner.guard import Guard
from tuiplan.runner.journal import Journal
from tuiplan.runner.notice import Notice
from tuiplan.runner.process import Starter
from tuiplan.runner.scratch import Scratch
from tuiplan.runner.share import Share

_LINGER = 2.0  # for output from what a task left running
_MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
_LONGEST_SLEEP = 0.25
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
        shape = header["shape"]
        workers = len(hosts) * header.get("share_cores", [shape["cores"]] * (node + 1))[node]
        self._scratch = Scratch(directory)
        self._guard = Guard(workers, self._scratch.remove)
        self._header = header
        self._hosts = hosts
        self._journal = Journal(directory, node, workers)
        self._journal.record(e="hello", version=jobdir.VERSION, host=hosts[0], deadline=deadline)
        self._journal.flush(sync=True)
        self._share = Share(directory, header, node, self._journal)
        self._dispatcher = self._share.dispatcher
        self._starter = Starter(
            directory, header, job, hosts, self._share.origins, self._scratch, workers
        )
        self._notice = Notice(header)
        # Kept on the monotonic clock, which no correction of the time of day moves.
        self._looked = time.monotonic()
        self._deadline = self._looked + (deadline - time.time() if deadline else math.inf)
        self._attempts: dict[int, Attempt] = {}  # by pid
        self._pipes: dict[int, Attempt] = {}
        self._endings = Endings()
        self._poller = select.poll()
        self._due: dict[str, float] = {"alive": self._looked + 60}
        self._kills = memory.kills_for_memory()
        self._ending: str | None = None  # why it starts no more tasks
        self._wound_up = False

    def run(self) -> None:
        woken = self._catch_signals()
        while True:
            self._look_around(now := time.monotonic())
            self._start_tasks(now)
            if self._dispatcher.has_room:
                written = self._journal.flush(within=_SYNC_WITH_ROOM)
            else:
                written = self._journal.flush()
            is_over = self._ending or (written and now >= self._share.leaves_at)
            if is_over and not (self._attempts or self._endings):
                break
            sleep = min(_LONGEST_SLEEP, max(0.02, self._endings.next_due - now))
            for pipe, _ in self._poller.poll(1000 * sleep):
                if pipe == woken:
                    os.read(woken, 4096)
                elif not self._pipes[pipe].read(pipe):
                    self._close_pipe(pipe)
            self._reap()
        self._notice.end()
        self._scratch.remove()
        self._say_bye()

    def _catch_signals(self) -> int:
        """Returns the pipe by which a signal wakes the loop."""

        def go_on(*_: object) -> None:
            self._endings.continued_at = time.monotonic()

        woken, waker = os.pipe()
        os.set_blocking(waker, False)
        self._poller.register(woken, select.POLLIN)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGCONT, go_on)
        for number in STOP_SIGNALS:
            signal.signal(number, self._note_signal)
        signal.signal(signal.SIGXCPU, lambda *_: None)  # it takes on a task's limits for a moment
        return woken

    def _note_signal(self, *_: object) -> None:
        self._endings.signalled_at = min(self._endings.signalled_at, time.monotonic())

    @property
    def _signalled(self) -> bool:
        return self._endings.signalled_at < math.inf

    def _say_bye(self) -> None:
        self._share.say_bye(self._ending)
        while not self._journal.flush(sync=True):
            if self._signalled or time.monotonic() >= self._deadline:
                sys.exit(f"tuiplan: cannot write the journal: {self._journal.error}")
            time.sleep(1)
        self._journal.close()

    def _every(self, seconds: float, what: str, now: float) -> bool:
        due = now >= self._due.get(what, 0)
        if due:
            self._due[what] = now + seconds
        return due

    def _look_around(self, now: float) -> None:
        self._allow_for_suspension(now)
        if not self._wound_up and (self._signalled or now >= self._deadline):
            self._wind_up(wall=now >= self._deadline - 1)
        for end in self._endings.judged(now):
            self._dispatcher.conclude(end)
        self._share.report()
        if not self._every(0.1, "watch", now):
            return
        cancelled = []
        if self._dispatcher.holds_tasks and self._every(1, "control", now):
            cancelled = self._share.read_control()
        for attempt in self._attempts.values():
            if attempt.task in cancelled:
                attempt.stop("cancelled", "cancelled")
            if now >= attempt.warn_at:
                self._warn(attempt, now)
            attempt.watch(now)
        if self._every(2, "memory", now):
            self._watch_memory()
        if self._every(60, "alive", now):
            self._journal.record(e="alive")

    def _allow_for_suspension(self, now: float) -> None:
        looked, self._looked = self._looked, now
        if self._endings.continued_at > looked and now - looked > 4 * _LONGEST_SLEEP:
            for attempt in self._attempts.values():
                attempt.began += now - looked
            if self._header["traits"].get("suspension_stops_clock"):
                self._deadline += now - looked
                for attempt in self._attempts.values():
                    attempt.warn_at += now - looked

    def _warn(self, attempt: Attempt, now: float) -> None:
        kill_at = min(self._deadline, now + attempt.start.entry["checkpoint"]) + _LAST_MOMENT
        reason = JOB_WAS_ENDED if self._signalled else "its job's time was nearly up"
        attempt.warn(reason, kill_at, self._guard.saw_term or self._notice.came_to(attempt))

    def _wind_up(self, wall: bool) -> None:
        self._reap()
        self._wound_up = True
        self._ending = "the job's time was up" if wall else JOB_WAS_ENDED
        for attempt in self._attempts.values():
            if attempt.warn_at < math.inf and not wall:
                attempt.warn_at = min(attempt.warn_at, time.monotonic() + _ALL_ARE_SIGNALLED)
                continue
            if attempt.exited is None and "outcome" not in attempt.end:
                attempt.end["wall"] = wall
            attempt.stop("interrupted", self._ending, kill_after=_LAST_MOMENT)

    def _watch_memory(self) -> None:
        """Stop the task that is furthest over its booking, before the scheduler kills them all."""
        running = {pid: each for pid, each in self._attempts.items() if "outcome" not in each.end}
        used = groups.members(running) if running else {}
        for pid, processes in used.items():
            running[pid].note_use(processes)
        limit = 0.95 * (self._header["memory_limit"] or math.inf)
        if sum(each.resident_mb for group in used.values() for each in group.values()) < limit:
            return
        own = {
            group: sum(memory.own_share(pid, each.resident_mb) for pid, each in processes.items())
            for group, processes in used.items()
        }
        worst = max(own, key=lambda pid: own[pid] - running[pid].booked_mb)
        attempt = running[worst]
        if sum(own.values()) >= limit and own[worst] > attempt.booked_mb:
            attempt.end["mem"] = attempt.booked_mb
            reason = f"used {own[worst]:.0f} MB of memory, and was booked {attempt.booked_mb} MB"
            attempt.stop("memory", reason, kill_after=0)

    def _may_start(self) -> bool:
        return not (self._ending or self._signalled or self._journal.error)

    def _start_tasks(self, now: float) -> None:
        if not self._may_start():
            return
        for start in self._share.starts(now, lambda: self._deadline - time.monotonic()):
            self._start(start)
            if not self._may_start():
                return

    def _start(self, start: Start) -> None:
        entry, choice = start
        record = start.record()
        if len(self._hosts) > 1:
            record["host"] = self._hosts[choice.places[0].node]
        self._journal.record(**record)
        # A task that must not run twice is on record before it can have any effect.
        if not self._journal.flush(sync=not entry.get("setup", {}).get("restartable", True)):
            self._give_up(start)
            return
        time_left = self._deadline - time.monotonic()
        try:
            started = self._starter.start(entry, choice, time_left)
        except (OSError, ValueError) as error:
            self._dispatcher.release(start, "failed")
            self._dispatcher.conclude(_could_not_start(start, error))
            return
        refusal = self._header["traits"].get("out_of_launches", "") if started.is_launched else ""
        attempt = Attempt(
            start, started, self._journal, self._header["max_output"], refusal.encode()
        )
        if "checkpoint" in entry:
            attempt.warn_at = attempt.began + slices.until_warning(entry, min(time_left, 1e12))
            self._notice.listen()
        self._attempts[attempt.pid] = attempt
        self._guard.groups[choice.worker] = attempt.pid
        for pipe in attempt.pipes:
            self._pipes[pipe] = attempt
            self._poller.register(pipe, select.POLLIN)

    def _give_up(self, start: Start) -> None:
        """The task's own command has not run, so the attempt is undone."""
        self._dispatcher.release(start)
        self._dispatcher.hand_back(start.entry["task"])
        self._share.report()

    def _close_pipe(self, pipe: int) -> None:
        self._poller.unregister(pipe)
        os.close(pipe)
        del self._pipes.pop(pipe).pipes[pipe]

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (waited := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = waited
                if attempt := self._attempts.get(pid):
                    cpu = usage.ru_utime + usage.ru_stime
                    attempt.note_exit(status, cpu, usage.ru_maxrss / _MAXRSS_PER_MB)
                elif self._notice.has_come(pid, status):
                    self._note_signal()
        now, linger = time.monotonic(), 0.2 if self._wound_up else _LINGER
        exited = {pid: each for pid, each in self._attempts.items() if each.exited is not None}
        found: dict[int, groups.Members] = {}

        def left_of(pid: int) -> groups.Members:
            found.update(found or groups.members(exited))  # one look for all
            return found[pid]

        for pid, attempt in exited.items():
            if attempt.is_over(now, linger, partial(left_of, pid)):
                self._finish(attempt, attempt.exited or now)

    def _finish(self, attempt: Attempt, exited: float) -> None:
        for pipe in list(attempt.pipes):
            self._close_pipe(pipe)
        end = attempt.close()
        del self._attempts[attempt.pid]
        self._guard.groups[attempt.start.choice.worker] = 0
        if end["outcome"] == "failed" and attempt.refused:
            self._ending = self._ending or "the job may launch no more tasks"
            self._give_up(attempt.start)
            return
        if end["outcome"] == "failed" and end["exit_code"] == KILLED and self._killed_for_memory():
            reason = "killed by the kernel for lack of memory"
            end.update({"outcome": "memory", "reason": reason, "mem": attempt.booked_mb})
        # An exception is a call's answer, and no sign of a bad node.
        sign = None if attempt.returned and end["outcome"] == "failed" else end["outcome"]
        self._dispatcher.release(attempt.start, sign, max(0, exited - attempt.began))
        if end["outcome"] in ("done", "failed"):
            self._endings.hold(end, exited, may_have_saved="checkpoint" in attempt.start.entry)
        else:
            self._dispatcher.conclude(end)

    def _killed_for_memory(self) -> bool:
        killed = memory.kills_for_memory() > self._kills
        self._kills += killed
        return killed


def _could_not_start(start: Start, error: Exception) -> Record:
    where = f": {error.filename}" if isinstance(error, OSError) and error.filename else ""
    return {
        "e": "end",
        "task": start.entry["task"],
        "attempt": start.entry["attempt"],
        "outcome": "failed",
        "exit_code": 127 if isinstance(error, FileNotFoundError) else 126,
        "reason": f"could not start: {getattr(error, 'strerror', error)}{where}",
    }
