"""Having the scheduler start one runner on each node of a job."""

import contextlib
import os
import signal
import time

from tuiplan.protocol.jobdir import Header
from tuiplan.resources.allocation import file_lines, job_hosts


def spread_commands(header: Header, runner: list[str]) -> list[list[str]]:
    """`runner` takes the number of its share as a last argument, where Slurm does not tell it."""
    scheduler, shares = header["scheduler"], header["shares"]
    if scheduler == "slurm":
        # A failed node must not take the others with it, and tasks are not the ranks of a step.
        options = ["--no-kill", "--kill-on-bad-exit=0", "--wait=0", "--mpi=none", "--cpu-bind=none"]
        size = [f"--nodes={shares}", f"--ntasks={shares}", "--ntasks-per-node=1"]
        whole = ["--whole", "--overlap"] if header["stay"] else ["--whole"]
        return [["srun", *options, *size, *whole, "--export=ALL", *runner]]
    hosts = list(job_hosts(scheduler, os.environ))
    if scheduler == "sge":
        starts = [["qrsh", "-inherit", "-nostdin", "-noshell", host] for host in hosts]
    else:
        lines = [words[0] for words in file_lines(os.environ, "PBS_NODEFILE")]
        dashes = ["--"] if scheduler == "pbs" else []
        # Where several chunks share a host, each has its own line.
        firsts = range(shares) if len(lines) == shares else map(lines.index, hosts)
        starts = [["pbsdsh", "-n", str(index), *dashes] for index in firsts]
    starts += [[]] * (shares - len(starts))
    # The script's own node needs no help, and keeps the job's environment.
    return [[*(starts[share] if share else []), *runner, str(share)] for share in range(shares)]


def run_all(commands: list[list[str]], tell_to_stop: bool) -> bool:
    """Run them side by side, and outlast them whatever signal comes. True if all succeeded."""
    pids = [os.posix_spawnp(command[0], command, os.environ) for command in commands]

    def pass_on(*_: object) -> None:
        for pid in pids if tell_to_stop else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, pass_on)
    succeeded = True
    while pids:
        pid, status = os.wait()
        with contextlib.suppress(ValueError):
            pids.remove(pid)
            succeeded &= status == 0
    return succeeded


def job_start() -> float:
    """When the job's script began, since its prologue counts against the walltime."""
    return float(os.environ.get("TUIPLAN_STARTED") or time.time())
