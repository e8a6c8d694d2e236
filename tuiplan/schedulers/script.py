"""A job's script, less the directives that each scheduler adds."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from tuiplan.model.site.machine import Machine
from tuiplan.protocol import jobdir
from tuiplan.runner.start.activation import define_functions
from tuiplan.runner.start.shell import checked
from tuiplan.schedulers.protocol import JobRequest


def own_directives(request: JobRequest, machine: Machine) -> list[str]:
    """List the machine's, the queues' and the tasks' directives, the more particular later."""
    queues = [machine.queues.get(name or "") for name in (request.shape.via, request.shape.queue)]
    of_queues = [line for queue in queues if queue for line in queue.directives]
    return [*machine.directives, *of_queues, *request.shape.directives]


def job_script(
    prefix: str,
    options: Iterable[str],
    request: JobRequest,
    machine: Machine,
    *,
    own_output: bool = False,
) -> str:
    """Return a script with each of the options as a directive after `prefix`."""
    lines = ["#!/bin/bash"]
    lines += [f"{prefix} {option.removeprefix(prefix).strip()}" for option in options]
    lines += ["", "export TUIPLAN_STARTED=$(date +%s)"]
    if own_output:
        lines.append(f"exec >> {shlex.quote(str(request.directory / jobdir.OUTPUT))} 2>&1")
    if machine.prologue:
        before = shlex.quote(str(request.directory / jobdir.BEFORE_PROLOGUE))
        lines += [f"{define_functions(machine.prologue)}(umask 077; env -0 > {before})"]
        for line in machine.prologue:
            # Not the line's own status: Grid Engine gives 99 and 100 a meaning.
            complain = shlex.join(["echo", f"tuiplan: the prologue failed: {line}"])
            lines.append(checked(line, on_failure=f"{{ {complain} >&2; exit 1; }}").rstrip())
        lines.append("set +eu")
        lines.append('for name in $(compgen -A function); do export -f "$name"; done')
    lines.append("exec " + shlex.join([*request.runner, "job", str(request.directory)]))
    return "\n".join(lines) + "\n"


def write_script(request: JobRequest, text: str) -> Path:
    path = request.directory / jobdir.SCRIPT
    path.write_text(text, errors="surrogateescape")
    return path
