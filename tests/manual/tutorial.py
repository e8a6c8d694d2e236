"""Typing the tutorial's commands into one shell, and comparing what they print with the page."""

import re

from tests.support import ROOT

_NEXT = "--- the next command ---"


def steps():
    """Each command with the lines shown for it, or None where the page shows no output."""
    page = (ROOT / "docs/tutorial.md").read_text()
    for kind, block in re.findall(r"^```(\w*)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if kind != "console":
            yield block, None
            continue
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            yield command, shown


def _pattern(shown):
    return "".join(
        r"(.*\n)*" if line == "..." else re.escape(line).replace(re.escape("..."), ".*") + r"\n"
        for line in shown
    )


def follow(user):
    commands, outputs = zip(*steps(), strict=True)
    script = "".join(f'{command}\necho "{_NEXT}$?"\n' for command in commands)
    printed = user.sh("bash", "-c", f"exec 2>&1; trap 'tuiplan-daemon stop' EXIT\n{script}").stdout
    parts = re.split(rf"{_NEXT}(\d+)\n", printed.replace("\r", ""))
    results = zip(parts[0:-1:2], parts[1::2], strict=True)
    for command, shown, (output, status) in zip(commands, outputs, results, strict=True):
        assert int(status) == ("1 failed" in "".join(shown or ())), f"{command}\n{output}"
        assert shown is None or re.fullmatch(_pattern(shown), output), f"{command}\n{output}"
    assert "Timeline" in (user.directory / "practice/report.html").read_text()
