"""Signalling a task whose ranks are steps of srun, which answers TERM by killing them at once."""

import os
import re
import signal

from tuiplan.runner.node.descendants import send
from tuiplan.runner.node.processes import Members

_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGKILL)  # by srun, to its ranks
_PATIENCE = 20  # seconds for Slurm to answer


def would_kill(number: int) -> bool:
    """Tell whether srun would answer this signal by killing its ranks."""
    return "SLURM_JOB_ID" in os.environ and number not in _PASSED_ON


def signal_gently(recipients: Members, number: int) -> None:
    """Signal these processes, but for each srun its ranks. It forks, as Slurm may be slow."""
    if os.fork():
        return
    try:
        signal.set_wakeup_fd(-1)
        os.closerange(3, 1 << 16)
        _signal(recipients, number, os.environ["SLURM_JOB_ID"])
    except BaseException:
        send(recipients, number)
    finally:
        os._exit(0)


def _signal(recipients: Members, number: int, job_id: str) -> None:
    import subprocess  # late, as it would cost every other runner memory and start-up time

    sruns = {pid for pid, process in recipients.items() if process.name == "srun"}
    steps = []
    if sruns:
        ask = ["scontrol", "--all", "--oneliner", "show", "step", job_id]  # hidden partitions too
        said = subprocess.run(ask, capture_output=True, timeout=_PATIENCE, check=True).stdout
        here = os.uname().nodename.partition(".")[0]
        shown = re.findall(r"StepId=(\S+).* SrunHost:Pid=([^\s.:]+)\S*:(\d+)", os.fsdecode(said))
        steps = [step for step, host, pid in shown if int(pid) in sruns and host == here]
    if not steps:  # none has begun, so there is nothing to save
        send(recipients, number)
        return
    send([pid for pid in recipients if pid not in sruns], number)
    cancel = ["scancel", f"--signal={int(number)}", *steps]
    subprocess.run(cancel, capture_output=True, timeout=_PATIENCE, check=True)
