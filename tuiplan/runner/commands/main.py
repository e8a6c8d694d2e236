"""The entry point of every stand-in."""

import os
import sys
from importlib import import_module
from typing import NoReturn

from tuiplan.runner.commands.context import CallingTask
from tuiplan.runner.commands.stand_ins import LIBRARIES


def main(path: str, words: list[str]) -> NoReturn:
    """Each command has a module of its name, whose `main` answers it."""
    if libraries := os.environ.pop(LIBRARIES):
        os.environ["LD_LIBRARY_PATH"] = libraries[1:]
    else:
        del os.environ["LD_LIBRARY_PATH"]
    context = CallingTask(path)
    import_module(f"tuiplan.runner.commands.slurm.{context.name}").main(context, words)
    sys.exit(0)
