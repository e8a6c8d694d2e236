"""A task's facts as Slurm spells them, under the names that squeue, sacct and scontrol use."""

import os
import pwd
import time

from tuiplan.runner.commands.job_facts import JobFacts

SHORT_STATES = {
    "PENDING": "PD",
    "RUNNING": "R",
    "COMPLETED": "CD",
    "FAILED": "F",
    "CANCELLED": "CA",
    "TIMEOUT": "TO",
    "OUT_OF_MEMORY": "OOM",
}
_NO_INDEX = "N/A"


def has_state(facts: JobFacts, states: str) -> bool:
    """Tell whether a task is in one of a list of states, such as `pd,running`."""
    return not {facts["state"], SHORT_STATES[facts["state"]]}.isdisjoint(states.upper().split(","))


def duration(seconds: float | None, *, padded: bool) -> str:
    """Spell a duration `padded` to HH:MM:SS, or as squeue does, with no hours if they are 0."""
    if seconds is None:
        return "UNLIMITED"
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    day, hour = divmod(hours, 24)
    if day:
        return f"{day}-{hour:02}:{minute:02}:{second:02}"
    if padded:
        return f"{hour:02}:{minute:02}:{second:02}"
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def _moment(seconds: float | None) -> str:
    if seconds is None:
        return "Unknown"
    pattern = os.environ.get("SLURM_TIME_FORMAT", "")
    return time.strftime(
        pattern if "%" in pattern else "%Y-%m-%dT%H:%M:%S", time.localtime(seconds)
    )


def _memory(mb: int) -> str:
    return f"{mb // 1024}G" if mb and not mb % 1024 else f"{mb}M"


def of(facts: JobFacts, *, padded: bool) -> dict[str, str]:
    """Return every field, by its name in lower case."""
    started, limit, state = facts.get("started"), facts.get("limit"), facts["state"]
    elapsed = 0 if started is None else facts.get("ended", time.time()) - started
    end = facts.get("ended") or (started + limit if started and limit is not None else None)
    array, hosts = facts.get("array"), facts["hosts"]
    user = pwd.getpwuid(os.getuid())
    nodes, reason = max(1, len(hosts)), facts.get("reason", "None")
    tres = f"cpu={facts['cpus']},mem={_memory(facts['mem'] * nodes)},node={nodes}"
    values: dict[str, object] = {
        "jobid": f"{array[0]}_{array[1]}" if array else facts["id"],
        "jobidraw": facts["id"],
        "arrayjobid": array[0] if array else facts["id"],
        "arraytaskid": array[1] if array else _NO_INDEX,
        "name jobname": facts["name"],
        "state": state,
        "statecompact": SHORT_STATES[state],
        "reason": reason,
        "reasonlist": ",".join(hosts) or f"({reason})",
        "exitcode exit_code derivedexitcode": f"{facts.get('exit_code', 0)}:0",
        "restartcnt restarts": facts["restarts"],
        "requeue": int(facts["may_requeue"]),
        "user username": user.pw_name,
        "uid userid": user.pw_uid,
        "partition": facts["partition"],
        "account": facts.get("account", ""),
        "qos": facts.get("qos", ""),
        "cluster": os.environ.get("SLURM_CLUSTER_NAME", ""),
        "nodelist": ",".join(hosts),
        "batchhost": hosts[0] if hosts else "n/a",
        "numnodes nnodes allocnodes reqnodes": nodes,
        "numcpus ncpus alloccpus reqcpus": facts["cpus"],
        "numtasks ntasks": facts["ranks"],
        "cpus-per-task mincpus": max(1, facts["cpus"] // facts["ranks"]),
        "minmemory reqmem": _memory(facts["mem"]),
        "tres-alloc alloctres reqtres": tres,
        "submittime submit": _moment(facts["submitted"]),
        "starttime start": _moment(started),
        "endtime": _moment(end),
        "end": _moment(facts.get("ended")),
        "timeused elapsed": duration(elapsed, padded=padded),
        "elapsedraw": int(elapsed),
        "cputime": duration(elapsed * facts["cpus"], padded=padded),
        "timelimit": duration(limit, padded=padded),
        "timeleft": duration(None if limit is None else limit - elapsed, padded=padded),
        "command": facts["command"].replace("\n", " "),
        "workdir": facts["directory"],
        "stdout": facts.get("stdout", ""),
        "stderr": facts.get("stderr", ""),
    }
    return {name: str(value) for names, value in values.items() for name in names.split()}
