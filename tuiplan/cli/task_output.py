"""Passing tasks' output on."""

import codecs
from collections.abc import Callable
from typing import TextIO

from tuiplan.model.text import printable

Write = Callable[[bytes], object]


def writer(stream: TextIO) -> Write:
    """Byte for byte to a pipe. To a terminal, with its control sequences spelt out."""
    if not stream.isatty():
        return stream.buffer.write
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    return lambda data: stream.write(
        "\n".join(
            "\t".join(map(printable, line.split("\t")))
            for line in decode(data).replace("\r\n", "\n").replace("\r", "\n").split("\n")
        )
    )


class Tagging:
    """Writes a tag and a tab before each line, if there is a tag."""

    def __init__(self, write: Write, tag: str | None) -> None:
        self._write = write
        self._tag = b"" if tag is None else tag.encode(errors="replace") + b"\t"
        self.is_in_a_line = False

    def __call__(self, data: bytes) -> None:
        if data:
            tagged = data[:-1].replace(b"\n", b"\n" + self._tag) + data[-1:] if self._tag else data
            self._write(tagged if self.is_in_a_line else self._tag + tagged)
            self.is_in_a_line = not data.endswith(b"\n")
