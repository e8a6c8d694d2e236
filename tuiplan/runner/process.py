"""Starting a task's process, in a group of its own."""

import contextlib
import errno
import os
import shlex
import signal
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn

from tuiplan.protocol.jobdir import Entry, Header, Origin
from tuiplan.runner import launcher, shell
from tuiplan.runner.choose import Choice
from tuiplan.runner.environment import (
    THREAD_VARIABLES,
    JobEnvironment,
    base_environment,
    gpu_environment,
    visible_gpus,
)
from tuiplan.runner.interpreters import STREAMS, Interpreter, Interpreters
from tuiplan.runner.outputs import Outputs

_MAY_BE_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT)


class Started(NamedTuple):
    pid: int
    pipes: dict[int, int]  # the end to read -> the task's descriptor
    hostfile: str | None
    outputs: Outputs | None = None
    interpreter: Interpreter | None = None  # that makes the call, if the task is one


class Starter:
    """Starts the tasks of one runner. `hosts` are the nodes that it may use, its own first."""

    def __init__(
        self,
        directory: str,
        header: Header,
        job: JobEnvironment,
        hosts: list[str],
        origins: Mapping[str, Origin],
    ) -> None:
        self._origins = origins
        self._directory = directory
        self._header = header
        self._job = job
        self._hosts = hosts
        self._devices = visible_gpus(os.environ, header["shape"]["gpus"])
        self._bases: dict[str, dict[str, str]] = {}
        self._bash = shell.find_program("bash", os.environ) or "/bin/bash"
        self._interpreters = Interpreters()

    def start(self, entry: Entry, choice: Choice) -> Started:
        """Raises OSError if the task's directory or program cannot be used."""
        setup, booking = entry.get("setup", {}), entry.get("booking", {})
        cwd = os.path.join(self._origins[entry["origin"]]["cwd"], setup.get("cwd", ""))
        places = self._sandbox_places(entry, cwd)
        os.chdir(cwd)  # posix_spawn cannot, and is much quicker than a fork
        outputs = Outputs(entry, cwd) if "outputs" in setup else None
        hostfile = None
        if self._header["shape"]["launched"] or booking.get("mpi"):
            hostfile = os.path.join(self._directory, f"hosts-{entry['task']}")
            with open(hostfile, "w") as file:
                file.write(launcher.host_lines(choice.places, self._hosts))
        environment = self._environment(entry, choice, hostfile)
        environment["PWD"] = os.path.normpath(places["task"] if places else cwd)
        if places:
            environment["TUIPLAN_SANDBOX"] = places["task"]
        main = self._launch_line(entry, choice, hostfile) if hostfile else None
        scripted = bool(places or main or shell.needs_script(setup))
        is_call, interpreter = "calls" in setup and "argv" in setup, None
        if not is_call:
            self._interpreters.make_room()
        streams = STREAMS if is_call else (1, 2, shell.REASON_DESCRIPTOR)[: 2 + scripted]
        pairs = {to: os.pipe() for to in streams}
        writers = {to: pair[1] for to, pair in pairs.items()}
        try:
            if is_call:
                spawn = partial(_spawn_argv, environment)
                interpreter = self._interpreters.call(setup, environment, writers, spawn)
                pid = interpreter.pid
            elif scripted:
                argv = [self._bash, "-c", shell.script(main or _line(entry), setup), "bash"]
                if places:
                    pid = _fork_supervisor(argv, environment, writers, places, entry)
                else:
                    pid = _spawn(self._bash, argv, environment, writers)
            else:
                pid = self._spawn_simple(entry, environment, writers)
        except BaseException:
            for reader, _ in pairs.values():
                os.close(reader)
            raise
        finally:
            for writer in writers.values():
                os.close(writer)
        readers = {pair[0]: to for to, pair in pairs.items()}
        return Started(pid, readers, hostfile, outputs, interpreter)

    def _spawn_simple(
        self, entry: Entry, environment: dict[str, str], writers: dict[int, int]
    ) -> int:
        command = entry["command"]
        if argv := entry.get("setup", {}).get("argv"):
            return _spawn_argv(environment, argv, writers)
        words = shell.plain_words(command, environment)
        if words and (program := shell.find_program(words[0], environment)):
            # bash has its own words for a program that cannot start, and runs a file with no #!.
            with contextlib.suppress(OSError):
                return _spawn(program, words, {**environment, "_": program}, writers)
        line = shell.define_functions([command]) + shell.whole_line(command)
        return _spawn(self._bash, ["bash", "-c", "--", line], environment, writers)

    def _launch_line(self, entry: Entry, choice: Choice, hostfile: str) -> str | None:
        booking = entry.get("booking", {})
        on_its_node = len(self._hosts) == 1 and not self._header.get("remote")
        if not booking.get("mpi") and (len(choice.places) > 1 or on_its_node):
            return None  # the command starts its own processes, from the host file
        program = entry.get("setup", {}).get("argv") or ["bash", "-c", "--", _line(entry)]
        return launcher.launch_line(
            self._header, booking, choice.places, self._hosts, self._devices, hostfile, program
        )

    def _sandbox_places(self, entry: Entry, cwd: str) -> dict[str, str] | None:
        setup = entry.get("setup", {})
        if not any(name in setup for name in ("sandbox", "input_staging", "output_staging")):
            return None
        shared = self._header["sandboxes"]
        own = os.path.join(shared, f"task.{entry['task']:06}")
        if "sandbox" in setup:
            own = os.path.normpath(os.path.join(cwd, setup["sandbox"]))
        return {
            **dict.fromkeys(("task", "unit"), own),
            **dict.fromkeys(("resource", "session"), shared),
            **dict.fromkeys(("endpoint", "file"), "/"),
            "pilot": os.path.join(shared, self._header["name"]),
            "client": cwd,
        }

    def _environment(self, entry: Entry, choice: Choice, hostfile: str | None) -> dict[str, str]:
        origin, booking = entry["origin"], entry.get("booking", {})
        if origin not in self._bases:
            added_with = self._origins[origin]["environment"]
            self._bases[origin] = base_environment(added_with, self._job)
        threads = str(booking.get("threads", 1))
        environment = {
            **(launcher.default_variables(self._header) if hostfile else {}),
            **self._bases[origin],
            **dict.fromkeys(THREAD_VARIABLES, threads),
            "TUIPLAN_TASK_ID": str(entry["task"]),
            "TUIPLAN_TASK_NAME": entry.get("name", ""),
            "TUIPLAN_TASK_GROUP": entry["group"],
            "TUIPLAN_CAMPAIGN": entry.get("campaign", ""),
            "TUIPLAN_ATTEMPT": str(entry["attempt"]),
            "TUIPLAN_JOB": self._header["name"],
            "TUIPLAN_RANKS": str(booking.get("ranks", 1)),
            "TUIPLAN_THREADS": threads,
            "TUIPLAN_GPUS": f"{booking.get('gpus', 0):g}",
            "TUIPLAN_MEM": str(booking.get("mem", "")),
        }
        if hostfile:
            environment["TUIPLAN_HOSTFILE"] = hostfile
            environment["TUIPLAN_HOSTS"] = ",".join(self._hosts[at.node] for at in choice.places)
        if self._devices:
            own = [self._devices[gpu] for gpu in choice.places[0].gpus]
            for name, value in gpu_environment(environment, own).items():
                environment.pop(name, None)
                environment.update({} if value is None else {name: value})
        return environment | entry.get("setup", {}).get("environment", {})


