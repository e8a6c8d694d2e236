"""Makes a task of each element of a script's array. Each runs a copy of the whole script."""

import hashlib
import math
import os
import re
import shlex
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tuiplan.inputs.batch import arrays, dependencies, qsub, resources, starter
from tuiplan.inputs.batch.dialects import PREFIXES, Dialect, dialects_in
from tuiplan.inputs.batch.options import ScriptOption, ScriptOptions, of_directive, of_environment
from tuiplan.inputs.batch.site import ScriptSite
from tuiplan.inputs.batch.variables import ScriptJob
from tuiplan.inputs.records import paths
from tuiplan.inputs.records.records import TaskMaker
from tuiplan.inputs.text import values
from tuiplan.model.errors import InputError
from tuiplan.model.scripts import Submission
from tuiplan.model.task import Task

MAX_BYTES = 16 << 20


class Script(NamedTuple):
    text: str
    place: str
    name: str  # of its job, unless an option gives another
    arguments: Sequence[str] = ()
    given: Sequence[ScriptOption] = ()  # on the command line
    ignored: Sequence[str] = ()


class Added(NamedTuple):
    tasks: list[Task]
    id: int
    throttle: int | None
    options: ScriptOptions


def _directives(script: Script, dialect: Dialect) -> list[tuple[str, str]]:
    """Return each directive with its place. All but Grid Engine stop at the first command."""
    prefix, directives, past_header, ignored_at = PREFIXES[dialect], [], False, None
    for number, line in enumerate(script.text.split("\n"), 1):
        bare = line.lstrip()
        past_header |= dialect != Dialect.SGE and bool(bare) and not bare.startswith("#")
        if not re.match(rf"{re.escape(prefix)}(\s*-|\s+(het|pack)job)", bare):
            continue
        if past_header or (dialect == Dialect.SLURM and line != bare):
            ignored_at = ignored_at or number
        else:
            directives.append((bare.removeprefix(prefix), f"{script.place}, line {number}"))
    if ignored_at:
        warnings.warn(
            f"{script.place}, line {ignored_at}: this {prefix} is indented or follows a command, "
            "so it is only a comment, as it is for the scheduler",
            stacklevel=2,
        )
    return directives


def _options(script: Script) -> tuple[Dialect, ScriptOptions]:
    """Read the options. The command line wins over the variables, and those over the script."""
    dialects = dialects_in(script.text)
    outer = [*of_environment(os.environ), *script.given]
    if any(option.name == "ignore-pbs" for option in outer) and Dialect.PBS in dialects:
        dialects.remove(Dialect.PBS)
    dialect = next(iter(dialects), Dialect.SLURM)
    if len(dialects) > 1:
        note = (
            f"only its {PREFIXES[dialect]} lines count, and not its {PREFIXES[dialects[1]]} lines"
        )
        warnings.warn(f"{script.place}: {note}", stacklevel=2)
    lines = _directives(script, dialect)
    if dialect == Dialect.SLURM:
        in_script = [option for line, place in lines for option in of_directive(line, place)]
    else:
        in_script = list(
            qsub.Translator(dialect, lines, script.text, script.name).options(script.place)
        )
    return dialect, ScriptOptions.of([*in_script, *outer], script.ignored)


def _interpreter(script: Script, dialect: Dialect, options: ScriptOptions) -> list[str]:
    """Return what runs the script, as the home's file system may not let a copy be executed."""
    first = script.text.partition("\n")[0]
    named = first[2:].strip().split(maxsplit=1) if first.startswith("#!") else []
    shell = [options.text("shell")] if "shell" in options else []
    if dialect == Dialect.SGE:
        return shell or named or ["bash"]
    return named or shell or ["bash"]


