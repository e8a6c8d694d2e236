"""Slurm's reasons for holding or refusing a job, in plain words."""

import re

from tuiplan.schedulers.commands import Reply
from tuiplan.schedulers.protocol import Accepted, Rejected, Submission, Unknown

_WAITING = {
    "Priority": "jobs of higher priority are ahead of it",
    "Resources": "it is next, and waits for nodes to come free",
    "Dependency": "it waits for another job",
    "BeginTime": "its start time has not come",
    "JobHeldUser": "you have held it",
    "JobHeldAdmin": "an administrator has held it",
    "JobArrayTaskLimit": "the array runs as many elements as it may",
    "Licenses": "it waits for a licence",
    "Reservation": "it waits for its reservation",
    "Partition(Down|Inactive)": "its partition is down",
    "ReqNodeNotAvail.*|Nodes required.*": "the nodes that it needs are down, drained or reserved",
    "(QOS|Assoc)\\w*Jobs\\w*": "you are at the limit on running jobs",
    "(QOS|Assoc)Grp\\w*(Minutes|Wall)\\w*": "the account's allocation of time is used up",
    "(QOS|Assoc|Max)\\w*(Grp|PerUser|PerAccount)\\w*": (
        "running jobs hold all that you may use at once"
    ),
}
_STUCK = {
    "PartitionTimeLimit|\\w+MaxWallDurationPerJob\\w*": ("max_time", "more time than is allowed"),
    "PartitionNodeLimit|\\w+MaxNodePerJob\\w*": (
        "max_nodes",
        "a number of nodes that is not allowed",
    ),
    "\\w+MaxCpuPerJob\\w*": ("max_cores", "more cores than are allowed"),
    "\\w+MaxGRESPerJob\\w*": ("max_gpus", "more GPUs than are allowed"),
    "\\w+Max\\w+Per(Job|Node)\\w*|MaxMemPerLimit": (None, "more than one job may have"),
    "QOSMin\\w+": (None, "less than the queue's minimum"),
    "PartitionConfig": ("size", "more than the partition has or allows"),
    "BadConstraints": (None, "nodes that the partition does not have"),
    "InvalidAccount|AccountNotAllowed": (None, "an account that may not run there"),
    "InvalidQOS|QOSNotAllowed": (None, "a QOS that may not run there"),
    "DependencyNeverSatisfied": (None, "a job to succeed that has failed"),
}

_OWN_WAIT = re.compile(r"Dependency\w*|BeginTime|JobHeld\w+|\w+Limit|(QOS|Assoc|Max)\w+")


def is_own_wait(reason: str) -> bool:
    """Whether the job waits for a limit, hold or condition of the user's, and not for nodes."""
    return bool(_OWN_WAIT.fullmatch(reason))


def explain(reason: str) -> tuple[str | None, str | None, bool]:
    """A pending reason in words, the limit that it breaks, and whether it is for ever."""
    for pattern, (limit, what) in _STUCK.items():
        if re.fullmatch(pattern, reason):
            return f"it can never start: it asks for {what} ({reason})", limit, True
    words = next(
        (text for pattern, text in _WAITING.items() if re.fullmatch(pattern, reason)), reason
    )
    return (None if reason in ("", "None", "(null)") else words), None, False


_ACCEPTED = re.compile(
    r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )([\w.-]+))?[ \t\r]*$", re.MULTILINE
)
_ACCOUNT = "set `account` in the machine file, or give --account"
# In order: the first line of a reply tells more than its last.
_REFUSALS: tuple[tuple[str, str, bool, str | None], ...] = (
    (r"MaxSubmitJob|GrpSubmitJob", "you are at the submit limit", True, "submit_limit"),
    (
        r"connect failure|temporarily (unable|disabled)|Munge",
        "Slurm is not taking jobs",
        True,
        None,
    ),
    (r"(inactive or drain|partition not available)", "the partition is closed", True, None),
    (r"MaxWallDuration|time limit is invalid", "lower `max_time`", False, "max_time"),
    (r"MaxNodePerJob|Node count specification", "lower `max_nodes`", False, "max_nodes"),
    (r"MaxCpuPerJob", "lower `max_cores`", False, "max_cores"),
    (r"MaxGRESPerJob", "lower `max_gpus`", False, "max_gpus"),
    (r"QOSMin", "set the queue's `min_nodes` in the machine file", False, None),
    (r"Job violates accounting/QOS policy", "a limit of your QOS or account applies", False, None),
    (r"(?i)\baccount\b|\bproject\b", f"an account is needed: {_ACCOUNT}", False, None),
    (r"(?i)\bqos\b", "a QOS is needed: set the queue's `qos` in the machine file", False, None),
    (
        r"(?i)feature|constraint|architecture",
        "a constraint is needed: set the queue's `constraint` in the machine file",
        False,
        None,
    ),
    (r"(?i)partition", "check the queue's name with `tuiplan queues`", False, None),
    (
        r"node configuration|Memory specification|gres",
        "check [node] in the machine file",
        False,
        None,
    ),
    (r"unrecognized option|invalid option", "check `directives` in the machine file", False, None),
    (r"Batch job submission failed|sbatch: (error|fatal)", "the site refused it", False, None),
)
_IN_DOUBT = re.compile(
    r"(?i)timed out|Zero Bytes|receive failure|send failure|connection (reset|failure)"
    r"|Unexpected message|standby mode"
)


def submission(reply: Reply) -> Submission:
    if reply.status == 0 and (found := _ACCEPTED.findall(reply.out)):
        return Accepted(found[-1][0], found[-1][1] or None)
    if reply.status and not _IN_DOUBT.search(reply.err) and not _ACCEPTED.search(reply.out):
        for pattern, remedy, retry, limit in _REFUSALS:
            if re.search(pattern, reply.err + reply.out):
                return Rejected(f"{remedy} ({reply.complaint})", retry, limit)
    return Unknown(reply.complaint)