def _line(entry: Entry) -> str:
    argv = entry.get("setup", {}).get("argv")
    return f"exec -- {shlex.join(argv)}" if argv else shell.whole_line(entry["command"])


def _spawn_argv(environment: dict[str, str], argv: list[str], writers: dict[int, int]) -> int:
    if not (program := shell.find_program(argv[0], environment)):
        raise FileNotFoundError(errno.ENOENT, "no such program in PATH", argv[0])
    return _spawn(program, argv, environment, writers)


def _spawn(
    program: str, argv: list[str], environment: Mapping[str, str], writers: dict[int, int]
) -> int:
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_DUP2, end, to) for to, end in writers.items()]
    return os.posix_spawn(
        program, argv, environment, file_actions=actions, setpgroup=0, setsigdef=_MAY_BE_IGNORED
    )


def _fork_supervisor(
    argv: list[str],
    environment: dict[str, str],
    writers: dict[int, int],
    places: dict[str, str],
    entry: Entry,
) -> int:
    """Staging can take hours, so it happens in the task's own process."""
    if pid := os.fork():
        with contextlib.suppress(OSError):  # whichever of the two comes first
            os.setpgid(pid, pid)
        return pid
    try:
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for to, end in writers.items():
            os.dup2(end, to)
        os.closerange(3, shell.REASON_DESCRIPTOR)
        os.closerange(shell.REASON_DESCRIPTOR + 1, 1 << 16)
        _supervise(argv, environment, places, entry)
    except BaseException as error:
        os.write(shell.REASON_DESCRIPTOR, os.fsencode(str(error)))
    finally:
        os._exit(1)


def _supervise(
    argv: list[str], environment: dict[str, str], places: dict[str, str], entry: Entry
) -> NoReturn:
    from tuiplan.runner.staging import Sandbox

    setup = entry.get("setup", {})
    sandbox = Sandbox(places, setup, entry["task"])
    sandbox.stage_in()
    os.chdir(sandbox.path)
    stopped = []
    signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
    child = os.posix_spawn(argv[0], argv, environment, setsigdef=_MAY_BE_IGNORED)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == 0 and not stopped:
        sandbox.stage_out()
        if setup.get("cleanup"):
            sandbox.clean_up()
        os._exit(0)
    if setup.get("stage_on_error"):
        sandbox.stage_out(after_failure=True)
    os._exit((code or 143) if code >= 0 else 128 - code)
