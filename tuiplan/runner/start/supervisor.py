"""The process around a task that has a sandbox. Staging can take hours, so the runner does none."""

import contextlib
import os
import signal
from typing import NoReturn

from tuiplan.protocol.jobdir import Entry
from tuiplan.runner.start import shell
from tuiplan.runner.start.spawning import MAY_BE_IGNORED
from tuiplan.runner.task import slices


def fork(
    argv: list[str],
    environment: dict[str, str],
    writers: dict[int, int],
    places: dict[str, str],
    entry: Entry,
) -> int:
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
        os.closerange(3, shell.STEP_DESCRIPTOR)
        os.closerange(shell.STEP_DESCRIPTOR + 1, 1 << 16)
        _supervise(argv, environment, places, entry)
    except BaseException as error:
        os.write(shell.STEP_DESCRIPTOR, os.fsencode(str(error).replace("\n", " ") + "\n"))
    finally:
        os._exit(1)


def _supervise(
    argv: list[str], environment: dict[str, str], places: dict[str, str], entry: Entry
) -> NoReturn:
    from tuiplan.runner.start.staging import Sandbox

    setup = entry.get("setup", {})
    stops = {signal.SIGTERM, slices.warning_of(entry)} - {signal.SIGKILL}
    for number in stops:
        signal.signal(number, signal.SIG_DFL)
    sandbox = Sandbox(places, setup, entry["task"])
    sandbox.stage_in(keeps_state="checkpoint" in entry, goes_on=slices.is_resumed(entry))
    os.chdir(sandbox.path)
    stopped = []
    for number in stops:
        signal.signal(number, lambda *_: stopped.append(True))
    child = os.posix_spawn(argv[0], argv, environment, setsigdef=MAY_BE_IGNORED)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == 0 and not stopped:
        sandbox.stage_out()
        sandbox.forget_staged()
        if setup.get("cleanup"):
            sandbox.clean_up()
        os._exit(0)
    goes_on = "checkpoint" in entry and (stopped or code == slices.NOT_FINISHED)
    if setup.get("stage_on_error") and not goes_on:
        sandbox.stage_out(after_failure=True)
    os._exit((code or 128 + signal.SIGTERM) if code >= 0 else 128 - code)
