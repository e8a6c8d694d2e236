"""Seeing that the task which is over its memory booking pays for that, and no other.

The kernel knows only the job's limit. At that limit it kills the job's largest process, whoever
it belongs to, and the rest of that task may still exit with 0. So the watch does three things. It
stops a task that is over its booking before the job runs short. It tells the kernel whom to take,
in case that comes first. And when the kernel has killed, it finds out whose process that was.
"""

import math
import time

from tuiplan.runner.node import memory
from tuiplan.runner.node.processes import Members
from tuiplan.runner.task import memory_kills
from tuiplan.runner.task.attempt import Attempt
from tuiplan.runner.task.memory_kills import Loss
from tuiplan.runner.task.verdict import Verdict

NEARLY_FULL = 0.95  # of the job's limit
_FASTEST_GROWTH = 4000  # MB a second; the next look comes before that could fill the job
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0  # seconds between looks
_PAUSE_OVER_COST = 20  # so that looking takes at most a twentieth of a core
_SAVED_UP = 5.0  # seconds of such pauses, which a busy moment may draw on
_NOTABLE_CHANGE = 1.1  # the factor by which an estimate may differ from the last exact measure
# In points of oom_score_adj. The kernel adds a thousandth of the limit to a size for each.
_STEP_OF_THE_BASE, _SLACK = 25, 2


class _Seen:
    """What the watch keeps of an attempt from look to look."""

    def __init__(self) -> None:
        self.points: dict[int, int] = {}  # that each process was given
        self.discounts_mb: dict[int, float] = {}  # of each one's size, which the kernel overlooks
        # The last exact measure: when it was, and how much less it gave than resident sizes did.
        self.measured_at, self.measured_mb, self.shared_mb = -math.inf, 0.0, 0.0


