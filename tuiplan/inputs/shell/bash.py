"""Asks bash whether text is a whole command, and a parser what its parts are."""

import shutil
import subprocess
import tempfile
from collections.abc import Container, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from tuiplan.model.errors import TuiplanError

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

# bash parses a whole list before it runs any of it, and the first thing in this list returns.
# What the text leaves open swallows the closing brackets, and so is an error.
_PARSE = """
shopt -s extglob; PATH=/dev/null
parse() { eval "return 0; { ( :"$'\\n'"$1"$'\\n) }'; }
"""
_UNTIL_A_FAULT = 'while IFS= read -r -d "" text && parse "$text"; do printf y; done'
_EACH = 'while IFS= read -r -d "" text; do (parse "$text") && printf y || printf n; done'

KEYWORDS = frozenset(
    """case coproc do done elif else esac fi for function if in select then time
    until while""".split()  # noqa: SIM905
)


def _ask(loop: str, texts: Iterable[str]) -> bytes:
    if not (bash := shutil.which("bash") or shutil.which("/bin/bash")):
        raise TuiplanError("commands are checked by bash, and there is none on the PATH")
    with tempfile.TemporaryFile() as file:  # from a pipe, bash would read byte by byte
        file.writelines(text.encode(errors="replace") + b"\0" for text in texts)
        file.seek(0)
        argv = [bash, "--norc", "-c", _PARSE + loop]
        return subprocess.run(argv, stdin=file, capture_output=True, env={}, check=False).stdout


def first_broken(texts: list[str]) -> int | None:
    """Return the position of the first text that is not a whole command. None is run."""
    whole = len(_ask(_UNTIL_A_FAULT, texts)) if texts else 0
    return whole if whole < len(texts) else None


def are_whole(texts: Iterable[str]) -> list[bool]:
    return [answer == ord("y") for answer in _ask(_EACH, texts)]


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def tree(text: str) -> "Node":
    """Parse a line. The parser faults some text that bash takes, so it never judges validity."""
    return _parser().parse(text.encode(errors="replace")).root_node


def text_of(node: "Node | None") -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def walk(node: "Node", not_into: Container[str] = ()) -> Iterator["Node"]:
    """Yield a node and all below it in the text's order, but nothing inside the types named."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        if node.type not in not_into:
            stack += reversed(node.named_children)


def words_of(command: "Node") -> list[str]:
    """Return a simple command's name and arguments, as they are spelt."""
    parts = [command.child_by_field_name("name"), *command.children_by_field_name("argument")]
    return [text_of(part) for part in parts]
