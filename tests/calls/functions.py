"""What the tests call. A ProcessPoolExecutor can call only what a module has."""

import itertools
import os
import time
from pathlib import Path

LOADED = None
COUNTER = itertools.count(1)


class Refusal(Exception):
    pass


class Odd(Exception):
    """It pickles, and cannot be unpickled."""

    def __init__(self, first, second):
        super().__init__(first + second)


def refuse(why):
    raise Refusal(why)


def raise_odd():
    raise Odd("a", "b")


def described(*args, **kwargs):
    return args, kwargs


def held(gate, mark=None):
    """Returns once a file is there."""
    if mark:
        Path(mark).write_text(str(os.getpid()))
    while not os.path.exists(gate):  # noqa: PTH110
        time.sleep(0.02)
    return "through"


def is_alive(pid):
    return Path(f"/proc/{pid}/cwd").exists()


def load(value):
    global LOADED
    LOADED = value


def loaded():
    return LOADED


def count():
    return next(COUNTER)
