"""The few lines of bash that start one element of a script as its scheduler would.

They are the same for all elements, so that an array of any size shares one set-up.
"""

import getpass
import os
import re
import shlex
from collections.abc import Iterator

from tuiplan.inputs import values
from tuiplan.inputs.batch import variables
from tuiplan.inputs.batch.dialects import Dialect
from tuiplan.inputs.batch.variables import INDEX, OWN_ID, Export, Job
from tuiplan.model.scripts import WRITTEN_TO
from tuiplan.runner.srun import BOOKING

_NO_INDEX = 4294967294  # what Slurm puts for %a outside an array

# A login shell or a module may put the real srun first in PATH, and that one knows only the job.
_KEEP_SRUN = f"""\
if [[ ${{{BOOKING}-}} ]]; then
  export TUIPLAN_JOB_SRUN=$(type -P srun)
fi"""
_SLURMS_PROGRAMS = """\
if [[ ${TUIPLAN_JOB_SRUN-} ]]; then
  PATH=${TUIPLAN_JOB_SRUN%/*}:${PATH#"${TUIPLAN_JOB_SRUN%/*}:"}
  srun() { "$TUIPLAN_JOB_SRUN" "$@"; }
  scontrol() {
    if [[ ${1-} == show ]]; then set -- "${@/$SLURM_JOB_ID/$TUIPLAN_JOB_SLURM_ID}"; fi
    command scontrol "$@"
  }
  export -f srun scontrol
fi"""
_LOG_IN = """\
pushd . > /dev/null
for tuiplan_file in /etc/profile ~/.bash_profile ~/.bash_login ~/.profile; do
  [[ -r $tuiplan_file ]] && . "$tuiplan_file" &> /dev/null
  [[ -r $tuiplan_file && $tuiplan_file != /etc/profile ]] && break
done
set +eu; popd > /dev/null"""
_NODE_FILE = """\
export PBS_NODEFILE=${TUIPLAN_HOSTFILE-}
if [[ ! $PBS_NODEFILE ]]; then
  PBS_NODEFILE=$(mktemp) && trap 'rm -f "$PBS_NODEFILE"' EXIT
  for ((n = 0; n < TUIPLAN_RANKS; n++)); do echo "$HOSTNAME"; done > "$PBS_NODEFILE"
fi"""
_RUN = """\
[[ $tuiplan_out == /* ]] || tuiplan_out=$PWD/$tuiplan_out
[[ $tuiplan_err == /* ]] || tuiplan_err=$PWD/$tuiplan_err
for tuiplan_file in "$tuiplan_out" "$tuiplan_err"; do
  tuiplan_in=${{tuiplan_file%/*}}
  [[ $tuiplan_file != ?*/* || -d $tuiplan_in ]] || mkdir -p -- "$tuiplan_in" || exit
  if {truncates}; then : > "$tuiplan_file" || exit; fi
done
printf 'Its output{written_to}%s\\n' "$tuiplan_out"
printf 'Its standard error{written_to}%s\\n' "$tuiplan_err" >&2
trap : TERM INT HUP USR1 USR2  # they are for the script, which may need time to answer
{program} < {input} >> "$tuiplan_out" 2>> "$tuiplan_err"
tuiplan_status=$?
if ((tuiplan_status)) && [[ -f $tuiplan_err && -s $tuiplan_err ]]; then
  tail -c 2000 -- "$tuiplan_err" >&2  # for `tuiplan why`
fi
exit $tuiplan_status
"""


def text_of(dialect: Dialect, job: Job, script: str, program: list[str], *, launches: bool) -> str:
    """It is given the element's id and index. `program` starts the copy of the `script`."""
    export = job.options.read("export", Export.of) or Export.of("ALL")
    mode = job.options.read("open-mode", values.one_of("append", "truncate"))
    output, error = _files(job)
    lines = [
        f"# Starts job {job.id}. Written by tuiplan.",
        "tuiplan_id=$1 tuiplan_index=${2-}",
        _KEEP_SRUN,
        *_environment(export),
        *_settings(variables.of_job(dialect, job, launches=launches)),
        *[_NODE_FILE] * (dialect == Dialect.PBS and not job.is_native and "PBS_NODEFILE" in script),
        _SLURMS_PROGRAMS,
        f"tuiplan_out={output} tuiplan_err={error}",
        _RUN.format(
            truncates="false" if mode == "append" else "((TUIPLAN_ATTEMPT <= 1))",
            written_to=WRITTEN_TO,
            program=shlex.join(program),
            input=_word(job.options.text("input") or os.devnull, job),
        ),
    ]
    return "\n".join(lines)


def _environment(export: Export) -> Iterator[str]:
    dropped = list(export.dropped())
    for flag, is_function in (("-v", False), ("-f", True)):
        if names := [name for name, kind in dropped if kind == is_function]:
            yield f"unset {flag} {shlex.join(names)} 2> /dev/null"
    if not export.everything:
        yield "export PATH=/usr/local/bin:/usr/bin:/bin"
    if export.from_login:
        yield _LOG_IN
    yield from _settings({name: shlex.quote(value) for name, value in export.named.items()})


def _settings(own: variables.Variables) -> Iterator[str]:
    for name, value in own.items():
        yield f"unset {name}" if value is None else f"export {name}={value}"


def _files(job: Job) -> tuple[str, str]:
    options = job.options
    output = options.text("output") or ("slurm-%A_%a.out" if job.array else "slurm-%j.out")
    error = options.text("error") or output
    output, error = {"oe": (output,) * 2, "eo": (error,) * 2}.get(
        options.text("join"), (output, error)
    )
    return _word(output, job), _word(error, job)


def _word(pattern: str, job: Job) -> str:
    """A file's name with sbatch's `%` patterns, as one word of bash."""
    if pattern.lower() == "none":
        return os.devnull
    if "\\" in pattern:
        return shlex.quote(pattern.replace("\\", ""))
    numbers = {"A": job.id, "a": INDEX if job.array else _NO_INDEX, "j": OWN_ID, "n": 0, "t": 0}
    texts = {
        **{"x": shlex.quote(job.name), "u": shlex.quote(getpass.getuser()), "s": "batch"},
        **{"N": '"${SLURMD_NODENAME:-${HOSTNAME%%.*}}"', "%": "%"},
    }
    numbers["J"] = OWN_ID
    parts = re.split(r"%([0-9]{0,9})([AajJntxusN%])", pattern)
    word = shlex.quote(parts[0])
    for width, letter, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if letter in numbers and width:
            word += f'"$(printf %0{min(10, int(width))}d {numbers[letter]})"'
        else:
            word += str(numbers.get(letter, texts.get(letter)))
        word += shlex.quote(after)
    return word
