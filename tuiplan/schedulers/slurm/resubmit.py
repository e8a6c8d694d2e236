"""Recovering the command line of one of the user's own jobs."""

import math
import re
from pathlib import Path

from tuiplan.model.job import Changes

_TAKE_NO_VALUE = re.compile(
    r"-[HkOQsvW]|--(exclusive|hold|parsable|quiet|verbose|wait|requeue|no-requeue|no-kill|contiguous"
    r"|overcommit|oversubscribe|spread-job|use-min-nodes|get-user-env|ignore-pbs|reboot|nice)"
)


class Unrecoverable(Exception):
    pass


def command_line(
    submit_line: str, directory: Path, job_id: str, wrapped: str | None, changes: Changes
) -> list[str]:
    """sbatch's arguments. Slurm keeps the line without its quotes, so doubt is a refusal.

    `wrapped` is the script that Slurm made, for a job given with --wrap.
    """
    program, _, line = submit_line.partition(" ")
    if Path(program).name != "sbatch":
        raise Unrecoverable(f"it was started by {program or 'an unknown command'}, not by sbatch")
    if match := re.search(r"(?:^| )--wrap[= ]", line):
        command = (wrapped or "").partition("--wrap.\n\n")[2].removesuffix("\n")
        if not command or not line[match.end() :].startswith(command):
            raise Unrecoverable("it was given with --wrap, and Slurm no longer has its script")
        options, rest = _split((line[: match.start()] + line[match.end() + len(command) :]).split())
        script = [f"--wrap={command}"]
        doubtful = bool(rest)
    else:
        options, script = _split(line.split())
        if not script:
            raise Unrecoverable("its script came from standard input")
        doubtful = len(script) > 2 or not (directory / script[0]).is_file()
    if doubtful:
        raise Unrecoverable(
            f"its script is gone, or its quoting is lost. In {directory} it was: {submit_line}"
        )
    # The jobs that it waited for are long gone, and we must not wait for it.
    kept = [
        word
        for group in options
        if not re.match(r"-[dW]|--dependency|--wait$", group[0])
        for word in group
    ]
    if index := job_id.partition("_")[2]:
        kept.append(f"--array={index.strip('[]')}")
    for option, value in (
        ("time", changes.time and math.ceil(changes.time / 60)),
        ("mem", changes.mem and f"{changes.mem}M"),
        ("partition", changes.queue),
        ("account", changes.account),
    ):
        kept += [f"--{option}={value}"] if value else []
    return [*kept, *script]


def _split(words: list[str]) -> tuple[list[list[str]], list[str]]:
    """The options, each with its value, and what follows them."""
    options = []
    while words and words[0].startswith("-"):
        bare = re.fullmatch(r"-\w|--[\w-]+", words[0]) and not _TAKE_NO_VALUE.fullmatch(words[0])
        options.append(words[: 2 if bare else 1])
        words = words[len(options[-1]) :]
    return options, words
