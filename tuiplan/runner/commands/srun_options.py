"""srun's options, and where its program begins. That is never guessed."""

import os
import subprocess
from functools import partial

from tuiplan.runner.commands.options import Grammar, Option, letters, names, scan

_GRAMMAR = Grammar(
    valued=names(
        """account acctg-freq begin chdir cluster clusters comment constraint container
        container-id core-spec cores-per-socket cpu-bind cpu_bind cpu-freq cpus-per-gpu
        cpus-per-task deadline dependency distribution epilog error exclude export extra-node-info
        gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags
        het-group hint input job-name jobid licenses mail-type mail-user mem mem-bind mem-per-cpu
        mem-per-gpu mincpus mpi msg-timeout network nodefile nodelist nodes ntasks ntasks-per-core
        ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output partition profile prolog
        qos relative reservation signal slurmd-debug sockets-per-node task-epilog task-prolog
        tasks-per-node threads threads-per-core time time-min tmp tres-bind tres-per-task wait
        wckey"""
    ),
    flags=names(
        """bcast compress contiguous disable-status exact exclusive external-launcher help hold
        immediate interactive kill-on-bad-exit label multi-prog nice no-allocate no-kill
        oom-kill-step overcommit overlap oversubscribe preserve-env propagate pty quiet
        quit-on-interrupt reboot resv-ports send-libs spread-job stepmgr test-only unbuffered usage
        use-min-nodes verbose version wait-for-children whole x11"""
    ),
    short=letters(
        """A=account b=begin B=extra-node-info c=cpus-per-task C=constraint d=dependency D=chdir
        e=error E=preserve-env F=nodefile G=gpus h=help H=hold i=input I=immediate J=job-name
        k=no-kill K=kill-on-bad-exit l=label L=licenses m=distribution M=clusters n=ntasks N=nodes
        o=output O=overcommit p=partition q=qos Q=quiet r=relative s=oversubscribe S=core-spec
        t=time T=threads u=unbuffered v=verbose V=version w=nodelist W=wait x=exclude
        X=disable-status Z=no-allocate"""
    ),
    attached_only="IKk",
    ends_at_a_word=True,
)
_OTHER_SPELLINGS = {"cpu_bind": "cpu-bind", "tasks-per-node": "ntasks-per-node"}
_PATIENCE = 60


def _takes_value(srun: str, option: str) -> bool:
    """Ask the real srun about an option of a plug-in, or of a newer Slurm. Nothing is started."""
    said = subprocess.run(
        [srun, option],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_PATIENCE,
        env={**os.environ, "LC_ALL": "C"},
    )
    return b"requires an argument" in said.stderr


def split(words: list[str], srun: str) -> tuple[list[Option], list[str]]:
    """Return the options, and the program with its arguments. `srun` is the real one's path."""
    options, program = scan(words, _GRAMMAR, partial(_takes_value, srun))
    named = [each._replace(name=_OTHER_SPELLINGS.get(each.name, each.name)) for each in options]
    return named, program
