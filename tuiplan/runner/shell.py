"""The bash that runs a task, and when it can be left out."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

REASON_DESCRIPTOR = 9  # a task's script writes to it which of its steps failed

_PLAIN = re.compile(r"[A-Za-z0-9_./][A-Za-z0-9_./+-]*(?: +[A-Za-z0-9_./:,@%+=-]+)*")
_OF_BASH = frozenset(
    """. alias bg bind break builtin caller case cd command compgen complete compopt continue coproc
    declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for
    function getopts hash help history if in jobs kill let local logout mapfile popd printf pushd
    pwd read readarray readonly return select set shift shopt source suspend test then time times
    trap true type typeset ulimit umask unalias unset until wait while""".split()  # noqa: SIM905
)
_CHANGES_BASH = ("BASH_ENV", "SHELLOPTS", "BASHOPTS")

_DEFINE_MODULE = """\
[ "$(type -t module)" = function ] || for init in "$MODULESHOME/init/bash" \\
    /etc/profile.d/{modules,lmod,z00_lmod}.sh /usr/share/{modules,Modules}/init/bash; do
  if [ -r "$init" ]; then . "$init"; break; fi
done
"""
_DEFINE_CONDA = """\
if [ "$(type -t conda)" != function ] && init=${CONDA_EXE:-$(command -v conda)}; then
  init=$(readlink -f "$init"); . "${init%/*}/../etc/profile.d/conda.sh"
fi
"""


def plain_words(command: str, environment: Mapping[str, str]) -> list[str] | None:
    """The words of a command, if bash would do no more than start the program that they name."""
    if not _PLAIN.fullmatch(command) or any(name in environment for name in _CHANGES_BASH):
        return None
    words = command.split()
    return None if words[0] in _OF_BASH or f"BASH_FUNC_{words[0]}%%" in environment else words


def find_program(name: str, environment: Mapping[str, str]) -> str | None:
    """Where the task's own PATH finds a program, seen from the current directory."""
    if "/" in name:
        return name
    for directory in environment.get("PATH", os.defpath).split(":"):
        path = os.path.join(directory or ".", name)
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    return None


def define_functions(lines: Iterable[str]) -> str:
    """Lines that define `module` and `conda` where they are used, as a batch shell lacks them."""
    text = "\n".join(lines)
    module = re.search(r"(?:^|[\s;&|(])(?:module|ml) ", text)
    conda = re.search(r"(?:^|[\s;&|(])conda (?:de)?activate", text)
    return (_DEFINE_MODULE if module else "") + (_DEFINE_CONDA if conda else "")


def whole_line(command: str) -> str:
    """A line that ends in `&` is done when its program is, not when bash has started it."""
    return f"{command}\nwait $!" if re.search(r"(?<![\\&<>|])&\s*$", command) else command


def needs_script(setup: Mapping[str, Any]) -> bool:
    steps = ("pre_launch", "pre_exec", "post_exec", "post_launch", "stdout", "stderr")
    return any(step in setup for step in steps)


def script(main: str, setup: Mapping[str, Any]) -> str:
    """A task's steps around `main`. They share one shell, and the first to fail ends it."""
    before = [(step, line) for step in ("pre_launch", "pre_exec") for line in setup.get(step, ())]
    after = [(step, line) for step in ("post_exec", "post_launch") for line in setup.get(step, ())]
    text = define_functions([main, *(line for _, line in before + after)])
    for stream, name in ((1, "stdout"), (2, "stderr")):
        if path := setup.get(name):
            quoted, parent = shlex.quote(path), shlex.quote(os.path.dirname(path) or ".")
            target = "&1" if stream == 2 and path == setup.get("stdout") else quoted
            text += _step(f"cannot write {name} to {path}", f"mkdir -p -- {parent} && : >>{quoted}")
            text += f"exec {stream}>{target}\n"
    text += "".join(_step(f"{step} failed: {line}", line) for step, line in before)
    text += f"(eval {shlex.quote(main)}) {REASON_DESCRIPTOR}>&- || exit\n"
    return text + "".join(_step(f"{step} failed: {line}", line) for step, line in after)


def _step(reason: str, line: str) -> str:
    report = f"printf %s {shlex.quote(reason[:300])} >&{REASON_DESCRIPTOR}"
    return f"eval {shlex.quote(line)} || {{ status=$?; {report}; exit $status; }}\n"