class MemoryWatch:
    """Keeps a runner's tasks within `limit_mb` together. Times are on the monotonic clock."""

    def __init__(self, limit_mb: int | None) -> None:
        self._looked_at = self._paid_off_at = -math.inf
        self._pause = 0.0
        self._limit_mb = limit_mb or math.inf
        self._seen: dict[Attempt, _Seen] = {}
        self.overdrawn_mb = 0  # that right-sized tasks use together beyond their bookings
        self._base_points = 0
        self._own_points = memory.own_expendability()
        self._counter = memory.KillCounter()

    def add(self, attempt: Attempt) -> None:
        self._seen[attempt] = _Seen()
        if self._base_points:
            self._set_points(self._seen[attempt], attempt.tree.leader, self._base_points)

    def remove(self, attempt: Attempt) -> None:
        del self._seen[attempt]
        if attempt.asked_mb:
            self._count_overdraft()

    def _count_overdraft(self) -> None:
        excess_mb = sum(self._excess_mb(attempt) for attempt in self._seen if attempt.asked_mb)
        self.overdrawn_mb = max(0, math.ceil(excess_mb))

    def explain_kills(self) -> None:
        """Judge the attempts that the kernel has hit. None may be closed before this is called."""
        if self._counter.has_risen():
            self.look(time.monotonic())

    @property
    def next_look(self) -> float:
        """The time of the next look, which is late if one attempt runs, as it harms nobody."""
        pause = self._pause if len(self._seen) > 1 else _LONGEST_PAUSE
        return max(self._looked_at + pause, self._paid_off_at) if self._seen else math.inf

    def look_if_due(self, now: float) -> None:
        if now >= self.next_look:
            self.look(now)

    def look(self, now: float) -> None:
        began = time.process_time()
        members, has_killed = self._members_since_the_last_kill()
        losses = {}
        if has_killed:
            losses = {attempt: self._loss(attempt, left) for attempt, left in members.items()}
        for attempt, processes in members.items():
            self._measure(attempt, processes, now)
        self._count_overdraft()
        if has_killed:
            memory_kills.judge(losses, are_surely_ours=self._counter.counts_only_ours)
        if self._limit_mb < math.inf:
            self._steer_the_kernel()
        room_mb = NEARLY_FULL * self._limit_mb - sum(attempt.used_mb for attempt in self._seen)
        if room_mb <= 0:
            self._stop_the_worst(now)
        self._looked_at = now
        self._pause = min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, room_mb / _FASTEST_GROWTH))
        cost = time.process_time() - began
        self._paid_off_at = max(self._paid_off_at, now - _SAVED_UP) + _PAUSE_OVER_COST * cost

    def _members_since_the_last_kill(self) -> tuple[dict[Attempt, Members], bool]:
        """Return a view that no kill has cut across, and whether any came since the last view."""
        has_killed = self._counter.take_kills()
        while True:
            members = {attempt: attempt.tree.members() for attempt in self._seen}
            if not self._counter.take_kills():
                return members, has_killed
            has_killed = True

    def _loss(self, attempt: Attempt, left: Members) -> Loss | None:
        seen = self._seen[attempt]
        return memory_kills.loss_of(attempt, attempt.members, left, seen.discounts_mb)

    def _measure(self, attempt: Attempt, members: Members, now: float) -> None:
        """Update an attempt's use of memory, and measure it exactly only where that may matter.

        Resident sizes are quick to read, but count a shared page once for each process.
        """
        seen = self._seen[attempt]
        sizes = [process.resident_mb for process in members.values()]
        attempt.members, attempt.used_mb = members, max(0, sum(sizes) - seen.shared_mb)
        attempt.note_cpu(members)
        attempt.peak_mb = max([attempt.peak_mb, *sizes])
        is_old = now - seen.measured_at >= _LONGEST_PAUSE
        may_be_over = sum(sizes) > attempt.booked_mb and self._limit_mb < math.inf
        may_be_a_peak = len(sizes) > 1 and sum(sizes) > attempt.peak_mb
        # That it has passed its booking is never believed from resident sizes alone.
        has_changed = (
            seen.measured_mb <= attempt.booked_mb
            or attempt.used_mb > _NOTABLE_CHANGE * seen.measured_mb
        )
        seems_over = may_be_over and attempt.used_mb > attempt.booked_mb and has_changed
        # Helpers that have ended no longer share the pages that are still taken off for them.
        seems_to_have_shrunk = _NOTABLE_CHANGE * attempt.used_mb < seen.measured_mb
        if seems_over or (is_old and (may_be_over or may_be_a_peak or seems_to_have_shrunk)):
            self._measure_exactly(attempt, now)

    def _measure_exactly(self, attempt: Attempt, now: float) -> None:
        seen = self._seen[attempt]
        attempt.used_mb = seen.measured_mb = memory.used_mb(attempt.members)
        resident_mb = sum(process.resident_mb for process in attempt.members.values())
        seen.shared_mb = max(0, resident_mb - attempt.used_mb)
        seen.measured_at = now
        attempt.peak_mb = max(attempt.peak_mb, attempt.used_mb)

    def _excess_mb(self, attempt: Attempt) -> float:
        return attempt.used_mb - attempt.booked_mb

    def _steer_the_kernel(self) -> None:
        """Have the kernel take the task furthest over its booking, or else what grows from now.

        What the others already hold should count for nothing. Only root may lower a score,
        so all start from a base that is as large as the largest of them, less their own size.
        """
        mb_per_point = self._limit_mb / 1000
        worst = max(self._seen, key=self._excess_mb, default=None)
        within = {task for task in self._seen if task is not worst or self._excess_mb(task) <= 0}
        sizes = [process.resident_mb for task in within for process in task.members.values()]
        steps = (max(sizes, default=0) / mb_per_point - _SLACK) / _STEP_OF_THE_BASE
        self._base_points = math.ceil(steps) * _STEP_OF_THE_BASE
        discounts: dict[_Seen, dict[int, float]] = {}
        for attempt, seen in self._seen.items():
            seen.points = {pid: seen.points[pid] for pid in attempt.members if pid in seen.points}
            for pid, process in attempt.members.items():
                points = max(0, self._base_points - round(process.resident_mb / mb_per_point))
                self._set_points(seen, pid, points if attempt in within else memory.MOST_EXPENDABLE)
            discounts[seen] = {
                pid: max(0, self._base_points - points) * mb_per_point
                for pid, points in seen.points.items()
            }
        if not self._counter.has_risen():  # or the kernel has chosen by the earlier ones
            for seen, discounts_mb in discounts.items():
                seen.discounts_mb = discounts_mb

    def _set_points(self, seen: _Seen, pid: int, points: int) -> None:
        is_set = pid in seen.points and abs(points - seen.points[pid]) < _SLACK
        if not is_set and memory.set_expendability(pid, self._own_points + points):
            seen.points[pid] = points

    def _stop_the_worst(self, now: float) -> None:
        worst = max(self._seen, key=self._excess_mb)
        if self._excess_mb(worst) > 0 and self._seen[worst].measured_at < now:
            self._measure_exactly(worst, now)
        if self._excess_mb(worst) > 0:
            reason = f"used {worst.used_mb:.0f} MB of memory, and was given {worst.booked_mb} MB"
            reason += " by right_size" if worst.asked_mb else ""
            worst.overrule(Verdict("memory", reason), at_once=True)
