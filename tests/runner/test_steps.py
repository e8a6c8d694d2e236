"""The fields that wrap a command leave `set -e`, traps, statuses and signals as in a script."""

import subprocess
from itertools import combinations

import pytest

from tests.runner.running import Run

COMMANDS = [
    "set -e; false; echo reached",
    "set -euo pipefail; false | cat; echo reached",
    "set -e; false && true; echo reached",
    "set -e; f() { false; echo inside; }; f; echo reached",
    "set -u; echo $UNSET; echo reached",
    "false; echo reached",
    "trap 'echo error $?' ERR; (exit 3); echo reached",
    "trap 'echo error $?' ERR; (exit 3)",
    "trap 'echo leaving $?' EXIT; exit 4",
    "trap 'exit 5' EXIT; true",
    "trap 'echo caught' USR1; kill -USR1 $BASHPID; echo reached",
    "kill -SEGV $BASHPID; echo reached",
    "exec 9> lock; flock 9; echo locked; exit 0",
    "exec sh -c 'echo replaced; exit 6'",
    "cat <<END\nhere\nEND",
]
WRAPPERS = {
    "pre_launch": {"pre_launch": ["true"]},
    "pre_exec": {"pre_exec": ["true"]},
    "post_exec": {"post_exec": ["true"]},
    "post_launch": {"post_launch": ["true"]},
    "stdout": {"stdout": "${OUT}"},
    "stderr": {"stderr": "errors"},
    "sandbox": {"sandbox": "box"},
    "signal": {"checkpoint_signal": "USR2"},
    "timeout": {"timeout": 100},
}


def as_a_script(directory, *lines):
    done = subprocess.run(
        ["bash", "-c", "\n".join(lines)], cwd=directory, capture_output=True, check=False
    )
    return done.returncode if done.returncode >= 0 else 128 - done.returncode, done.stdout


def test_every_pair_of_fields_leaves_a_command_as_it_is_in_a_script(tmp_path):
    cases = [(line, pair) for line in COMMANDS for pair in combinations(WRAPPERS, 2)]
    tasks = [
        {
            "command": line,
            "setup": WRAPPERS[a] | WRAPPERS[b] | {"environment": {"OUT": f"{tmp_path}/out.{at}"}},
        }
        for at, (line, (a, b)) in enumerate(cases, 1)
    ]
    run = Run(tmp_path, tasks, cores=4)
    expected = {line: as_a_script(tmp_path, line) for line in COMMANDS}
    outputs = run.outputs()
    got = {
        (line, pair): (
            end["exit_code"],
            (tmp_path / f"out.{end['task']}").read_bytes()
            if "stdout" in pair
            else outputs[end["task"]],
        )
        for (line, pair), end in zip(cases, run.ends(), strict=True)
    }
    assert {case: result for case, result in got.items() if result != expected[case[0]]} == {}


@pytest.mark.parametrize(
    "lines",
    [
        ("set -e", "false; echo reached", "echo after"),
        ("set -e; false; echo reached", "echo main", "echo after"),
        ("set -eu", "echo main", "false; echo reached"),
        ("trap 'echo leaving $?' EXIT", "echo main", "echo after"),
        ("trap 'echo caught' USR1", "kill -USR1 $$; echo main", "echo after"),
        ("set -o pipefail", "true", "false | cat"),
        ("true", "trap 'echo leaving' EXIT; A=1", "echo after $A"),
    ],
)
def test_what_one_step_sets_holds_for_the_next(tmp_path, lines):
    before, command, after = lines
    run = Run(
        tmp_path, [{"command": command, "setup": {"pre_exec": [before], "post_exec": [after]}}]
    )
    assert (run.ends()[0]["exit_code"], run.output(1)) == as_a_script(tmp_path, *lines)


def test_a_command_that_ends_the_shell_unseen_does_not_skip_later_steps_in_silence(tmp_path):
    (tmp_path / "leave").write_text("exit 0")
    (end,) = Run(tmp_path, [{"command": ". ./leave", "setup": {"post_exec": ["true"]}}]).ends()
    assert end["outcome"] == "failed"
    assert "the steps after it did not run" in end["reason"]


def test_later_steps_begin_where_the_command_began(tmp_path):
    run = Run(tmp_path, [{"command": "cd /", "setup": {"post_exec": ["pwd"]}}])
    assert run.output(1).decode() == f"{tmp_path}\n"
