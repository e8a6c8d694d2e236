"""Python processes that stay between calls, so that a call pays for no start and no imports.

A call is a task whose setup has `calls`. Its `argv` starts an interpreter, which gets each call
through a socket pair: a line of JSON, with a pipe for each of STREAMS. It tells of the call's end
on the last of those, and kills its own process group once the socket is closed. The other side is
`tuiplan/calls/worker.py`.
"""

import array
import contextlib
import json
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from tuiplan.protocol.jobdir import ANSWER
from tuiplan.runner import activation, pinning

STATUS = 4
STREAMS = (1, 2, ANSWER, STATUS)
_REQUEST_DESCRIPTOR = 8
_OF_EACH_CALL = "TUIPLAN_"  # such variables are sent with the call

Spawn = Callable[[list[str], dict[int, int]], int]  # arguments and descriptors -> a pid


class Interpreter:
    def __init__(self, kind: object, idle: list["Interpreter"]) -> None:
        import socket  # most runners never need it

        self.kind = kind  # it can make the calls of tasks that agree in this
        self.pid = 0
        self.cpu = 0.0  # seconds that its earlier calls have used
        self._idle = idle
        self._cpus: list[int] = []
        self._socket, self.far_end = socket.socketpair()
        self._rights = socket.SOL_SOCKET, socket.SCM_RIGHTS

    def ask(self, request: bytes, writers: Mapping[int, int]) -> bool:
        """False if it has died while it was idle."""
        pipes = array.array("i", [writers[stream] for stream in STREAMS])
        with contextlib.suppress(ConnectionError):
            self._socket.sendmsg([request], [(*self._rights, pipes)])
            return True
        self.dismiss()
        return False

    def move_to(self, cpus: list[int]) -> None:
        if cpus != self._cpus:
            pinning.move(self.pid, cpus)
            self._cpus = cpus

    def rest(self) -> None:
        self._idle.append(self)

    def dismiss(self) -> None:
        self._socket.close()


class Interpreters:
    def __init__(self) -> None:
        self._idle: list[Interpreter] = []

    def make_room(self) -> None:
        """Before any other process starts, as idle ones hold memory and GPUs unbooked."""
        while self._idle:
            self._idle.pop().dismiss()

    def call(
        self,
        setup: Mapping[str, Any],
        environment: Mapping[str, str],
        writers: Mapping[int, int],
        spawn: Spawn,
    ) -> Interpreter:
        """Start a call, in an idle interpreter if one suits."""
        lasting, own = dict(environment), {}
        for name in [name for name in lasting if name.startswith(_OF_EACH_CALL)]:
            own[name] = lasting.pop(name)
        request = json.dumps({"calls": setup["calls"], "environment": own}).encode() + b"\n"
        argv = _prepared(setup)
        kind = argv, lasting
        for each in [each for each in reversed(self._idle) if each.kind == kind]:
            self._idle.remove(each)
            if each.ask(request, writers):
                return each
        self.make_room()
        new = Interpreter(kind, self._idle)
        with new.far_end as far_end:
            new.pid = spawn(
                argv, {1: writers[1], 2: writers[2], _REQUEST_DESCRIPTOR: far_end.fileno()}
            )
            new.ask(request, writers)
        return new


def _prepared(setup: Mapping[str, Any]) -> list[str]:
    """`pre_exec` runs once for an interpreter, and not for each of its calls."""
    if not (lines := setup.get("pre_exec")):
        return setup["argv"]
    steps = "".join(
        f"{activation.ask_login_shell(line)}eval {shlex.quote(line)} || exit\n" for line in lines
    )
    return [
        "bash",
        "-c",
        f'{activation.define_functions(lines)}{steps}exec "$@"',
        "bash",
        *setup["argv"],
    ]
