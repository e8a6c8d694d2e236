"""The interpreter that makes calls on a node, one after another.

It runs from a copy in the home, so an upgrade cannot touch it, and it imports nothing of tuiplan's.
`runner.start.interpreters` is the other end of its socket, and `packing` writes what it reads.
"""

import contextlib
import ctypes
import faulthandler
import hashlib
import io
import json
import mmap
import os
import pickle
import resource
import signal
import socket
import sys
import tempfile
import traceback
import types
import weakref
import zlib
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

RETURNED, RAISED = b"R", b"E"  # an answer is one of these, a digest of sources, a pickle and a CRC
DIGEST_SIZE = 16
LENGTH_SIZE = 8  # an index begins with its length

Span = tuple[int, int]  # an offset in the file of calls, and a size
# A pickle's pieces, its buffers, and whether a list of its classes follows it.
Stored = tuple[tuple[Span | bytes, ...], tuple[Span, ...], bool]

_REQUEST_DESCRIPTOR = 8  # the runner's socket
_HANDED_ON = "TUIPLAN_CALL_IN_HAND"  # the request, while an interpreter replaces itself
_FUNCTIONS_KEPT = 16
_MOST_MAPPED = 100  # arrays at a time, as each holds a descriptor
_SAME_MOMENT = 2  # seconds
_MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep

_mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def stamp_of(path: str) -> str | None:
    """Return a text that changes with a module's file. Installed ones are too many to read."""
    with contextlib.suppress(OSError):
        if is_installed(path):
            status = os.stat(path)
            return f"{status.st_size} {status.st_mtime_ns}"
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def sources_path(directory: str, digest: bytes) -> str:
    return os.path.join(directory, f"sources-{digest.hex()}.json")


class _Sources:
    """A finder that notes each module's file before it is read, so a later edit is seen as one."""

    def __init__(self) -> None:
        self._stamps: dict[str, str | None] = {}
        self._digest: bytes | None = None

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.has_location and spec.origin:
                    self._note(os.path.abspath(getattr(spec.loader, "archive", spec.origin)))
                    _drop_doubtful_bytecode(spec.origin, spec.cached)
                return spec
        return None

    def _note(self, path: str) -> None:
        if (_is_users(path) or is_installed(path)) and path not in self._stamps:
            self._stamps[path], self._digest = stamp_of(path), None

    def any_edited(self) -> bool:
        editable = [path for path in self._stamps if not is_installed(path)]
        return any(stamp_of(path) != self._stamps[path] for path in editable)

    def saved(self, directory: str) -> bytes:
        """Save the list of sources and return its digest, which equal interpreters share."""
        if self._digest is None:
            text = json.dumps(self._stamps, sort_keys=True).encode()
            digest = hashlib.sha256(text).digest()[:DIGEST_SIZE]
            if not os.path.exists(path := sources_path(directory, digest)):
                with open(f"{path}.{os.urandom(6).hex()}.tmp", "wb") as file:
                    file.write(text)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(file.name, path)
            self._digest = digest
        return self._digest


def _drop_doubtful_bytecode(source: str, cached: str | None) -> None:
    """Delete bytecode that may be stale: Python misses a same-size edit within one second."""
    if cached and cached != source and _is_users(source):
        with contextlib.suppress(OSError):
            if abs(os.stat(cached).st_mtime - os.stat(source).st_mtime) < _SAME_MOMENT:
                os.unlink(cached)


def _is_users(path: str) -> bool:
    return not (path.startswith(_STANDARD_LIBRARY) or is_installed(path))


class Pieces(list[Any]):
    """A file to pickle into, which does not copy what is large."""

    write = list.append


class _Calls:
    """One index of a file of calls."""

    def __init__(self, place: str) -> None:
        self.place = place
        self.path, _, offset = place.rpartition(":")
        self._file = open(self.path, "rb")  # noqa: SIM115  Afresh, so that NFS shows its new end.
        size = int.from_bytes(self._read((int(offset), LENGTH_SIZE)))
        self.index: dict[str, Any] = pickle.loads(self._read((int(offset) + LENGTH_SIZE, size)))

    def close(self) -> None:
        self._file.close()

    def _read(self, span: Span) -> bytes:
        self._file.seek(span[0])
        return self._file.read(span[1])

    def _buffer(self, span: Span) -> mmap.mmap | bytearray:
        if len(_mapped) >= _MOST_MAPPED:
            return bytearray(self._read(span))
        mapping = mmap.mmap(self._file.fileno(), span[1], offset=span[0], access=mmap.ACCESS_COPY)
        _mapped.add(mapping)
        return mapping

    def load(self, stored: Stored, classes: "weakref.WeakKeyDictionary[type, str]") -> Any:
        """Unpickle a value. Arrays are mapped copy-on-write, so that a node holds them once."""
        pieces, spans, has_classes = stored
        data = b"".join(
            piece if isinstance(piece, bytes) else self._read(piece) for piece in pieces
        )
        buffers = [self._buffer(span) for span in spans]
        parts: dict[int, Any] = {}

        def part(_: object, named: tuple[int, Stored]) -> Any:
            if named[0] not in parts:
                parts[named[0]] = self.load(named[1], classes)
            return parts[named[0]]

        kind = type("Unpickler", (pickle.Unpickler,), {"persistent_load": part})
        unpickler = kind(io.BytesIO(data), buffers=buffers)
        value = unpickler.load()
        if has_classes:
            classes.update(unpickler.load())
        parts.clear()
        return value


