"""Grid Engine's records of jobs that have ended, by the names that qacct gives their fields."""

import math
import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tuiplan.model.job import JobReport, JobState
from tuiplan.schedulers import quantities
from tuiplan.schedulers.sge.listings import megabytes

# The shepherd left no exit status, or the node's daemon no longer knows of the job.
_NODE_FAILED = ("19", "21", "22")
_KILLED = {"37": JobState.TIMEOUT, "100": JobState.CANCELLED}  # at a limit, and by a signal
# For a site whose own names for these are not known.
_USUAL_REQUESTS = {"memory_per_slot": "h_vmem", "gpus_per_job": "gpu"}


def parse_qacct(text: str, requests: Mapping[str, str] | None = None) -> list[JobReport]:
    return runs(records(text), requests or {})


def records(text: str) -> list[dict[str, str]]:
    parts = re.split(r"^={20,} *\n", text, flags=re.MULTILINE)
    parsed = (dict(re.findall(r"^(\w+) +(.*?) *$", part, re.MULTILINE)) for part in parts)
    return [record for record in parsed if "jobnumber" in record]


def ran(record: Mapping[str, str]) -> float | None:
    return quantities.finite_seconds(record.get("ru_wallclock"))


def runs(rows: Sequence[Mapping[str, str]], requests: Mapping[str, str]) -> list[JobReport]:
    """Report on each run. What `qrsh -inherit` started is counted into its job."""
    # A job's own record is written after those of its parts.
    reports = [_report(record, requests) for record in reversed(rows)]
    of_jobs: dict[str, list[JobReport]] = {}
    for report in sorted(reports, key=lambda run: (run.started or 0, -(run.ended or 0))):
        earlier = of_jobs.setdefault(report.scheduler_id, [])
        if earlier and report.started and (report.ended or 0) <= (earlier[-1].ended or 0):
            cpu = (earlier[-1].cpu_seconds or 0) + (report.cpu_seconds or 0)
            earlier[-1] = replace(earlier[-1], cpu_seconds=cpu or None)
        else:
            earlier.append(report)
    return [report for of_job in of_jobs.values() for report in of_job]


def _report(job: Mapping[str, str], requests: Mapping[str, str]) -> JobReport:
    failed, _, why = job.get("failed", "0").partition(" ")
    status = quantities.count("".join(job.get("exit_status", "").split()[:1]))
    state = _KILLED.get(failed, JobState.FAILED)
    task, slots = job.get("taskid", "undefined"), quantities.count(job.get("slots"))
    memory, gpus = _booked(job.get("category", ""), slots or 1, requests or _USUAL_REQUESTS)
    out_of_memory = _was_killed_for_memory(job)
    if out_of_memory:
        state, why = JobState.FAILED, "it ran out of memory"
    return JobReport(
        scheduler_id=job["jobnumber"] + ("" if task == "undefined" else f".{task}"),
        name=job.get("jobname", ""),
        state=JobState.COMPLETED if (failed, status) == ("0", 0) else state,
        queue=job.get("qname"),
        account=None if job.get("project", "NONE") == "NONE" else job["project"],
        reason=why.strip(" :") or None if state is JobState.FAILED else None,
        node_failed=failed in _NODE_FAILED,
        out_of_memory=out_of_memory,
        array=None if task == "undefined" else job["jobnumber"],
        cores=slots,
        memory=memory,
        gpus=gpus,
        hosts=job.get("hostname"),
        submitted=quantities.moment(job.get("qsub_time")),
        started=quantities.moment(job.get("start_time")),
        ended=quantities.moment(job.get("end_time")),
        exit_code=status,
        cpu_seconds=quantities.finite_seconds(job.get("cpu")) or None,
    )


def _hard_requests(category: str) -> dict[str, str]:
    hard = ",".join(re.findall(r"(?:^| )-l (\S+)", category.partition("-soft")[0]))
    return dict(pair.partition("=")[::2] for pair in hard.split(",") if pair)


def _was_killed_for_memory(job: Mapping[str, str]) -> bool:
    """Whether memory ended a job. Only Univa's says so, and for the others the peak tells."""
    failed = job.get("failed", "0")
    if "memory limit" in failed:
        return True
    limit = megabytes(_hard_requests(job.get("category", "")).get("h_vmem"))
    if not limit or failed.partition(" ")[0] not in _KILLED:
        return False
    peak = megabytes(job.get("maxvmem", "").removesuffix("B")) or 0
    return peak >= limit * (quantities.count(job.get("slots")) or 1)


def _booked(
    category: str, slots: int, requests: Mapping[str, str]
) -> tuple[int | None, int | None]:
    """Total the memory and the GPUs among a job's hard requests."""
    asked = _hard_requests(category)
    memory = gpus = 0.0
    for per, times in (("slot", slots), ("job", 1)):
        memory += times * (megabytes(asked.get(requests.get(f"memory_per_{per}", ""))) or 0)
        count = asked.get(requests.get(f"gpus_per_{per}", ""), "")
        gpus += times * float(count) if re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?", count) else 0
    return min(int(memory), 2**50) or None, min(math.ceil(round(gpus, 3)), 10**9) or None
