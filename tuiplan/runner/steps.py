"""Signalling a task whose ranks are steps of srun, which answers TERM by killing them at once."""

import contextlib
import os
import re
import signal

from tuiplan.runner import groups

_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGKILL)  # by srun, to its ranks
_PATIENCE = 20


def would_kill(number: int) -> bool:
    return "SLURM_JOB_ID" in os.environ and number not in _PASSED_ON


def signal_gently(group: int, number: int) -> None:
    """In a process of its own, as Slurm may be slow to answer."""
    if os.fork():
        return
    try:
        signal.set_wakeup_fd(-1)
        os.closerange(3, 1 << 16)
        _signal(group, number, os.environ["SLURM_JOB_ID"])
    except BaseException:
        groups.send(group, number)
    finally:
        os._exit(0)


def _signal(group: int, number: int, job_id: str) -> None:
    import subprocess  # late, as it would cost every other runner memory and start-up time

    processes = groups.members([group])[group]
    sruns = {pid for pid, each in processes.items() if each.name == "srun"}
    steps = []
    if sruns:
        ask = ["scontrol", "--oneliner", "show", "step", job_id]
        said = subprocess.run(ask, capture_output=True, timeout=_PATIENCE, check=True).stdout
        here = os.uname().nodename.partition(".")[0]
        found = re.findall(r"StepId=(\S+).* SrunHost:Pid=([^\s.:]+)\S*:(\d+)", os.fsdecode(said))
        steps = [step for step, host, pid in found if int(pid) in sruns and host == here]
    if not steps:  # none has begun, so there is nothing to save
        groups.send(group, number)
        return
    for pid in processes.keys() - sruns:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    cancel = ["scancel", f"--signal={int(number)}", *steps]
    subprocess.run(cancel, capture_output=True, timeout=_PATIENCE, check=True)