class _Worker:
    def __init__(self) -> None:
        self._environment, self._directory = dict(os.environ), os.getcwd()
        self._first_path = list(sys.path)
        self._sources = _Sources()
        sys.meta_path.insert(0, self._sources)
        self._calls: _Calls | None = None
        self._calls_made = 0
        self._functions: dict[Stored, Callable[..., Any]] = {}
        self._classes: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()
        self._initialised: dict[str, Any] | None = None  # the globals that the initializer left
        self._call_variables: dict[str, str] = {}
        self._lasting_children = _children()  # of pre_exec, imports and the initializer
        self._libc = ctypes.CDLL(None)
        self._nowhere = os.open(os.devnull, os.O_WRONLY)

    def serve(self, request: dict[str, Any], pipes: list[int]) -> None:
        stdout, stderr, answer, status = pipes
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.chdir(self._directory)
        self._open_index(request, pipes)
        os.close(stdout)
        os.close(stderr)
        os.set_inheritable(answer, False)
        os.set_inheritable(status, False)
        self._set_variables(request["environment"])
        _reopen_closed_streams()
        _forget_peak_memory()
        pid = os.getpid()
        pieces, reason = self._answer(request["environment"]["TUIPLAN_TASK_NAME"])
        self._flush()
        if os.getpid() != pid:  # the call forked, and its child has returned too
            os._exit(0)
        with open(answer, "wb") as file:
            crc = 0
            for piece in pieces:
                file.write(piece)
                crc = zlib.crc32(piece, crc)
            file.write(crc.to_bytes(4))
        os.dup2(self._nowhere, 1)
        os.dup2(self._nowhere, 2)
        has_left_processes = bool(_children() - self._lasting_children)
        report = [int(bool(reason)), *_usage(), reason, has_left_processes]
        os.write(status, json.dumps(report).encode())
        os.close(status)

    def _set_variables(self, new: dict[str, str]) -> None:
        """Set only the variables that differ from the last call's, as setting them is slow."""
        for name in self._call_variables.keys() - new.keys():
            os.environ.pop(name, None)
        os.environ.update(new.items() - self._call_variables.items())
        if new.get("TMPDIR") != self._call_variables.get("TMPDIR"):
            tempfile.tempdir = None  # or it would keep to the last call's
        self._call_variables = new

    def _flush(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):  # the call may have closed or replaced it
                stream.flush()
        self._libc.fflush(None)

    def _is_spent(self, place: str) -> bool:
        """Tell whether a call of that index needs a fresh interpreter."""
        if not self._calls:
            return False
        if self._calls_made == self._calls.index["most_calls"]:
            return True
        if self._calls.place == place:
            return False
        # An earlier file of calls may have been deleted, under the arrays that are mapped from it.
        return self._calls.path != place.rpartition(":")[0] or self._sources.any_edited()

    def _open_index(self, request: dict[str, Any], pipes: list[int]) -> None:
        """Open the call's index, in a fresh interpreter if this one is spent."""
        if self._is_spent(request["calls"]):
            for descriptor in (_REQUEST_DESCRIPTOR, *pipes):
                os.set_inheritable(descriptor, True)
            handed_on = {_HANDED_ON: json.dumps([request, pipes])}
            os.execve(sys.executable, sys.orig_argv, self._environment | handed_on)
        self._calls_made += 1
        if self._calls and self._calls.place == request["calls"]:
            return
        if self._calls:
            self._calls.close()
        try:
            self._calls = _Calls(request["calls"])
        except FileNotFoundError:
            sys.exit("The call's arguments are no longer kept. Submit it again from Python")
        sys.argv[:] = self._calls.index["argv"]
        path = self._calls.index["path"]
        sys.path[:] = path + [entry for entry in self._first_path if entry not in path]

    def _answer(self, name: str) -> tuple[list[Any], str]:
        """Make a call. Return the pieces of its answer, and why it has failed, if it has."""
        assert self._calls
        stage = "loading the call"
        try:
            function, arguments, is_many = self._calls.index["calls"][name]
            function, arguments = self._function(function), self._load(arguments)
            stage = ""
            if is_many:
                value = [function(*row) for row in arguments]
            else:
                value = function(*arguments[0], **arguments[1])
            stage = "pickling what the call returned"
            kind, pieces, reason = RETURNED, self._pickled(value), ""
        except BaseException as error:
            if stage:
                error.add_note(f"This happened on {os.uname().nodename}, in {stage}.")
            kind, (pieces, reason) = RAISED, self._described(error)
        digest = bytes(DIGEST_SIZE)
        if self._calls.index["is_kept"]:
            digest = self._sources.saved(os.path.dirname(self._calls.path))
        return [kind + digest, *pieces], reason

    def _load(self, stored: Stored) -> Any:
        assert self._calls
        return self._calls.load(stored, self._classes)

    def _function(self, stored: Stored) -> Callable[..., Any]:
        """Load a function. A plain one keeps its globals from call to call, as in a module."""
        assert self._calls
        if stored in self._functions:
            return self._functions[stored]
        before = _children()
        function, initializer = self._load(stored)
        if initializer:
            if self._initialised is None:
                initializer(*self._load(self._calls.index["initargs"]))
                self._initialised = _globals_of(initializer)
            # Pickled together, the two share their globals if they came from one script.
            _globals_of(initializer).update(self._initialised)
        self._lasting_children |= _children() - before
        if isinstance(function, types.FunctionType) and not function.__closure__:
            if len(self._functions) >= _FUNCTIONS_KEPT:
                del self._functions[next(iter(self._functions))]
            self._functions[stored] = function
        return function

    def _pickled(self, value: object) -> list[Any]:
        import cloudpickle

        pieces, classes = Pieces(), self._classes
        kind = cloudpickle.Pickler
        if classes:  # the caller's own go back by name, so that it gets instances of those

            def named(_: object, item: object) -> str | None:
                return classes.get(item) if isinstance(item, type) else None

            kind = type("Pickler", (kind,), {"persistent_id": named})
        kind(pieces, protocol=5).dump(value)
        return [item.raw() if isinstance(item, pickle.PickleBuffer) else item for item in pieces]

    def _described(self, error: BaseException) -> tuple[list[Any], str]:
        frames = error.__traceback__ and error.__traceback__.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
        os.write(2, text.encode(errors="backslashreplace"))
        summary = type(error).__name__
        with contextlib.suppress(Exception):
            summary += f": {error}".removesuffix(": ")
        summary = summary.partition("\n")[0][:200].encode(errors="backslashreplace").decode()
        pickled = None
        with contextlib.suppress(Exception):
            pickled = b"".join(self._pickled(error))
        return [pickle.dumps((summary, text, pickled))], summary


