"""Starting a program in a process group of its own, with signals as a new job has them."""

import errno
import os
import signal
from collections.abc import Mapping
from typing import Any

from tuiplan.runner.start import shell

# Python ignores the first two, and `nohup` or `&` may have left the runner deaf to the others.
MAY_BE_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT, signal.SIGTSTP, signal.SIGALRM)


def spawn(
    program: str, argv: list[str], environment: Mapping[str, str], writers: dict[int, int]
) -> int:
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_DUP2, end, to) for to, end in writers.items()]
    return os.posix_spawn(
        program,
        argv,
        environment,
        file_actions=actions,
        setpgroup=0,
        setsigdef=MAY_BE_IGNORED,
        setsigmask=(),
    )


def spawn_from_path(environment: dict[str, str], argv: list[str], writers: dict[int, int]) -> int:
    if not (program := shell.find_program(argv[0], environment)):
        raise FileNotFoundError(errno.ENOENT, "no such program in PATH", argv[0])
    return spawn(program, argv, environment, writers)
