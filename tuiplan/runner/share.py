"""The tasks of one runner. Those that wait stay on disk, so that its memory stays small."""

import json
import os

from tuiplan.protocol import files, jobdir
from tuiplan.protocol.jobdir import Control, Entry, Header
from tuiplan.runner.choose import Choice, Chooser, Room, demands

_ADDED = 1 << 48  # keys are offsets in the manifest or, from here on, in the control file


class Share:
    def __init__(self, directory: str, header: Header, node: int, rooms: list[Room]) -> None:
        self._header = header
        self._node = node
        self._control = os.path.join(directory, jobdir.CONTROL)
        self._manifest = open(os.path.join(directory, jobdir.MANIFEST), "rb")  # noqa: SIM115
        self._control_read = 0
        self._added: set[tuple[int, int]] = set()
        self.cancelled: set[tuple[int, int]] = set()
        self.stay = header["stay"]
        self.chooser = Chooser(rooms)
        offset = len(self._manifest.readline())
        mark = b'"node":%d,' % node  # spares decoding the other shares
        for line in self._manifest:
            if mark in line:
                self._queue(offset, json.loads(line))
            offset += len(line)

    def close(self) -> None:
        self._manifest.close()

    def _queue(self, key: int, entry: Entry) -> None:
        if entry["node"] == self._node:
            needs = demands(entry.get("booking", {}))
            self.chooser.add(key, entry["seconds"], needs, entry.get("priority", 0))

    def entry(self, choice: Choice) -> Entry:
        if choice.key >= _ADDED:
            line, _ = next(files.read_lines(self._control, choice.key - _ADDED))
            return json.loads(line)["entry"]
        self._manifest.seek(choice.key)
        return json.loads(self._manifest.readline())

    def read_control(self) -> None:
        for line, after in files.read_lines(self._control, self._control_read):
            try:
                self._obey(json.loads(line), self._control_read)
            except ValueError:
                pass  # an empty line, or what a crashed writer left
            finally:
                self._control_read = after

    def _obey(self, control: Control, offset: int) -> None:
        if control["do"] == "cancel":
            self.cancelled.add((control["task"], control["attempt"]))
        elif control["do"] == "leave":
            self.stay = False
        elif control["do"] == "add":
            entry = control["entry"]
            if "origin" in control:
                self._header["origins"][entry["origin"]] = control["origin"]
            attempt = entry["task"], entry["attempt"]
            if entry["node"] == self._node and attempt not in self._added:
                self._added.add(attempt)
                self._queue(_ADDED + offset, entry)
