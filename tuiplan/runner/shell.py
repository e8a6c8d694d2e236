"""The bash that runs a task, and when it can be left out."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from tuiplan.runner import activation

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


def may_be_function(command: str, environment: Mapping[str, str]) -> bool:
    """Whether it starts with a word that neither bash nor the task's PATH knows."""
    word = activation.first_word(command)
    if not word or word in _OF_BASH or f"BASH_FUNC_{word}%%" in environment:
        return False
    return not find_program(word, environment)


def whole_line(command: str) -> str:
    """A line that ends in `&` is done when its program is, not when bash has started it."""
    return f"{command}\nwait $!" if re.search(r"(?<![\\&<>|])&\s*$", command) else command


def needs_script(setup: Mapping[str, Any]) -> bool:
    steps = ("pre_launch", "pre_exec", "post_exec", "post_launch", "stdout", "stderr")
    return any(step in setup for step in steps) or "checkpoint_signal" in setup


def script(main: str, setup: Mapping[str, Any], attempt: int = 1, resumed: bool = False) -> str:
    """A task's steps around `main`. They share one shell, and the first to fail ends it."""
    before = [(step, line) for step in ("pre_launch", "pre_exec") for line in setup.get(step, ())]
    after = [(step, line) for step in ("post_exec", "post_launch") for line in setup.get(step, ())]
    # A scheduler gives notice with TERM, which must not kill a task that waits for another signal.
    text = "trap '' TERM\n" if setup.get("checkpoint_signal", "KILL") != "KILL" else ""
    for stream, name in ((1, "stdout"), (2, "stderr")):
        if stream == 2 and name in setup and setup[name] == setup.get("stdout"):
            text += "exec 2>&1\n"
        elif path := setup.get(name):
            text += _step(f"cannot write {name} to {path}", _open(path, attempt, resumed))
            text += f"exec {stream}>>{shlex.quote(path)}\n"
    text += activation.define_functions([main, *(line for _, line in before + after)])
    text += "".join(_users_step(step, line) for step, line in before)
    text += activation.ask_login_shell(main)
    text += f"(eval {shlex.quote(main)}) {REASON_DESCRIPTOR}>&- || exit\n"
    return text + "".join(_users_step(step, line) for step, line in after)


def _open(path: str, attempt: int, resumed: bool) -> str:
    """A slice goes on in the file. Any other attempt moves what the last one wrote aside."""
    file, parent = shlex.quote(path), shlex.quote(os.path.dirname(path) or ".")
    make = f"{{ [ -d {parent} ] || mkdir -p -- {parent}; }}"
    if resumed:
        return f"{make} && : >>{file}"
    if attempt == 1:
        return f"{make} && : >{file}"
    unused = f"_n={attempt - 1}; while [[ -e {file}.~$_n~ ]]; do _n=$((_n + 1)); done"
    aside = (
        f"[[ ! -f {file} || -L {file} || ! -s {file} ]] || {{ {unused}; mv -- {file}{{,.~$_n~}}; }}"
    )
    return f"{make} && {{ {aside}; }} && : >>{file}"


def _users_step(step: str, line: str) -> str:
    return activation.ask_login_shell(line) + _step(f"{step} failed: {line}", line)


def _step(reason: str, line: str) -> str:
    report = f"printf %s {shlex.quote(reason[:300])} >&{REASON_DESCRIPTOR}"
    return f"eval {shlex.quote(line)} || {{ status=$?; {report}; exit $status; }}\n"
