"""Starting a task's process: where, with what around it, and by which launcher."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from tuiplan.protocol.jobdir import Entry, Header, Origin
from tuiplan.runner import activation, inherited, launcher, pinning, shell, slices, supervisor
from tuiplan.runner.choose import Choice
from tuiplan.runner.environment import JobEnvironment
from tuiplan.runner.interpreters import STREAMS, Interpreter, Interpreters
from tuiplan.runner.outputs import Outputs
from tuiplan.runner.places import sandbox_places, with_variables
from tuiplan.runner.scratch import Scratch
from tuiplan.runner.spawning import spawn, spawn_from_path
from tuiplan.runner.variables import Variables

_LONGEST_ARGUMENT = 30_000  # characters, which may be four bytes each; Linux takes 128 kB
_LAUNCHES = re.compile(r"(?:^|[\s;&|(])(?:\S*/)?(?:srun|mpirun|mpiexec)\s")


class Started(NamedTuple):
    pid: int
    pipes: dict[int, int]  # the end to read -> the task's descriptor
    hostfile: str | None
    outputs: Outputs | None = None
    interpreter: Interpreter | None = None  # that makes the call, if the task is one
    is_launched: bool = False  # its ranks are children of a launcher's daemons, and not its own
    steps_lock: str | None = None  # a file that is there once it has called srun
    errors: str | None = None  # the file that its standard error was sent to
    release: Callable[[], None] | None = None  # for when it has gone


class Starter:
    """Starts the tasks of one runner. `hosts` are the nodes that it may use, its own first."""

    def __init__(
        self,
        directory: str,
        header: Header,
        job: JobEnvironment,
        hosts: list[str],
        origins: Mapping[str, Origin],
        scratch: Scratch | None = None,
        cores: int = 1,
    ) -> None:
        self._origins = origins
        self._directory = directory
        self._header = header
        self._hosts = hosts
        self._scratch = scratch or Scratch(directory)
        self._variables = Variables(header, job, hosts, self._scratch)
        self._bash = shell.find_program("bash", os.environ) or "/bin/bash"
        self._interpreters = Interpreters()
        self._job_limits = inherited.own_limits()
        self._least_files = 6 * cores + 64
        inherited.allow_files(self._least_files)
        self._inherited: dict[str, inherited.Inherited] = {}
        self._on_its_node = len(hosts) == 1 and not header.get("remote")
        self._pins = None
        if self._on_its_node and not (header["shape"]["launched"] and header["traits"]["has_srun"]):
            self._pins = pinning.pins_for(cores, header.get("pin"), header["shape"]["exclusive"])

    def start(self, entry: Entry, choice: Choice, time_left: float = float("inf")) -> Started:
        """Raises OSError or ValueError if the task's directory or program cannot be used."""
        if (name := entry["origin"]) not in self._inherited:
            self._inherited[name] = inherited.Inherited(
                self._origins[name],
                self._header.get("propagate", ()),
                self._job_limits,
                self._least_files,
            )
        if not (pins := self._pins):
            with self._inherited[name]:
                return self._start(entry, choice, time_left, [])
        cores = pins.take(choice.places[0].demand.cores)
        try:
            with self._inherited[name], pins.running_on(cpus := pinning.cpus_of(cores)):
                started = self._start(entry, choice, time_left, cpus)
        except BaseException:
            pins.give_back(cores)
            raise
        if started.interpreter:
            started.interpreter.move_to(cpus or pins.all_cpus)
        return started._replace(release=partial(pins.give_back, cores))

    def _start(self, entry: Entry, choice: Choice, time_left: float, cpus: list[int]) -> Started:
        origin, booking = self._origins[entry["origin"]], entry.get("booking", {})
        environment = self._variables.of(entry, origin, choice.places, time_left)
        if "setup" in entry:
            entry = entry.copy()
            entry["setup"] = with_variables(entry["setup"], environment)
        setup = entry.get("setup", {})
        cwd = os.path.join(origin["cwd"], setup.get("cwd", ""))
        places = sandbox_places(self._header, entry, cwd)
        os.chdir(cwd)  # posix_spawn cannot, and is much quicker than a fork
        outputs = Outputs(entry, cwd) if "outputs" in setup else None
        environment["PWD"] = os.path.normpath(places["task"] if places else cwd)
        if places:
            environment["TUIPLAN_SANDBOX"] = places["task"]
        hostfile = main = lock = None
        if self._header["shape"]["launched"] or booking.get("mpi"):
            hostfile = os.path.join(self._directory, f"hosts-{entry['task']}")
            with open(hostfile, "w") as file:
                file.write(launcher.host_lines(choice.places, self._hosts))
            environment["TUIPLAN_HOSTFILE"] = hostfile
            environment["TUIPLAN_HOSTS"] = ",".join(self._hosts[at.node] for at in choice.places)
            main = self._launch_line(entry, choice, hostfile)
        if main:
            environment = launcher.default_variables(self._header) | environment
        if launcher.starts_daemons(self._header) or (
            self._header["traits"]["has_srun"] and not main
        ):
            lock = self._scratch.path(f"steps-{entry['task']}-{entry['attempt']}")
            environment |= self._variables.for_own_steps(environment, choice.places, cpus, lock)
        pid, readers, interpreter = self._spawn(entry, environment, places, main)
        errors = os.path.join(environment["PWD"], setup["stderr"]) if "stderr" in setup else None
        return Started(pid, readers, hostfile, outputs, interpreter, bool(main), lock, errors)

    def _spawn(
        self,
        entry: Entry,
        environment: dict[str, str],
        places: dict[str, str] | None,
        main: str | None,
    ) -> tuple[int, dict[int, int], Interpreter | None]:
        setup = entry.get("setup", {})
        scripted = bool(places or main or shell.needs_script(setup))
        is_call, interpreter = "calls" in setup and "argv" in setup, None
        if not is_call:
            self._interpreters.make_room()
        streams = STREAMS if is_call else (1, 2, shell.REASON_DESCRIPTOR)[: 2 + scripted]
        pairs = {to: os.pipe() for to in streams}
        writers = {to: pair[1] for to, pair in pairs.items()}
        try:
            if is_call:
                start = partial(spawn_from_path, environment)
                interpreter = self._interpreters.call(setup, environment, writers, start)
                pid = interpreter.pid
            elif scripted:
                resumed = slices.is_resumed(entry)
                text = shell.script(main or _line(entry), setup, entry["attempt"], resumed)
                argv = [self._bash, "-c", self._short(text), "bash"]
                if places:
                    pid = supervisor.fork(argv, environment, writers, places, entry)
                else:
                    pid = spawn(self._bash, argv, environment, writers)
            else:
                pid = self._spawn_simple(entry, environment, writers)
        except BaseException:
            for reader, _ in pairs.values():
                os.close(reader)
            raise
        finally:
            for writer in writers.values():
                os.close(writer)
        return pid, {pair[0]: to for to, pair in pairs.items()}, interpreter

    def _short(self, text: str) -> str:
        """Bash that is too long for an argument is read from a file, which is then deleted."""
        if len(text) <= _LONGEST_ARGUMENT:
            return text
        path = shlex.quote(self._scratch.write(f"script-{os.urandom(6).hex()}", text))
        return f'eval "$(< {path})$(command -p rm -- {path})"'

    def _spawn_simple(
        self, entry: Entry, environment: dict[str, str], writers: dict[int, int]
    ) -> int:
        command = entry["command"]
        if argv := entry.get("setup", {}).get("argv"):
            return spawn_from_path(environment, argv, writers)
        line = activation.define_functions([command])
        words = None if line else shell.plain_words(command, environment)
        if words and (program := shell.find_program(words[0], environment)):
            # bash has its own words for a program that cannot start, and runs a file with no #!.
            with contextlib.suppress(OSError):
                return spawn(program, words, {**environment, "_": program}, writers)
        if shell.may_be_function(command, environment):
            line += activation.ask_login_shell(command)
        line = self._short(line + shell.whole_line(command))
        return spawn(self._bash, ["bash", "-c", "--", line], environment, writers)

    def _launch_line(self, entry: Entry, choice: Choice, hostfile: str) -> str | None:
        """None where the command starts its own processes."""
        booking, setup = entry.get("booking", {}), entry.get("setup", {})
        if not booking.get("mpi") and (len(choice.places) > 1 or self._on_its_node):
            return None
        if _LAUNCHES.search(entry["command"]):
            return None
        program = setup.get("argv")
        if not program or "checkpoint" in entry:
            line = activation.define_functions([entry["command"]])
            line += slices.around_a_rank(entry) if "checkpoint" in entry else ""
            line += shlex.join(program) if program else _line(entry)
            program = ["bash", "-c", "--", line]
        return launcher.launch_line(
            self._header,
            booking,
            choice.places,
            self._hosts,
            self._variables.devices,
            hostfile,
            program,
            self._variables.masks,
        )


def _line(entry: Entry) -> str:
    argv = entry.get("setup", {}).get("argv")
    return f"exec -- {shlex.join(argv)}" if argv else shell.whole_line(entry["command"])
