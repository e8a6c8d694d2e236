"""The simulated backend. Its cluster is a pool of cores, shared with other users' jobs."""

import heapq
import itertools
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tuiplan.model.job import JobRef, JobReport, JobState
from tuiplan.model.site.machine import Machine, Node, Queue, ceiling
from tuiplan.planning.fit.limits import startup
from tuiplan.protocol import jobdir
from tuiplan.runner.dispatch.choose import usable_time
from tuiplan.runner.task.verdict import JOB_ENDED, TIME_WAS_UP, Verdict
from tuiplan.schedulers.protocol import Accepted, JobRequest, Rejected, Scheduler, Submission
from tuiplan.schedulers.script import job_script, write_script
from tuiplan.schedulers.simulated import runners
from tuiplan.schedulers.simulated.runners import Behaviour, SimAttempt, SimRunner
from tuiplan.simulation.cluster import Cluster, Policy
from tuiplan.simulation.failures import Failures
from tuiplan.simulation.job import SimJob
from tuiplan.simulation.machines import FlatMachine
from tuiplan.simulation.policies import easy, reservation_for

_USUAL_NODE = Node(count=16, cores=16, memory=65536)
_REACTION = 5  # seconds from a job's end to the daemon's next tick


@dataclass(eq=False)
class UserJob:
    """One of the user's jobs: tuiplan's if it has a request."""

    report: JobReport
    job: SimJob
    request: JobRequest | None = None
    released: bool = False  # the run limit no longer holds it
    runners: list[SimRunner] = field(default_factory=list)


def main_node(machine: Machine) -> Node:
    kinds = [node for queue in machine.queues.values() for node in queue.nodes]
    return max(kinds, key=lambda node: node.count or 0, default=_USUAL_NODE)


def cores_in(machine: Machine) -> int:
    node = main_node(machine)
    widest = max((ceiling(queue.max_nodes) for queue in machine.queues.values()), default=math.inf)
    return int(node.count or (4 * widest if widest < math.inf else 100)) * node.cores


