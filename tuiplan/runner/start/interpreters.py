"""Python processes that stay between calls, so that a call pays for no start and no imports.

A call is a task whose setup has `calls`. Its `argv` starts an interpreter, which gets each call
through a socket pair: a line of JSON, with a pipe for each of STREAMS. It tells of the call's end
on the last of those. The other side is `tuiplan/calls/worker.py`.
"""

import array
import contextlib
import json
from collections.abc import Callable, Mapping

from tuiplan.protocol.jobdir import ANSWER, Setup
from tuiplan.runner.env.scratch import AttemptScratch
from tuiplan.runner.node import pinning
from tuiplan.runner.node.descendants import Descendants, ProcessTree
from tuiplan.runner.start import activation, shell

STATUS = 4
STREAMS = (1, 2, ANSWER, STATUS)
_REQUEST_DESCRIPTOR = 8
_OF_EACH_CALL = "TUIPLAN_"  # such variables are sent with the call
_MOST_FILLED_SCRATCH = 16  # then the interpreter is dismissed, so that they can be cleared

Spawn = Callable[[list[str], dict[int, int]], int]  # arguments and descriptors -> a pid


class Interpreter:
    """One Python process, which starts with its first call."""

    def __init__(self, kind: object, idle: list["Interpreter"], descendants: Descendants) -> None:
        self.kind = kind  # it can make the calls of tasks that agree in this
        self.cpu = 0.0  # seconds that its earlier calls have used
        self._idle, self._descendants = idle, descendants
        self._tree: ProcessTree | None = None
        self._cpus: list[int] = []
        # A library may keep files there from one call to the next, so none is cleared before the
        # interpreter has ended. Only the last can still be empty.
        self._scratch: list[AttemptScratch] = []

    def scratch(self, new: Callable[[], AttemptScratch]) -> AttemptScratch:
        """Return empty scratch for the next call."""
        if not (self._scratch and self._scratch[-1].is_untouched):
            self._scratch.append(new())
        return self._scratch[-1]

    def call(
        self,
        setup: Setup,
        variables: Mapping[str, str],
        spawn: Spawn,
        writers: Mapping[int, int],
    ) -> ProcessTree:
        """Start a call. `variables` are those in which it may differ from the last one."""
        request = json.dumps({"calls": setup["calls"], "environment": variables}).encode() + b"\n"
        if self._tree and self._tree.leader in self._tree.roots and self._ask(request, writers):
            return self._tree
        import socket  # most runners never need it

        self._end_process()  # it has died while it was idle
        self._socket, far_end = socket.socketpair()
        self._rights = socket.SOL_SOCKET, socket.SCM_RIGHTS
        with far_end:
            descriptors = {1: writers[1], 2: writers[2], _REQUEST_DESCRIPTOR: far_end.fileno()}
            self._tree = self._descendants.start(lambda: spawn(_prepared(setup), descriptors))
            self._ask(request, writers)
        return self._tree

    def _ask(self, request: bytes, writers: Mapping[int, int]) -> bool:
        pipes = array.array("i", [writers[stream] for stream in STREAMS])
        with contextlib.suppress(ConnectionError):
            self._socket.sendmsg([request], [(*self._rights, pipes)])
            return True
        return False

    def move_to(self, cpus: list[int]) -> None:
        if self._tree and cpus != self._cpus:
            pinning.move(self._tree.leader, cpus)
            self._cpus = cpus

    def end_call(self, *, may_go_on: bool) -> None:
        if may_go_on and len(self._scratch) <= _MOST_FILLED_SCRATCH:
            self._idle.append(self)
        else:
            self.dismiss()

    def dismiss(self) -> None:
        self._end_process()
        while self._scratch:
            self._scratch.pop().clear()

    def _end_process(self) -> None:
        if self._tree:
            self._descendants.close(self._tree)
            self._socket.close()
        self._tree, self.cpu, self._cpus = None, 0.0, []


class Interpreters:
    def __init__(self, descendants: Descendants) -> None:
        self._descendants = descendants
        self._idle: list[Interpreter] = []

    def make_room(self) -> None:
        """Dismiss the idle ones, which hold memory and GPUs that nobody has booked."""
        while self._idle:
            self._idle.pop().dismiss()

    def take(self, setup: Setup, environment: Mapping[str, str]) -> Interpreter:
        """Return an idle interpreter that suits a call, or else a new one."""
        lasting = {name: value for name, value in environment.items() if not is_of_one_call(name)}
        kind = setup["argv"], setup.get("pre_exec"), lasting
        for interpreter in reversed(self._idle):
            if interpreter.kind == kind:
                self._idle.remove(interpreter)
                return interpreter
        self.make_room()
        return Interpreter(kind, self._idle, self._descendants)


def is_call(setup: Setup) -> bool:
    return "calls" in setup and "argv" in setup


def is_of_one_call(variable: str) -> bool:
    return variable.startswith(_OF_EACH_CALL)


def _prepared(setup: Setup) -> list[str]:
    """Return the interpreter's arguments, behind `pre_exec`, which runs once for all its calls."""
    if not (lines := setup.get("pre_exec")):
        return setup["argv"]
    steps = activation.define_functions(lines) + "".join(map(shell.checked, lines))
    return ["bash", "-c", f'{steps}exec "$@"', "bash", *setup["argv"]]
