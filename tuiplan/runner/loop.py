"""A runner: it starts the tasks of its share, watches them, and leaves when none can start."""

import contextlib
import math
import os
import resource
import select
import signal
import sys
import time

from tuiplan.protocol import jobdir
from tuiplan.protocol.jobdir import Entry, Header, Record
from tuiplan.runner import memory
from tuiplan.runner.attempt import Attempt
from tuiplan.runner.choose import Choice, Room
from tuiplan.runner.environment import JobEnvironment
from tuiplan.runner.guard import Guard
from tuiplan.runner.journal import Journal
from tuiplan.runner.process import Starter
from tuiplan.runner.share import Share

# Grid Engine warns with USR1 and USR2, and PBS and Slurm with TERM.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_BY_SIGNAL = {128 + number for number in (*_STOP_SIGNALS, signal.SIGKILL)}
_LINGER = 2.0  # for output from what a task left running
_MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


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
        cores = header.get("share_cores", [shape["cores"]] * (node + 1))[node]
        _allow_files(3 * cores * len(hosts) + 64)
        self._guard = Guard(cores * len(hosts))
        self._header = header
        self._hosts = hosts
        self._journal = Journal(directory, node)
        self._journal.record(e="hello", version=jobdir.VERSION, host=hosts[0], deadline=deadline)
        self._journal.flush(sync=True)
        rooms = [Room(cores, shape["memory"], shape["gpus"], shape["lfs"]) for _ in hosts]
        self._share = Share(directory, header, node, rooms)
        self._starter = Starter(directory, header, job, hosts)
        # Kept on the monotonic clock, which no correction of the time of day moves.
        self._deadline = time.monotonic() + (deadline - time.time() if deadline else math.inf)
        self._attempts: dict[int, Attempt] = {}  # by pid
        self._pipes: dict[int, Attempt] = {}
        self._suspects: list[tuple[float, Record]] = []
        self._poller = select.poll()
        self._due: dict[str, float] = {"alive": time.monotonic() + 60}
        self._kills = memory.kills_for_memory()
        self._signalled = False
        self._ending: str | None = None

    def run(self) -> None:
        woken, waker = os.pipe()
        os.set_blocking(waker, False)
        self._poller.register(woken, select.POLLIN)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: setattr(self, "_signalled", True))
        while True:
            self._look_around(time.monotonic())
            self._start_tasks()
            written = self._journal.flush()
            may_get_more = self._share.stay or not written
            if not (self._attempts or self._suspects or (may_get_more and not self._ending)):
                break
            for pipe, _ in self._poller.poll(100 if self._suspects or self._ending else 250):
                if pipe == woken:
                    os.read(woken, 4096)
                elif not self._pipes[pipe].read(pipe):
                    self._close_pipe(pipe)
            self._reap()
        self._journal.record(e="bye", reason=self._ending or "nothing left to start")
        while not self._journal.flush(sync=True) and time.monotonic() < self._deadline:
            if self._signalled:
                sys.exit(f"tuiplan: cannot write the journal: {self._journal.error}")
            time.sleep(1)

    def _every(self, seconds: float, what: str, now: float) -> bool:
        due = now >= self._due.get(what, 0)
        if due:
            self._due[what] = now + seconds
        return due

    def _look_around(self, now: float) -> None:
        if not self._ending and (self._signalled or now >= self._deadline):
            self._wind_up(wall=now >= self._deadline - 1)
        while self._suspects and self._suspects[0][0] <= now:
            self._journal.record(**self._suspects.pop(0)[1])
        if not self._every(0.1, "watch", now):
            return
        if self._every(0.1 if self._share.stay else 1, "control", now):
            with contextlib.suppress(OSError):  # a file system that stalls may answer next time
                self._share.read_control()
        for attempt in self._attempts.values():
            if (attempt.task, attempt.number) in self._share.cancelled:
                attempt.stop("cancelled", "cancelled")
            attempt.watch(now)
        if self._every(2, "memory", now):
            self._watch_memory()
        if self._every(60, "alive", now):
            self._journal.record(e="alive")

    def _wind_up(self, wall: bool) -> None:
        self._reap()
        self._ending = "the job's time was up" if wall else "the job was ended"
        for attempt in self._attempts.values():
            if attempt.exited is None and "outcome" not in attempt.end:
                attempt.end["wall"] = wall
            attempt.stop("interrupted", self._ending, kill_after=1.5)
        for _, end in self._suspects:
            self._record_interrupted(end)
        self._suspects.clear()

    def _watch_memory(self) -> None:
        """Stop the task that is furthest over its booking, before the scheduler kills them all."""
        running = {pid: each for pid, each in self._attempts.items() if "outcome" not in each.end}
        used = memory.resident(running) if running else {}
        for pid, processes in used.items():
            running[pid].peak_mb = max(running[pid].peak_mb, sum(processes.values()))
        limit = 0.95 * (self._header["memory_limit"] or math.inf)
        if sum(sum(processes.values()) for processes in used.values()) < limit:
            return
        own = {pid: sum(map(memory.own_share, each, each.values())) for pid, each in used.items()}
        worst = max(own, key=lambda pid: own[pid] - running[pid].booked_mb)
        attempt = running[worst]
        if sum(own.values()) >= limit and own[worst] > attempt.booked_mb:
            attempt.end["mem"] = attempt.booked_mb
            reason = f"used {own[worst]:.0f} MB of memory, and was booked {attempt.booked_mb} MB"
            attempt.stop("memory", reason, kill_after=0)

    def _start_tasks(self) -> None:
        while not (self._ending or self._signalled or self._journal.error):
            choice = self._share.chooser.take(self._deadline - time.monotonic())
            if choice is None:
                return
            entry = self._share.entry(choice)
            if (entry["task"], entry["attempt"]) in self._share.cancelled:
                self._journal.record(e="drop", task=entry["task"], attempt=entry["attempt"])
                self._share.chooser.release(choice)
            else:
                self._start(entry, choice)

    def _start(self, entry: Entry, choice: Choice) -> None:
        task, number = entry["task"], entry["attempt"]
        start: Record = {"e": "start", "task": task, "attempt": number, "worker": choice.worker}
        start["cores"] = sum(place.demand.cores for place in choice.places)
        if len(self._hosts) > 1:
            start["host"] = self._hosts[choice.places[0].node]
        self._journal.record(**start)
        # A task that must not run twice is on record before it can have any effect.
        if not self._journal.flush(sync=not entry.get("setup", {}).get("restartable", True)):
            self._journal.record(e="drop", task=task, attempt=number)
            self._share.chooser.release(choice)
            return
        try:
            started = self._starter.start(entry, choice)
        except (OSError, ValueError) as error:
            code = 127 if isinstance(error, FileNotFoundError) else 126
            where = f": {error.filename}" if isinstance(error, OSError) and error.filename else ""
            reason = f"could not start: {getattr(error, 'strerror', error)}{where}"
            self._journal.record(
                e="end", task=task, attempt=number, outcome="failed", exit_code=code, reason=reason
            )
            self._share.chooser.release(choice)
            return
        attempt = Attempt(entry, choice, started, self._journal, self._header["max_output"])
        self._attempts[attempt.pid] = attempt
        self._guard.groups[choice.worker] = attempt.pid
        for pipe in attempt.pipes:
            self._pipes[pipe] = attempt
            self._poller.register(pipe, select.POLLIN)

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
        now = time.monotonic()
        for attempt in [each for each in self._attempts.values() if each.exited is not None]:
            assert attempt.exited is not None
            if not attempt.pipes or now - attempt.exited > (0.2 if self._ending else _LINGER):
                self._finish(attempt, attempt.exited - attempt.began)

    def _finish(self, attempt: Attempt, seconds: float) -> None:
        for pipe in list(attempt.pipes):
            self._close_pipe(pipe)
        end = attempt.close()
        del self._attempts[attempt.pid]
        self._guard.groups[attempt.choice.worker] = 0
        self._share.chooser.release(attempt.choice, seconds if end["outcome"] == "done" else None)
        if end["outcome"] == "failed" and end["exit_code"] == 137 and self._killed_for_memory():
            reason = "killed by the kernel for lack of memory"
            end.update({"outcome": "memory", "reason": reason, "mem": attempt.booked_mb})
        if end["outcome"] != "failed":
            self._journal.record(**end)
        elif self._ending:
            self._record_interrupted(end)
        else:
            # When a job is ended, its tasks are signalled a moment before their runner.
            held = time.monotonic() + (2 if end["exit_code"] in _BY_SIGNAL else 0.3)
            self._suspects.append((held, end))
            self._suspects.sort(key=lambda suspect: suspect[0])

    def _record_interrupted(self, end: Record) -> None:
        end.update({"outcome": "interrupted", "reason": self._ending or ""})
        self._journal.record(**end)

    def _killed_for_memory(self) -> bool:
        killed = memory.kills_for_memory() > self._kills
        self._kills += killed
        return killed


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