class Simulated(Scheduler):
    def __init__(
        self,
        machine: Machine,
        _jobs: Path | None = None,
        *,
        start: float | None = None,
        others: Iterable[SimJob] = (),
        policy: Policy = easy,
        failures: Failures | None = None,
        behaviour: Behaviour = runners.as_estimated,
        cores: int | None = None,
    ) -> None:
        """Other users' jobs count cores, on the same clock as `start`."""
        if not any(queue.nodes for queue in machine.queues.values()):
            queues = machine.queues or {"regular": Queue(name="regular", max_time=12 * 3600)}
            machine = replace(
                machine,
                queues={
                    name: replace(queue, nodes=(_USUAL_NODE,)) for name, queue in queues.items()
                },
            )
        self._machine = machine
        self.node = main_node(machine)
        self._behaviour = behaviour
        self.disk = runners.Disk()
        self.runners_poll = False  # as real ones do; otherwise they look only when it can help
        self.cluster = Cluster(FlatMachine(cores or cores_in(machine)), policy, others, failures)
        self.cluster.advance(time.time() // 1 if start is None else start)
        self.cluster.on_start, self.cluster.on_end = self._started, self._ended
        self.live: dict[SimJob, UserJob] = {}
        self.past: list[UserJob] = []
        self._ids = itertools.count(1001)
        self._order = itertools.count()
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._unflushed: list[SimRunner] = []
        self._news = self._looks_again = False
        self._wakes: dict[SimRunner, float] = {}

    # The clock.

    @property
    def now(self) -> float:
        return self.cluster.now

    def _at(self, moment: float, happen: Callable[[], None]) -> None:
        heapq.heappush(self._events, (moment, next(self._order), happen))

    def advance(self, until: float, *, stop_at_news: bool = False) -> None:
        self._news = self._looks_again = False
        self._wake_all(obey=True)
        while (
            at := min(self._events[0][0] if self._events else math.inf, self.cluster.next_event)
        ) <= until:
            self.cluster.advance(at)
            if self._events and self._events[0][0] <= at:
                heapq.heappop(self._events)[2]()
            if self._news and stop_at_news:
                until, stop_at_news = min(until, at + _REACTION), False
        self.cluster.advance(until)
        for runner in [
            *self._unflushed,
            *(each for own in self.live.values() for each in own.runners),
        ]:
            runner.flush(self.now)
        self._unflushed.clear()

    def advance_to_news(self, longest: float) -> None:
        """To just after the daemon next has something to do. With no job out, to the next poll."""
        if self._looks_again:
            step: float = _REACTION
        else:
            step = longest if self.live else max(_REACTION, min(longest, self._machine.poll))
        self.advance(self.now + step, stop_at_news=True)

    def has_jobs(self) -> bool:
        return any(own.request for own in self.live.values())

    # What happens to jobs.

    def _release_held(self) -> None:
        for own in list(self.live.values()):
            out = [each for each in self.live.values() if each.released]
            queue = self._machine.queues[own.job.queue]
            in_queue = sum(each.job.queue == queue.name for each in out)
            if (
                not own.released
                and own.job in self.live
                and in_queue < ceiling(queue.run_limit)
                and len(out) < ceiling(self._machine.run_limit)
            ):
                own.released = True
                self.cluster.submit(own.job)

    def _host(self, job: SimJob, share: int, shares: int) -> str:
        return (
            f"node{sorted(job.units)[share * len(job.units) // shares] // self.node.cores + 1:03}"
        )

    def _started(self, job: SimJob) -> None:
        if own := self.live.get(job):
            nodes = own.report.nodes or 1
            hosts = [self._host(job, share, nodes) for share in range(nodes)]
            if own.request:  # the pool of cores knows no hosts, so a spare stands in
                hosts = [f"{host}b" if host in own.request.avoid else host for host in hosts]
            own.report = replace(
                own.report,
                state=JobState.RUNNING,
                started=self.now,
                hosts=",".join(dict.fromkeys(hosts)),
            )
            if own.request:
                self._news = True
                self._at(self.now, partial(self._run_script, own, hosts))

    def _run_script(self, own: UserJob, hosts: list[str]) -> None:
        assert own.request
        if own.job not in self.live:
            return None
        directory, shape = str(own.request.directory), own.request.shape
        try:
            claimed = jobdir.take_claim(
                directory, {"by": "job", "at": self.now, "scheduler_id": own.report.scheduler_id}
            )
        except OSError:
            return self.end(own, JobState.FAILED)
        if not claimed:
            return self.end(own, JobState.COMPLETED)
        header, deadline = jobdir.read_header(directory), self.now + usable_time(shape.walltime)
        own.runners = [
            SimRunner(directory, header, share, hosts[share], deadline, self._behaviour, self.disk)
            for share in range(header["shares"])
        ]
        self._at(
            min(deadline, self.now + startup(self.node, shape.nodes)), partial(self._begin, own)
        )
        return self._at(deadline, partial(self._stop, own, TIME_WAS_UP, JobState.COMPLETED))

    def _begin(self, own: UserJob) -> None:
        for runner in own.runners:
            if not runner.left:
                runner.begin(self.now)
                self._go_on(own, runner)

    def _go_on(self, own: UserJob, runner: SimRunner) -> None:
        had_room = runner in self._wakes
        for end, running in runner.start_tasks(self.now):
            self._at(end, partial(self._finish, own, runner, running))
        if runner.journal.has_news:  # it has handed tasks back, or opened a gate
            runner.journal.has_news, self._news = False, True
            if not self.runners_poll:
                self._at(self.now + 1, self._wake_all)
        if runner.left:
            self._news = True
            if all(each.left for each in own.runners):
                self.end(own, JobState.COMPLETED)
        elif not runner.share.dispatcher.has_room:
            self._wakes.pop(runner, None)
        else:
            self._news |= not had_room
            wake = runner.share.leaves_at if not runner.running else math.inf
            wake = min(wake, runner.share.next_look) if self.runners_poll else wake
            if wake != self._wakes.get(runner) and wake < math.inf:
                self._at(max(wake, self.now), partial(self._wake, own, runner, wake))
            self._wakes[runner] = wake

    def _wake(self, own: UserJob, runner: SimRunner, wake: float) -> None:
        if not runner.left and self._wakes.get(runner) == wake:
            self._go_on(own, runner)

    def _wake_all(self, *, obey: bool = False) -> None:
        for own in list(self.live.values()):
            for runner in [each for each in own.runners if each.begun and not each.left]:
                if obey:
                    runner.obey(self.now)
                if not self.runners_poll:
                    runner.share.next_look = -math.inf
                self._go_on(own, runner)

    def _finish(self, own: UserJob, runner: SimRunner, running: SimAttempt) -> None:
        if runner.running.get(running.start.entry["task"]) is running:
            runner.finish(running, self.now)
            self._go_on(own, runner)

    def _stop(self, own: UserJob, verdict: Verdict, state: JobState) -> None:
        for runner in own.runners:
            runner.leave(self.now, verdict, wall=state is JobState.COMPLETED)
        self.end(own, state)

    def end(self, own: UserJob, state: JobState, reason: str | None = None) -> None:
        """Runners that have not left die without a word."""
        if own.job in self.live:
            self._close(own, state, reason)
            self.cluster.remove(own.job)

    def _ended(self, job: SimJob) -> bool:
        """The cluster has ended it: a node failed, or it has had its time."""
        if own := self.live.get(job):
            if job.runs[-1].failed:
                self._close(own, JobState.FAILED, "a node failed")
                own.report = replace(own.report, node_failed=True)
            else:
                self._close(
                    own, JobState.TIMEOUT if job.run >= job.request else JobState.COMPLETED, None
                )
        return own is not None

    def _close(self, own: UserJob, state: JobState, reason: str | None) -> None:
        del self.live[own.job]
        for runner in own.runners:
            runner.die()
            self._wakes.pop(runner, None)
        self._unflushed += own.runners
        own.runners = []
        own.report = replace(
            own.report,
            state=state,
            reason=reason,
            ended=self.now,
            exit_code=int(state is JobState.FAILED),
        )
        self.past.append(own)
        self._news = self._looks_again = True
        self._at(self.now, self._release_held)

    def submit_own(
        self,
        name: str,
        queue: str,
        nodes: int,
        cores: int,
        walltime: float,
        run: float,
        request: JobRequest | None = None,
    ) -> Submission:
        """Any job of the user's. `cores` is for each node."""
        limits = self._machine.queues.get(queue)
        if limits is None:
            return Rejected(f"there is no queue {queue}")
        cores = self.node.cores if limits.exclusive else cores
        most = min(ceiling(limits.max_nodes), self.cluster.machine.nodes // cores)
        for limit, asked, allowed in (
            ("max_time", walltime, ceiling(limits.max_time)),
            ("max_nodes", nodes, most),
        ):
            if asked > allowed:
                return Rejected(f"it is over the queue's {limit}", limit=limit)
        in_queue = sum(job.queue == queue for job in self.live)
        if in_queue >= ceiling(limits.submit_limit) or len(self.live) >= ceiling(
            self._machine.submit_limit
        ):
            return Rejected("you are at the submit limit", retry=True, limit="submit_limit")
        job = SimJob(
            self.next_id(), self.now, min(run, walltime), walltime, nodes * cores, queue=queue
        )
        report = JobReport(
            scheduler_id=job.name,
            name=name,
            state=JobState.PENDING,
            queue=queue,
            nodes=nodes,
            cores=job.nodes,
            walltime=walltime,
            submitted=self.now,
        )
        self.live[job] = UserJob(report, job, request)
        self._release_held()
        self._looks_again |= request is not None
        return Accepted(job.name)

    def next_id(self) -> str:
        return str(next(self._ids))

    # The protocol.

    def detect(self) -> Machine:
        limits = ("max_time", "max_nodes", "submit_limit", "run_limit")
        queues = {
            name: replace(queue, sources=dict.fromkeys(limits, "the simulated scheduler"))
            for name, queue in self._machine.queues.items()
        }
        default = self._machine.default_queue or next(iter(queues))
        return replace(self._machine, scheduler="simulated", queues=queues, default_queue=default)

    def script(self, request: JobRequest) -> str:
        shape = request.shape
        options = [
            f"--queue={shape.queue}",
            f"--nodes={shape.nodes}",
            f"--cores={shape.cores}",
            f"--minutes={shape.walltime / 60:.0f}",
        ]
        return job_script("#SIMULATED", options, request, self._machine)

    def submit(self, request: JobRequest) -> Submission:
        write_script(request, self.script(request))
        shape = request.shape
        return self.submit_own(
            request.name, shape.queue, shape.nodes, shape.cores, shape.walltime, math.inf, request
        )

    def poll(self, ours: Sequence[JobRef] = ()) -> list[JobReport]:
        return [
            self._waiting(own) if own.report.state is JobState.PENDING else own.report
            for own in self.live.values()
        ]

    def _waiting(self, own: UserJob) -> JobReport:
        if not own.released:
            return replace(own.report, reason="you are at the limit on running jobs", own_wait=True)
        if self.cluster.waiting[0] is not own.job:
            return replace(own.report, reason="jobs of higher priority are ahead of it")
        return replace(
            own.report,
            reason="it is next, and waits for nodes to come free",
            expected_start=reservation_for(self.cluster, own.job)[0],
        )

    def outcomes(self, refs: Sequence[JobRef]) -> list[JobReport]:
        ids, names = {job.scheduler_id for job in refs}, {job.name for job in refs}
        return [
            own.report
            for own in self.past[-5000:]
            if own.report.scheduler_id in ids or own.report.name in names
        ]

    def cancel(self, refs: Sequence[JobRef]) -> None:
        for own in list(self.live.values()):
            if any(
                job.name == own.report.name and job.scheduler_id in (None, own.job.name)
                for job in refs
            ):
                self._stop(own, JOB_ENDED, JobState.CANCELLED)

    def idle_nodes(self) -> dict[str, int]:
        assert isinstance(self.cluster.machine, FlatMachine)
        return dict.fromkeys(
            self._machine.queues, len(self.cluster.machine.free) // self.node.cores
        )

    def history(self, since: float) -> list[JobReport]:
        return [own.report for own in self.past if (own.report.ended or 0) >= since]
