import shlex

import pytest
from click.testing import CliRunner

from tuiplan.cli.main import main


def dry_run(line, stdin=""):
    return CliRunner().invoke(main, ["parallel", "--dry-run", *shlex.split(line)], input=stdin)


@pytest.mark.parametrize(
    ("line", "stdin", "commands"),
    [
        ("a ::: 1 2 :::+ x y z ::: 'p q'", "", ["a 1 x 'p q'", "a 2 y 'p q'"]),
        ("--link a ::: 1 2 3 ::: x y", "", ["a 1 x", "a 2 y", "a 3 x"]),
        ("a {.} {/} {//} {/.} {#} {2}", "d/e.f.g", ["a d/e.f e.f.g d e.f 1 "]),
        ("--header : -C ';' a {v} {-2}", "\ufeffn;v\r\n1; x y\r\n2;z", ["a 'x y' 1", "a z 2"]),
        ("-rI@ a @ {}", "x\n\n", ["a x {}"]),
        ("-q a 'b {}' ';' ::: \"it's\"", "", ["a 'b ''it'\"'\"'s' ';'"]),
        ("--tag", "a; b\n", ["a; b\ta; b"]),
        ("'a \"{}\"' ::: '$(b)'", "", ['a ""\'$(b)\'""']),
    ],
)
def test_a_line_stands_for_these_commands(line, stdin, commands):
    assert dry_run(line, stdin).stdout.splitlines() == commands


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--pipe a", "--pipe is not supported"),
        ("-kX a ::: 1", "-X is not supported"),
        ("a '{= s/a/b/ =}' ::: 1", "{= ... =} is not supported"),
        ("a {%} ::: 1", "{%} is not supported"),
        ("-j 50% a ::: 1", "--jobs: '50%' is not supported"),
        ("--timeout 200% a ::: 1", "--timeout: a percentage"),
        ("--halt now a ::: 1", "--halt: 'now' is not like"),
        ("--colsep '|' a ::: 1", "For a bar"),
        ("a :::: missing", "cannot read missing"),
        ("-q sh -c 'a {}' ::: 'x; y'", "input 1: 'x; y' cannot be kept as one inert word"),
        ("::: true 'for a in b; do'", "input 2: 'for a in b; do' is not a whole command"),
    ],
)
def test_anything_else_is_refused_by_name(line, message):
    result = dry_run(line)
    assert result.exit_code == 2
    assert result.stdout == ""
    assert message in result.stderr
