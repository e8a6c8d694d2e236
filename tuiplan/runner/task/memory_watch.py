"""Seeing that the task which is over its memory booking pays for that, and no other.

The kernel knows only the job's limit. At that limit it kills the job's largest process, whoever
it belongs to, and the rest of that task may still exit with 0. So the watch does three things. It
stops a task that is over its booking before the job runs short. It tells the kernel whom to take,
in case that comes first. And when the kernel has killed, it finds out whose process that was.
"""

import math
import signal
import time
from collections.abc import Collection

from tuiplan.runner.node import memory
from tuiplan.runner.node.processes import Members
from tuiplan.runner.task.attempt import Attempt
from tuiplan.runner.task.verdict import Verdict

_NEARLY_FULL = 0.95  # of the job's limit
_FASTEST_GROWTH = 4000  # MB a second; the next look comes before that could fill the job
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0  # seconds between looks
_PAUSE_OVER_COST = 20  # so that looking takes at most a twentieth of a core
_DYING_TAKES = 0.5  # seconds, from a kill until its victim is seen to have gone


class _Seen:
    """An attempt, at the last look."""

    def __init__(self) -> None:
        self.members: Members = {}
        self.used_mb = 0.0
        self.expendability = 0  # above the runner's own


class MemoryWatch:
    """`limit_mb` is what the runner's tasks may use together. Times are on the monotonic clock."""

    def __init__(self, limit_mb: int | None) -> None:
        self.next_look = 0.0
        self._limit_mb = limit_mb or math.inf
        self._earliest_look = 0.0
        self._seen: dict[Attempt, _Seen] = {}
        self._last_booking: int | None = None
        self._own_expendability = memory.own_expendability()
        self._counter = memory.KillCounter()
        self._kills = 0  # that are not yet explained

    @property
    def is_inquiring(self) -> bool:
        """While it is, no attempt may start or be closed, as any of them may be the victim."""
        return self._kills > 0

    def add(self, attempt: Attempt) -> None:
        self._seen[attempt] = _Seen()
        if attempt.booked_mb != self._last_booking and self._limit_mb < math.inf:
            self._last_booking = attempt.booked_mb
            self.next_look = min(self.next_look, self._earliest_look)

    def remove(self, attempt: Attempt) -> None:
        del self._seen[attempt]

    def count_kills(self, now: float) -> None:
        """Call it after an attempt has exited, and before that is closed."""
        if kills := self._counter.new_kills():
            self._kills += kills
            self.next_look = now + _DYING_TAKES

    def look_if_due(self, now: float) -> None:
        if now < self.next_look:
            return
        began = time.process_time()
        members = {attempt: attempt.tree.members() for attempt in self._seen}
        self.count_kills(now)
        if now < self.next_look:  # the last look is kept, as it may be the last of the victim
            return
        victims = self._victims(members) if self._kills else []
        for attempt, processes in members.items():
            self._measure(attempt, processes)
        self._kills = 0
        self._judge(victims)
        self._steer_the_kernel()
        room_mb = _NEARLY_FULL * self._limit_mb - sum(seen.used_mb for seen in self._seen.values())
        if room_mb <= 0:
            self._stop_the_worst()
        cost = time.process_time() - began
        self._earliest_look = now + max(_SHORTEST_PAUSE, _PAUSE_OVER_COST * cost)
        self.next_look = max(
            self._earliest_look, now + min(_LONGEST_PAUSE, room_mb / _FASTEST_GROWTH)
        )

    def _measure(self, attempt: Attempt, members: Members) -> None:
        """Resident sizes count shared pages many times, but are quick to read, and often do."""
        seen = self._seen[attempt]
        sizes = [process.resident_mb for process in members.values()]
        seen.members, seen.used_mb = members, sum(sizes)
        attempt.note_cpu(members)
        attempt.peak_mb = max([attempt.peak_mb, *sizes])
        may_be_over = seen.used_mb > attempt.booked_mb and self._limit_mb < math.inf
        if may_be_over or seen.used_mb > attempt.peak_mb:
            seen.used_mb = memory.used_mb(members)
            attempt.peak_mb = max(attempt.peak_mb, seen.used_mb)

    def _excess_mb(self, attempt: Attempt) -> float:
        return self._seen[attempt].used_mb - attempt.booked_mb

    def _steer_the_kernel(self) -> None:
        """Have the kernel weigh a process by how far it is over its booking, and not by its size.

        The kernel adds a thousandth of the job's limit to that size for each point that is set.
        """
        largest_booking = max((attempt.booked_mb for attempt in self._seen), default=0)
        for attempt, seen in self._seen.items():
            points = round(1000 * (largest_booking - attempt.booked_mb) / self._limit_mb)
            if self._excess_mb(attempt) > 0 and self._limit_mb < math.inf:
                points = memory.MOST_EXPENDABLE
            if points != seen.expendability:
                seen.expendability = points
                value = min(self._own_expendability + points, memory.MOST_EXPENDABLE)
                memory.set_expendability(seen.members, value)

    def _stop_the_worst(self) -> None:
        worst = max(self._seen, key=self._excess_mb)
        if self._excess_mb(worst) > 0:
            used = self._seen[worst].used_mb
            reason = f"used {used:.0f} MB of memory, and was booked {worst.booked_mb} MB"
            worst.overrule(Verdict("memory", reason), at_once=True)

    def _judge(self, victims: Collection[Attempt]) -> None:
        """Give a verdict on each attempt that may have lost a process to the kernel."""
        culprits = [attempt for attempt in self._seen if attempt.peak_mb > attempt.booked_mb]
        for victim in victims:
            if victim in culprits or not culprits:
                verdict = Verdict("memory", "killed by the kernel for lack of memory")
            else:
                culprit = max(culprits, key=lambda attempt: attempt.peak_mb - attempt.booked_mb)
                task = culprit.entry["task"]
                verdict = Verdict("interrupted", f"its job ran out of memory, through task {task}")
            victim.overrule(verdict, at_once=True)

    def _victims(self, members: dict[Attempt, Members]) -> Collection[Attempt]:
        """Return the plain victims if they account for the kills, and else all that could be."""
        largest_left = max(
            (process.resident_mb for left in members.values() for process in left.values()),
            default=0,
        )
        changed, plain, explained = [], [], 0
        for attempt, left in members.items():
            before = self._seen[attempt].members
            if attempt.exited is None and not _has_reaped(before, left):
                continue
            changed.append(attempt)
            lost = [process.resident_mb for pid, process in before.items() if pid not in left]
            if (
                attempt.evidence.exit_code == 128 + signal.SIGKILL
                or attempt.peak_mb > attempt.booked_mb
                or max(lost, default=0) > max(largest_left, attempt.booked_mb / 2)
            ):
                plain.append(attempt)
                explained += max(1, len(lost))
        if self._counter.counts_only_ours and explained < self._kills:
            return changed
        return plain


def _has_reaped(before: Members, now: Members) -> bool:
    """Whether any process has ended between two looks, even one that neither of them saw."""
    faults_before = {pid: process.children_faults for pid, process in before.items()}
    return not before.keys() <= now.keys() or any(
        process.children_faults != faults_before.get(pid, 0) for pid, process in now.items()
    )
