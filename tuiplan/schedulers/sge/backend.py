"""The Grid Engine backend: which commands it runs."""

import math
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tuiplan.model.errors import SchedulerError
from tuiplan.model.job import JobRef, JobReport, JobState
from tuiplan.model.machine import Machine, Queue
from tuiplan.schedulers import commands, quantities
from tuiplan.schedulers.commands import ask, query, user_groups, user_name
from tuiplan.schedulers.protocol import JobRequest, Rejected, Scheduler, Submission
from tuiplan.schedulers.script import job_script, write_script
from tuiplan.schedulers.sge import jobs, limits


class GridEngine(Scheduler):
    def __init__(self, machine: Machine, _jobs: Path | None = None) -> None:
        self._machine = machine

    def detect(self) -> Machine:
        def show(*options: str) -> limits.Settings:
            return limits.settings(query("qconf", *options))

        queues = {name: show("-sq", name) for name in query("qconf", "-sql").split()}
        named = {pe for queue in queues.values() for pe in limits.names_in(queue.get("pe_list"))}
        environments = {name: show("-sp", name) for name in sorted(named)}
        lists = {
            name
            for record in [*queues.values(), *environments.values()]
            for key in ("user_lists", "xuser_lists")
            for name in limits.names_in(record.get(key))
        }
        quotas = ask("qconf", "-srqs").out  # it fails when there are none
        lists |= {
            name
            for each in re.findall(r"users (\S+)", quotas)
            for name in re.findall(r"@(\w+)", each)
        }
        own = {user_name(), *(f"@{group}" for group in user_groups())}
        site = limits.Site(
            config=show("-sconf"),
            scheduling=show("-ssconf"),
            queues=queues,
            environments=environments,
            complexes=query("qconf", "-sc"),
            quotas=quotas,
            hosts=query("qhost", "-q", "-F", "-xml"),
            user=user_name(),
            lists={
                name
                for name in lists
                if own & set(limits.names_in(show("-su", name).get("entries")))
            },
        )
        return limits.machine_of(site, os.environ.get("SGE_CLUSTER_NAME", "sge"))

    def script(self, request: JobRequest) -> str:
        shape, names = request.shape, self._machine.requests
        queue = self._machine.queues.get(shape.queue) or Queue(name=shape.queue)
        node = queue.nodes[shape.kind] if shape.kind < len(queue.nodes) else None
        several = shape.nodes > 1
        each = node.cores if several and node else shape.cores
        environment = (several and queue.spanning_environment) or queue.parallel_environment
        resources = {
            "h_rt": quantities.clock(shape.walltime),
            names.get("memory_per_slot"): shape.memory and f"{math.ceil(shape.memory / each)}M",
            names.get("memory_per_job"): shape.memory and f"{shape.memory}M",
            names.get("gpus_per_slot"): shape.gpus and f"{shape.gpus / each:.6g}",
            names.get("gpus_per_job"): shape.gpus,
            names.get("exclusive"): (several or shape.exclusive) and "true",
            "h": "&".join(f"!{host}" for host in request.avoid),
        }
        options = [
            f"-N {request.name}",
            f"-q {queue.partition or queue.name}",
            shape.account and f"-P {shape.account}",
            each * shape.nodes > 1 and environment and f"-pe {environment} {each * shape.nodes}",
            *(f"-l {name}={value}" for name, value in resources.items() if name and value),
            *(f"-l {more}" for more in (queue.constraint, node and node.constraint) if more),
            # Without -w e a job over a limit waits for ever, and without -notify it is
            # killed unwarned.
            *("-w e", "-notify", "-r n", "-j y", "-m n", "-S /bin/bash", "-o /dev/null"),
        ]
        # Grid Engine would expand $HOME and its like in the path of the output.
        lines = [str(each) for each in options if each]
        return job_script("#$", lines, request, self._machine, own_output=True)

    def submit(self, request: JobRequest) -> Submission:
        script = write_script(request, self.script(request))
        try:
            reply = commands.run(["qsub", "-terse", script.name], cwd=request.directory)
        except SchedulerError as error:
            return Rejected(str(error))
        return jobs.submission(reply)

    def _queue(self) -> list[JobReport]:
        return jobs.parse_qstat(query("qstat", "-u", user_name(), "-r", "-xml"))

    def poll(self, ours: Sequence[JobRef] = ()) -> list[JobReport]:
        found = self._queue()
        waiting = [job.array or job.scheduler_id for job in found if job.state is JobState.PENDING]
        why = (
            jobs.pending_reasons(ask("qstat", "-j", ",".join(waiting[:50])).out) if waiting else {}
        )
        for at, job in enumerate(found):
            info = why.get(job.array or job.scheduler_id)
            if info and job.state is JobState.PENDING and (job.stuck or not job.reason):
                found[at] = replace(job, reason=info, own_wait=jobs.is_own_wait(info))
        return found

    def history(self, since: float) -> list[JobReport]:
        begin = time.strftime("%Y%m%d%H%M", time.gmtime(since))
        reply = ask("qacct", "-o", user_name(), "-b", begin, "-j", timeout=commands.HISTORY_TIMEOUT)
        if reply.status != 0 and not re.search(
            "not found|no jobs running since", reply.err + reply.out
        ):
            raise SchedulerError(f"qacct failed: {reply.complaint}")
        return jobs.parse_qacct(reply.out)

    def outcomes(self, refs: Sequence[JobRef]) -> list[JobReport]:
        """qacct reads its whole file for any question, so one is asked for all."""
        since = min(
            (job.submitted or time.time() - 30 * 86400 for job in refs), default=time.time()
        )
        numbers = {(job.scheduler_id or "").partition(".")[0] for job in refs}
        names = {job.name for job in refs if not job.scheduler_id}
        found = self.history(since - 3600)
        return [
            job for job in found if (job.array or job.scheduler_id) in numbers or job.name in names
        ]

    def cancel(self, refs: Sequence[JobRef]) -> None:
        # Only those still there under their names, so that a reused id cancels nothing.
        for job in self._queue():
            if any(
                job.name == ref.name and ref.scheduler_id in (None, job.scheduler_id)
                for ref in refs
            ):
                number, _, tasks = job.scheduler_id.partition(".")
                reply = ask(
                    "qdel",
                    *([f"{number}.{part}" for part in tasks.split(",")] if tasks else [number]),
                )
                if reply.status != 0 and not re.search(
                    "does not exist|already", reply.out + reply.err
                ):
                    raise SchedulerError(f"qdel failed: {reply.complaint}")

    def idle_nodes(self) -> dict[str, int]:
        idle: Counter[str] = Counter()
        for queue, _, is_idle in limits.queue_hosts(query("qhost", "-q", "-xml")):
            idle[queue] += is_idle
        return dict(idle)
