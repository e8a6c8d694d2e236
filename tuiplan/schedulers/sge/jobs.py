"""Reads the output of Grid Engine's qstat and qsub."""

import re
from xml.etree import ElementTree

from tuiplan.model.errors import SchedulerError
from tuiplan.model.job import JobReport, JobState
from tuiplan.schedulers import quantities
from tuiplan.schedulers.commands import Refusal, Reply, rejection
from tuiplan.schedulers.protocol import Accepted, Submission, Unknown

_ID = re.compile(r"^(?:Your job )?(\d+)(?: \(.*\) has been submitted)?[ \t\r]*$", re.MULTILINE)
_ACCOUNT = "a project is needed: set `account` in the machine file, or give --account"
_REFUSALS = (
    Refusal(r"jobs are allowed per user", "you are at the submit limit", True, "submit_limit"),
    Refusal(r"jobs are allowed|Connection refused", "the cluster is not taking jobs", retry=True),
    Refusal(r"no suitable queue", "no queue offers its time, slots and resources", limit="size"),
    Refusal(r"project", _ACCOUNT),
    Refusal(r"unknown queue", "check the queue's name with `tuiplan queues`"),
    Refusal(r"parallel environment", "set the queue's `parallel_environment`"),
    Refusal(r"(?i)rejected|denied|unknown|invalid|is not a|qsub: ", "check the `directives`"),
)
_OWN_WAIT = re.compile(r"exceeds limit|user limit|dependenc|hold state|execution time not reached")


def submission(reply: Reply) -> Submission:
    if reply.status == 0 and (ids := _ID.findall(reply.out)):
        return Accepted(ids[-1])
    if reply.status and not _ID.search(reply.out):
        return rejection(_REFUSALS, reply.err, reply) or Unknown(reply.complaint)
    return Unknown(reply.complaint)


def parse_xml(text: str) -> ElementTree.Element:
    """Parse XML in which Grid Engine lets control characters through, and `<` is `%lt;`."""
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
    asked = {request.get("name"): request.text for request in job.iter("hard_request")}
    place = job.findtext("queue_name") or job.findtext("hard_req_queue", "")
    queue, _, host = place.partition("@")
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
        elements=quantities.elements(tasks),
        cores=quantities.count(job.findtext("slots")),
        hosts=(host or None) if state is JobState.RUNNING else None,
        walltime=quantities.finite_seconds(asked.get("h_rt")),
        submitted=quantities.moment(job.findtext("JB_submission_time")),
        started=quantities.moment(job.findtext("JAT_start_time")),
    )


def pending_reasons(text: str) -> dict[str, str]:
    """Read why jobs wait from the text of `qstat -j`, whose XML one odd variable can spoil."""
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
