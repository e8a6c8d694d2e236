"""Reading Grid Engine's qstat and qsub."""

import re
from xml.etree import ElementTree

from tuiplan.model.errors import SchedulerError
from tuiplan.model.job import JobReport, JobState
from tuiplan.resources.hostlist import ranges
from tuiplan.schedulers import quantities
from tuiplan.schedulers.commands import Reply
from tuiplan.schedulers.protocol import Accepted, Rejected, Submission, Unknown

_ID = re.compile(r"^(?:Your job )?(\d+)(?: \(.*\) has been submitted)?[ \t\r]*$", re.MULTILINE)
_ACCOUNT = "a project is needed: set `account` in the machine file, or give --account"
_REFUSALS: tuple[tuple[str, str, bool, str | None], ...] = (
    (r"jobs are allowed per user", "you are at the submit limit", True, "submit_limit"),
    (r"jobs are allowed|Connection refused", "the cluster is not taking jobs", True, None),
    (r"no suitable queue", "no queue offers its time, slots and resources", False, "size"),
    (r"project", _ACCOUNT, False, None),
    (r"unknown queue", "check the queue's name with `tuiplan queues`", False, None),
    (r"parallel environment", "set the queue's `parallel_environment`", False, None),
    (r"(?i)rejected|denied|unknown|invalid|is not a|qsub: ", "check the `directives`", False, None),
)
_OWN_WAIT = re.compile(r"exceeds limit|user limit|dependenc|hold state|execution time not reached")


def submission(reply: Reply) -> Submission:
    if reply.status == 0 and (found := _ID.findall(reply.out)):
        return Accepted(found[-1])
    if reply.status and not _ID.search(reply.out):
        for pattern, remedy, retry, limit in _REFUSALS:
            if re.search(pattern, reply.err):
                return Rejected(f"{remedy} ({reply.complaint})", retry, limit)
    return Unknown(reply.complaint)


def parse_xml(text: str) -> ElementTree.Element:
    """Grid Engine lets control characters through, and writes `<` as `%lt;`."""
    clean = re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f]", "?", text).replace("%lt;", "&lt;")
    try:
        return ElementTree.fromstring(clean[max(0, clean.find("<")) :])
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise SchedulerError(f"Grid Engine's XML cannot be read: {error}") from error


def parse_qstat(text: str) -> list[JobReport]:
    root = parse_xml(text)
    if root.tag != "job_info":
        raise SchedulerError(f"qstat failed: {' '.join(''.join(root.itertext()).split())[:200]}")
    return [_report(job) for job in root.iter("job_list")]


def _report(job: ElementTree.Element) -> JobReport:
    letters, number, tasks = (job.findtext(tag, "") for tag in ("state", "JB_job_number", "tasks"))
    state = JobState.PENDING if set(letters) & set("qE") else JobState.UNKNOWN
    if state is JobState.UNKNOWN and set(letters) & set("rtsST"):
        state = JobState.RUNNING
    asked = {each.get("name"): each.text for each in job.iter("hard_request")}
    queue, _, host = (job.findtext("queue_name") or job.findtext("hard_req_queue", "")).partition(
        "@"
    )
    try:
        elements = min(10**9, sum(len(span) for span, _ in ranges(tasks)))
    except ValueError:
        elements = 1
    reason = "it is held, or waits for another job" if "h" in letters else None
    return JobReport(
        scheduler_id=f"{number}.{tasks}" if tasks else number,
        name=job.findtext("full_job_name") or job.findtext("JB_name", ""),
        state=state,
        queue=queue or None,
        account=job.findtext("JB_project") or None,
        reason="it is in an error state" if "E" in letters else reason,
        stuck="E" in letters,
        own_wait=state is JobState.PENDING and "h" in letters,
        suspended=state is JobState.RUNNING and bool(set(letters) & set("sST")),
        array=number if tasks else None,
        elements=elements,
        cores=quantities.count(job.findtext("slots")),
        hosts=(host or None) if state is JobState.RUNNING else None,
        walltime=quantities.finite(quantities.seconds(asked.get("h_rt"))),
        submitted=quantities.moment(job.findtext("JB_submission_time")),
        started=quantities.moment(job.findtext("JAT_start_time")),
    )


def pending_reasons(text: str) -> dict[str, str]:
    """From the text of `qstat -j`, whose XML one odd variable can spoil."""
    reasons = {}
    for part in re.split(r"^={20,}\n(?=job_number:)", text, flags=re.MULTILINE):
        number = re.match(r"job_number: +(\d+)", part)
        error = re.search(r"^error reason +\d+: +(?:.*?\]: )?(.*)", part, re.MULTILINE)
        info = re.search(r"^scheduling info: +(.*(?:\n +.*)*)", part, re.MULTILINE)
        if number and (said := error or info) and "turned off" not in said[1]:
            reasons[number[1]] = " ".join(said[1].split("\n")[-1].split())[:300]
    return reasons


def is_own_wait(info: str) -> bool:
    """Whether a job's scheduling info names a limit, hold or condition of the user's."""
    return bool(_OWN_WAIT.search(info))
