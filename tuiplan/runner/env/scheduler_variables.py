"""A scheduler's variables, as it would set them in a job of one task's size."""

import re
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import NamedTuple

from tuiplan.runner.dispatch.choose import NodeUse


class OwnJob(NamedTuple):
    """The job that a task would have had."""

    name: str
    directory: str  # these two are where it was added
    submit_host: str | None
    threads: int
    hosts: list[str]
    demands: list[NodeUse]  # on each host
    gpus: list[str]  # on the first
    deadline: int


Keep = Callable[[str], str]  # text -> the path of a file that holds it
_Variables = dict[str, object]

# They describe the shared job, and a job of the task's own would lack them, or has them set anew.
_OF_THE_SHARED_JOB = re.compile(
    r"SLURM_(CPU_BIND.*|MEM_BIND.*|MEM_PER_.*|NTASKS_PER_.*|CPUS_PER_GPU|GPUS.*|JOB_GPUS|TASK_PID"
    r"|STEP.*|SRUN_.*|PTY_.*|LAUNCH_NODE_IPADDR|DISTRIBUTION|UMASK|RESTART_COUNT|.*_PACK_GROUP_.*)"
    r"|SRUN_.*|PMIX?_.*"
)


def is_of_the_shared_job(name: str) -> bool:
    return bool(_OF_THE_SHARED_JOB.fullmatch(name))


def _repeats(counts: list[int]) -> str:
    runs = [(count, len(list(run))) for count, run in groupby(counts)]
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


def _slurm(job: OwnJob, shared: Mapping[str, str], _keep: Keep) -> _Variables:
    first, ranks = job.demands[0], [demand.ranks for demand in job.demands]
    variables: _Variables = {
        "SLURM_JOB_NAME": job.name,
        "SLURM_SUBMIT_DIR": job.directory,
        "SLURM_SUBMIT_HOST": job.submit_host,
        "SLURM_CPUS_PER_TASK": job.threads,
        "SLURM_CPUS_ON_NODE": first.cores,
        "SLURM_JOB_CPUS_PER_NODE": _repeats([demand.cores for demand in job.demands]),
        "SLURM_TASKS_PER_NODE": _repeats(ranks),
        "SLURM_MEM_PER_NODE": first.mem or None,
        **dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), sum(ranks)),
        **dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), len(job.hosts)),
        **dict.fromkeys(("SLURM_NODELIST", "SLURM_JOB_NODELIST"), ",".join(job.hosts)),
        **dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS"), 0),
        "HOSTNAME": shared.get("SLURMD_NODENAME"),
    }
    if job.gpus:
        variables |= {"SLURM_GPUS_ON_NODE": len(job.gpus), "SLURM_JOB_GPUS": ",".join(job.gpus)}
    if "SLURM_JOB_END_TIME" in shared:  # these two came with 23.02
        variables["SLURM_JOB_END_TIME"] = job.deadline
    if spelt := re.search("cpu[:=]", shared.get("SLURM_TRES_PER_TASK", "")):
        variables["SLURM_TRES_PER_TASK"] = f"{spelt[0]}{job.threads}"
    return variables


def _pbs(job: OwnJob, shared: Mapping[str, str], keep: Keep) -> _Variables:
    is_torque = "PBS_NUM_PPN" in shared  # which lists a host for each core, and not for each rank
    counts = [demand.cores if is_torque else demand.ranks for demand in job.demands]
    lines = "".join(f"{host}\n" * count for host, count in zip(job.hosts, counts, strict=True))
    variables: _Variables = {
        "PBS_JOBNAME": job.name,
        "PBS_O_WORKDIR": job.directory,
        "PBS_O_HOST": job.submit_host,
        "PBS_NODEFILE": keep(lines),
        "PBS_NODENUM": 0,
        "PBS_TASKNUM": 1,
    }
    if is_torque:
        sizes = {"PBS_NUM_PPN": counts[0], "PBS_NP": sum(counts), "PBS_NUM_NODES": len(counts)}
        return variables | sizes | {"PBS_VNODENUM": 0}
    return variables | {"NCPUS": job.demands[0].cores // job.demands[0].ranks}


def _grid_engine(job: OwnJob, shared: Mapping[str, str], keep: Keep) -> _Variables:
    queue = shared.get("QUEUE", "")
    lines = [
        f"{host} {demand.cores} {queue}@{host} UNDEFINED\n"
        for host, demand in zip(job.hosts, job.demands, strict=True)
    ]
    return {
        **dict.fromkeys(("JOB_NAME", "REQUEST", "REQNAME"), job.name),
        "SGE_O_WORKDIR": job.directory,
        "SGE_O_HOST": job.submit_host,
        "SGE_CWD_PATH": job.directory,
        "NSLOTS": sum(demand.cores for demand in job.demands),
        **dict.fromkeys(("NHOSTS", "NQUEUES"), len(job.hosts)),
        "PE_HOSTFILE": keep("".join(lines)) if "PE_HOSTFILE" in shared else None,
        "SGE_HGR_gpu": " ".join(job.gpus) if "SGE_HGR_gpu" in shared else None,
    }


_BY_HOST_READER = {"slurm": _slurm, "pbs": _pbs, "sge": _grid_engine}


def of_own_job(
    reader: str | None, job: OwnJob, shared: Mapping[str, str], keep: Keep
) -> dict[str, str]:
    """Return the variables for the trait `host_reader`. `shared` are those of the real job."""
    if reader not in _BY_HOST_READER:
        return {}
    variables = _BY_HOST_READER[reader](job, shared, keep)
    return {name: str(value) for name, value in variables.items() if value is not None}


def of_the_submitter(reader: str | None, added_with: Mapping[str, str]) -> dict[str, str]:
    """Return the submitting shell's variables, as PBS and Grid Engine rename them."""
    prefix = {"pbs": "PBS_O_", "sge": "SGE_O_"}.get(reader or "")
    names = ("HOME", "PATH", "SHELL", "LOGNAME", "MAIL", "TZ")
    return {prefix + name: added_with[name] for name in names if prefix and name in added_with}
