"""Adding a million tasks that must first be judged, as ratios to a million lines of `echo N`."""

import tempfile
from pathlib import Path

from benchmarks.harness import TUIPLAN, measure, report

COUNT = 1_000_000


def _added(*words: str, text: str = "") -> float:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "tasks").write_text(text)
        measure(TUIPLAN, "init", "--machine", "laptop", "--home", "home", cwd=Path(scratch))
        return measure(TUIPLAN, words[0], "--home", "home", *words[1:], cwd=Path(scratch)).cpu


def _lines(form: str) -> str:
    """No two differ only in their digits, so each is looked at."""
    letters = str.maketrans("0123456789", "ghijklmnop")
    return "\n".join(form.format(str(number).translate(letters)) for number in range(COUNT))


def main() -> None:
    plain = _added("add", "tasks", text="\n".join(f"echo {number}" for number in range(COUNT)))
    report("Lines of echo N: CPU seconds", plain)
    for name, seconds, most in (
        ("Simple lines that all differ", _added("add", "tasks", text=_lines("a '{0}' > {0}")), 4),
        ("Lines that bash must read", _added("add", "tasks", text=_lines("a $(b {})")), None),
        ("An array", _added("sbatch", f"--array=1-{COUNT}", "--wrap=true"), 4),
    ):
        report(name, seconds / plain, at_most=most, detail=f"{seconds:.1f} s")
