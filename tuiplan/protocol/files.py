"""Uses files that several hosts share, though NFS remembers for a while that one was absent."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator

_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def encode(record: object) -> bytes:
    return _ENCODER.encode(record).encode() + b"\n"


def listed(directory: str | os.PathLike[str]) -> set[str]:
    """Return the names that are there now. Listing also makes this host forget earlier misses."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return set(os.listdir(directory))
    # That the directory itself is absent may be an earlier miss too.
    parent, name = os.path.split(directory)
    if name and name in listed(parent):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return set(os.listdir(directory))
    return set()


def exists(path: str | os.PathLike[str]) -> bool:
    directory, name = os.path.split(path)
    return name in listed(directory)


def stir(directory: str | os.PathLike[str]) -> None:
    """Make every host list a directory afresh.

    NFS 3 tells by a directory's time that it has changed. So a name that is made within the same
    few milliseconds as a listing can stay hidden from that host until the next change.
    """
    with contextlib.suppress(OSError):
        os.utime(directory)


def sync_directory(directory: str) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def create(path: str, lines: Iterable[bytes]) -> bool:
    """Make a file appear whole, unless it exists. Of several hosts that try, one gets True."""
    temporary = f"{path}.{os.urandom(6).hex()}.tmp"
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(descriptor)
        try:
            os.link(temporary, path)
        except FileExistsError:
            # NFS may report failure for a link that it made, when it has to ask twice.
            return os.stat(temporary).st_nlink == 2
        sync_directory(os.path.dirname(path))
        return True
    finally:
        os.unlink(temporary)


def read_lines(path: str, offset: int) -> Iterator[tuple[bytes, int]]:
    """Yield the complete lines of a growing file from an offset, each with the offset after it."""
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                offset += len(line)
                yield line, offset
    except FileNotFoundError:
        return