def _globals_of(function: Any) -> dict[str, Any]:
    return getattr(getattr(function, "func", function), "__globals__", {})


def _children() -> set[str]:
    """Return the pids of this process's children. It is quick where there are none."""
    with contextlib.suppress(OSError, AttributeError):  # none, or a system that cannot tell
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        listings = Path("/proc/self/task").glob("*/children")
        return {pid for listing in listings for pid in listing.read_text().split()}
    return set()


def _reopen_closed_streams() -> None:
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if getattr(getattr(sys, name), "closed", False):
            setattr(sys, name, open(descriptor, "w", buffering=1, closefd=False))  # noqa: SIM115


def _forget_peak_memory() -> None:
    with contextlib.suppress(OSError), open("/proc/self/clear_refs", "wb", buffering=0) as file:
        file.write(b"5")  # Linux's code for resetting the peak


def _usage() -> tuple[float, float]:
    """Return the CPU seconds since this process started, and the call's peak memory in MB."""
    itself, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    seconds = itself.ru_utime + itself.ru_stime + children.ru_utime + children.ru_stime
    return seconds, itself.ru_maxrss / _MAXRSS_PER_MB


def main() -> None:
    faulthandler.enable()
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True)
    os.set_inheritable(_REQUEST_DESCRIPTOR, False)
    runner = socket.socket(fileno=_REQUEST_DESCRIPTOR)
    handed_on = os.environ.pop(_HANDED_ON, None)
    worker = _Worker()
    if handed_on:
        worker.serve(*json.loads(handed_on))
    while True:
        line, pipes, _, _ = socket.recv_fds(runner, 1 << 16, 4)
        while line and not line.endswith(b"\n"):
            line += runner.recv(1 << 16) or b"\n"
        if not line:
            os.killpg(0, signal.SIGKILL)  # with all that its calls have left running
        worker.serve(json.loads(line), pipes)


if __name__ == "__main__":
    main()
