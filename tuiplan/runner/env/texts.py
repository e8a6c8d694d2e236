"""The code that a task will run, as far as it can be read: its fields and their scripts."""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from tuiplan.runner.start.shell import find_program

# These bound what is read before each task starts.
_LARGEST_SCRIPT = 1 << 18  # bytes
_MOST_SCRIPTS = 20
_COMMENT = re.compile(r"^[ \t]*#.*", re.M)
_WORD = re.compile(r"[\w./+${}-]+")
_NAME_OF_A_SCRIPT = re.compile(
    r"^\./|\bbin/|\.(sh|bash|slurm|sbatch|pbs|job|py|R|pl|jl|smk)$|Snakefile$"
)
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")


def strings_in(value: Any) -> Iterator[str]:
    """Yield every string of a task's fields, however deep it lies."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def with_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of a task's fields in which every string is changed."""
    if isinstance(value, dict):
        return {key: with_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def expanded(word: str, environment: Mapping[str, str]) -> str:
    """Fill in the variables that are known, and leave the others."""
    if "$" not in word:
        return word
    return _VARIABLE.sub(lambda match: environment.get(match[1] or match[2], match[0]), word)


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def read_script(path: str, largest: float = _LARGEST_SCRIPT) -> str:
    """Return a file's text, or nothing if it is missing, large, or a compiled program."""
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= largest:
            return _read(path, status.st_mtime_ns)
    return ""


@lru_cache(maxsize=2 * _MOST_SCRIPTS)
def _read(path: str, _changed: int) -> str:
    with open(path, "rb") as file:
        start = file.read(1024)
        return "" if b"\0" in start else os.fsdecode(start + file.read())


def scripts_named_in(text: str, environment: Mapping[str, str], directory: str) -> list[str]:
    """Return the text of each script that this names, or that those name in turn."""
    first, *others = _WORD.findall(text) or [""]
    waiting = [first, *filter(_NAME_OF_A_SCRIPT.search, others)]
    seen: set[str] = set()
    texts = []
    while waiting and len(seen) < _MOST_SCRIPTS:
        if (name := expanded(waiting.pop(0), environment)) in seen:
            continue
        seen.add(name)
        script = read_script(os.path.join(directory, name))
        if not script and "/" not in name:
            script = read_script(_found_in_path(name, environment.get("PATH", os.defpath)))
        if script:
            texts.append(without_comments(script))
            waiting += _names_of_scripts(script)
    return texts


@lru_cache(maxsize=2 * _MOST_SCRIPTS)
def _names_of_scripts(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if _NAME_OF_A_SCRIPT.search(word)]


@lru_cache(maxsize=256)
def _found_in_path(name: str, path: str) -> str:
    return find_program(name, {"PATH": path}) or ""
