"""`sbatch` inside a task. A job that is to wait for one of tuiplan's ids becomes a task."""

import contextlib
import os
import re

from tuiplan.runner.commands.context import Context

# The option and its value, wherever they stand. Only ids that are tuiplan's have any effect.
_DEPENDENCY = re.compile(r"(?:^|\s)(?:--dep[a-z]*[=\s]|-[hHOsQvVW]*d)\s*[\"']?(\S+)")
_LARGEST_SCRIPT = 16 << 20


def _directives(words: list[str]) -> str:
    """Return the #SBATCH lines of the script, which is a word or else the standard input."""
    for word in words:
        with contextlib.suppress(OSError):
            if os.path.isfile(word):
                with open(word, "rb") as file:
                    if (text := file.read(_LARGEST_SCRIPT)).startswith(b"#!"):
                        return _directives_in(text)
    if os.isatty(0) or any(word.startswith("--wrap") for word in words):
        return ""
    return _directives_in(_peek_at_input())


def _directives_in(script: bytes) -> str:
    return os.fsdecode(b" ".join(re.findall(rb"^#SBATCH(.*)", script, re.M)))


def _peek_at_input() -> bytes:
    """Read the standard input, and put a copy in its place for the next program."""
    with open(0, "rb", closefd=False) as file:
        text = file.read()
    with open(os.memfd_create("script"), "wb") as copy:
        copy.write(text)
        copy.seek(0)
        os.dup2(copy.fileno(), 0)
    return text


def main(context: Context, words: list[str]) -> None:
    asked = f"{' '.join(words)} {_directives(words)}"
    awaited = [*_DEPENDENCY.findall(asked), os.environ.get("SBATCH_DEPENDENCY", "")]
    ids = [word for text in awaited for word in re.findall(r"\d+(?:_\d+)?", text)]
    # A task that is alone has its job's real id, for which Slurm can wait.
    tasks, _ = context.look_up([word for word in ids if word != context.job["id"]])
    if not tasks and context.real_program():
        context.become_real(words)
    ours = ["sbatch", "--home", context.job["home"]]
    if campaign := os.environ.get("TUIPLAN_CAMPAIGN"):
        ours.append(f"--campaign={campaign}")
    context.become([*context.job["tuiplan"], *ours, *words], context.outside())
