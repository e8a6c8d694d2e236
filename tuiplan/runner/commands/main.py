"""The entry point of every stand-in."""

import os
import sys
from importlib import import_module
from typing import NoReturn

from tuiplan.runner.commands.context import CallingTask
from tuiplan.runner.commands.stand_ins import LIBRARIES


def main(path: str, words: list[str]) -> NoReturn:
    """Answer a command through the `main` of the module of its name."""
    if libraries := os.environ.pop(LIBRARIES):
        os.environ["LD_LIBRARY_PATH"] = libraries[1:]
    else:
        del os.environ["LD_LIBRARY_PATH"]
    caller = CallingTask(path)
    import_module(f"tuiplan.runner.commands.slurm.{caller.name}").main(caller, words)
    sys.exit(0)