def _alike(
    options: ScriptOptions,
    dialect: Dialect,
    site: ScriptSite,
    flags: Mapping[str, object],
    now: float,
) -> tuple[Task, bool]:
    """Return the task that all elements are like, and whether this is the script's scheduler."""
    machine = site.machine()
    if "queue" in flags:
        options.pop("partition", None)
    fields = resources.fields_of(options, dialect, machine)
    if "chdir" in options:
        fields["cwd"] = paths.literal(options.text("chdir"))
    like = TaskMaker(fields, {}, now).make({**flags, "command": "true"})
    whole_nodes = resources.takes_whole_nodes(options)
    if whole_nodes or like.time:
        threads, time = resources.fitted(like.needs, like.time, machine, whole_nodes=whole_nodes)
        like = replace(like, time=time, needs=replace(like.needs, threads=threads))
    for field, name in (("threads", "cpus-per-task"), ("ranks", "ntasks")):
        if field in flags:  # so that the script is told of it
            options[name] = ScriptOption(name, str(getattr(like.needs, field)), field, "")
    if any(re.match("--mail-type|-m ", line) for line in like.needs.directives):
        warnings.warn("mail comes for each job of tuiplan's, and not for each task", stacklevel=2)
    return like, machine.traits.host_reader == dialect


def tasks_of(
    script: Script, site: ScriptSite, flags: Mapping[str, object], now: float, *, is_new: bool
) -> Added:
    """Return a script's tasks. `flags` are fields that win over the script's own.

    Unless it `is_new`, a script that was added before keeps its id.
    """
    if not script.text.strip() or len(script.text) > MAX_BYTES:
        raise InputError(f"{script.place} is empty, or larger than the limit of 16 MB for a script")
    if "name" in flags:
        raise InputError("a batch script's tasks are named after their job: use --job-name")
    dialect, options = _options(script)
    settings = sorted((option.name, option.value) for option in options.values())
    digest = repr((script.text, Path.cwd(), settings))
    array = options.read("array", arrays.parse)
    throttle = options.read("throttle", values.whole()) or (array.throttle if array else None)
    awaited = options.read("dependency", lambda text: dependencies.parse(text, site.shelf))
    like, is_native = _alike(options, dialect, site, flags, now)
    name = options.text("job-name", script.name)
    submission = Submission(
        ids=1 + len(array.indices if array else ()),
        name=re.sub(r"[^\w.+-]+", "_", name.encode(errors="replace").decode())[:200],
        array=options.text("array") or None,
        group=like.needs.group if "group" in flags else None,
    )
    known_as = None if is_new else hashlib.sha256(digest.encode()).hexdigest()
    number = site.shelf.claim(submission, known_as)
    nodes = math.ceil(like.needs.ranks / (like.needs.ranks_per_node or like.needs.ranks or 1))
    job = ScriptJob(number, name, str(Path.cwd()), array, options, is_native, nodes or 1)
    copy = site.shelf.keep(number, "script", script.text)
    # Like Slurm, it knows no path for a script that was wrapped or piped.
    original = str(Path(script.place).absolute()) if Path(script.place).is_file() else "(null)"
    interpreter = _interpreter(script, dialect, options)
    program = starter.Program(interpreter, str(copy), script.arguments, original)
    text = starter.text_of(dialect, job, script.text, program)
    start = f"bash {shlex.quote(str(site.shelf.keep(number, 'sh', text)))}"
    like = replace(like, needs=replace(like.needs, group=submission.group_at(number)))
    return Added(_elements(like, start, job, awaited), number, throttle, options)


def _elements(
    like: Task, start: str, job: ScriptJob, awaited: dependencies.Awaited | None
) -> list[Task]:
    awaited = awaited or dependencies.Awaited()
    after = (*like.needs.after, *awaited.after)
    needs = replace(like.needs, after=after, after_any=(*like.needs.after_any, *awaited.after_any))
    if not job.array:
        needs = replace(needs, after=after + awaited.corresponding(None))
        return [Task(f"{start} {job.id}", str(job.id), like.time, needs, like.setup)]
    return [
        Task(
            f"{start} {own_id} {index}",
            f"{job.id}_{index}",
            like.time,
            replace(needs, after=after + awaited.corresponding(index)) if awaited.arrays else needs,
            like.setup,
            parameters=f'{{"index":"{index}"}}',
        )
        for own_id, index in enumerate(job.array.indices, job.id + 1)
    ]
