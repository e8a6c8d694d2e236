"""Giving a batch shell the functions that people's own shells have, such as `module` and `conda`.

A function is not among the variables that a task is added with, unless it was exported.
"""

import re
import shlex
from collections.abc import Iterable

# The use that needs the function, and what defines it.
_MANAGERS = {
    "module": (
        r"(?:module|ml) ",
        """for init in "$MODULESHOME/init/bash" /etc/profile.d/{modules,lmod,z00_lmod}.sh \
    /usr/share/{modules,Modules}/init/bash; do
  if [ -r "$init" ]; then . "$init"; break; fi
done""",
    ),
    "conda": (
        r"conda (?:de)?activate",
        """if init=${CONDA_EXE:-$(type -P conda)}; then
  init=$(readlink -f "$init"); . "${init%/*}/../etc/profile.d/conda.sh"
fi""",
    ),
    "mamba": (
        r"mamba (?:de)?activate",
        """if init=${MAMBA_EXE:-$(type -P mamba)}; then
  init=$(readlink -f "$init")
  if hook=$("$init" shell hook -s bash 2>/dev/null); then eval "$hook"; else  # before mamba 2
    . "${init%/*}/../etc/profile.d/conda.sh"; . "${init%/*}/../etc/profile.d/mamba.sh"
  fi
fi""",
    ),
    "micromamba": (
        r"micromamba (?:de)?activate",
        """if init=$(type -P micromamba) || { init=$MAMBA_EXE; [ -n "$init" ]; }; then
  eval "$("$init" shell hook -s bash)"
fi""",
    ),
    "spack": (
        r"spack (?:(?:un)?load|env (?:de)?activate|cd)\b",
        """if init=$(type -P spack) || [ -n "$SPACK_ROOT" ]; then
  . "${SPACK_ROOT:-${init%/bin/*}}/share/spack/setup-env.sh"
fi""",
    ),
    "pyenv": (
        r"pyenv (?:shell|(?:de)?activate)\b",
        """if init=$(type -P pyenv); then eval "$("$init" init - --no-rehash bash)"; fi""",
    ),
}
MANAGERS = frozenset((*_MANAGERS, "ml"))  # commands that may have to be functions
_ANY_MANAGER = re.compile(
    r"(?:^|[\s;&|(])(?:" + "|".join(f"(?P<{n}>{use})" for n, (use, _) in _MANAGERS.items()) + ")"
)
_FIRST_WORD = re.compile(r"\s*([A-Za-z_][\w.-]*)(?:$|[;&|]|\s+(?![\s(]))", re.ASCII)

# Run by the user's own interactive login shell. It prints what defines each function and plain
# variable that the task's shell lacks, and the one alias that is asked for.
_TELL = r"""exec >&3; shopt -s extdebug
for _f in $(compgen -A function); do
  case $(declare -F "$_f") in *completion*) continue; esac
  printf 'type -t %q >/dev/null || ' "$_f"; declare -f "$_f"
done
for _v in $(compgen -v -X '@(BASH*|COMP*|HIST*|PS?|PROMPT_*|LINES|COLUMNS|_|_f|_v)'); do
  printf '[[ -v %s ]] || ' "$_v"; declare -p "$_v" || echo :
done
[[ ${BASH_ALIASES[$1]} ]] && printf '%s() { %s "$@"; }\n' "$1" "${BASH_ALIASES[$1]}"
unset HISTFILE"""


def first_word(line: str) -> str | None:
    """Return a line's first word, if that can be the name of a function."""
    match = _FIRST_WORD.match(line)
    return match[1] if match else None


def define_functions(lines: Iterable[str]) -> str:
    """Return bash that defines the functions of the environment managers that these lines use."""
    used = {match.lastgroup or "" for match in _ANY_MANAGER.finditer("\n".join(lines))}
    return "".join(
        f'[ "$(type -t {name})" = function ] || {{ {define}\n}}\n'
        for name, (_, define) in _MANAGERS.items()
        if name in used
    )


def ask_login_shell(line: str) -> str:
    """Return bash that asks a login shell for the line's first word, as a slow last resort."""
    if not (word := first_word(line)):
        return ""
    told = f'"$SHELL" -lic {shlex.quote(_TELL)} bash {word} 3>&1 &>/dev/null </dev/null'
    return (
        f"type -t {word} >/dev/null || [[ $SHELL != */bash ]] || "
        f'{{ _told=$({told}); shopt -s extglob; eval "$_told" 2>/dev/null; unset _told; }} || :\n'
    )
