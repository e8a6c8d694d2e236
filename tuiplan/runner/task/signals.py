"""Which processes of an attempt get a signal.

TERM is for all of them. The warning to save is for the program, and not for its helpers: a pool of
workers would die of it, and take with it the program that was about to save.
"""

import signal
from collections.abc import Iterator

from tuiplan.protocol.jobdir import Entry
from tuiplan.runner.cluster import steps
from tuiplan.runner.commands import requests
from tuiplan.runner.node import processes
from tuiplan.runner.node.descendants import send
from tuiplan.runner.node.processes import Members, Process
from tuiplan.runner.start.starter import Started
from tuiplan.runner.task import slices

_SHELLS = frozenset(("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"))
_SIGNALS_ITS_GROUP = "timeout"  # it would pass the warning on to the helpers too


def terminate(entry: Entry, started: Started) -> None:
    needs_time = "kill_after" in entry.get("setup", {}) or "checkpoint" in entry
    if needs_time and started.has_steps:
        _send(started, started.tree.members(), signal.SIGTERM)
    else:
        started.tree.signal(signal.SIGTERM)


def warn(entry: Entry, started: Started, *, has_had_term: bool) -> set[int]:
    """Tell a task to save, and return the processes that must end before it has.

    A second TERM could cut short the saving that the first has begun, so none is sent.
    """
    tree, number = started.tree, slices.warning_of(entry)
    if number == signal.SIGKILL or not (members := tree.members()):
        tree.signal(number)
        return {tree.leader}
    chosen = _to_be_warned(members, number, tree.leader if started.has_supervisor else None)
    if not (has_had_term and number == signal.SIGTERM):
        _send(started, {pid: members[pid] for pid in chosen}, number)
    return set(chosen)


def pass_on(request: requests.Request, started: Started) -> None:
    """Send a signal that the task has asked `scancel` for, to the parts that it has named."""
    members = started.tree.members()
    pids = list(members)[1:] if started.has_supervisor else list(members)
    sruns = [pid for pid in pids if members[pid].name == "srun"]
    launchers = [pid for pid in sruns if members[pid].parent not in sruns]  # each has a helper
    chosen = {
        requests.SCRIPT: pids[:1],
        requests.STEPS: launchers,
        requests.ALL: [pid for pid in pids if pid not in sruns] + launchers,
    }[request.what]
    _send(started, {pid: members[pid] for pid in chosen}, request.signal)


def _send(started: Started, recipients: Members, number: int) -> None:
    if started.has_steps and steps.would_kill(number):
        steps.signal_gently(recipients, number)
    else:
        send(recipients, number)


def _to_be_warned(members: Members, number: int, supervisor: int | None) -> list[int]:
    """Return the topmost programs that handle the signal, and all that wait for them.

    Those that wait are told so that they start nothing more. If no program handles the signal,
    all get it but what a script has put in the background, which is left to that script's trap.
    """
    programs = {pid: processes.program_of(pid) for pid in members}
    shells = {pid for pid, program in programs.items() if program in _SHELLS or pid == supervisor}
    spared = {pid for pid, process in members.items() if process.name == _SIGNALS_ITS_GROUP}
    handlers = {pid for pid, process in members.items() if process.handles(number)} - spared
    savers = handlers - shells
    chosen = {pid for pid in handlers if savers.isdisjoint(_ancestors(members[pid], members))}
    if not savers:
        chosen |= {pid for pid, process in members.items() if not process.is_in_background}
    waiting = {ancestor for pid in chosen for ancestor in _ancestors(members[pid], members)}
    return [pid for pid in members if pid in chosen | waiting and pid not in spared]


def _ancestors(process: Process, members: Members) -> Iterator[int]:
    while process.parent in members:
        yield process.parent
        process = members[process.parent]
