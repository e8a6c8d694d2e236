"""Removing directories that tasks have filled. No link is followed."""

import contextlib
import os

# A task may have left a directory read-only, as Go's cache of modules is.
_REMOVE = 'rm -rf -- "$@" || { find "$@" -type d -exec chmod u+rwx {} ";"; rm -rf -- "$@"; }'
_PATH = f"{os.defpath}:{os.environ.get('PATH', os.defpath)}"


def start_removing(paths: list[str]) -> int:
    """Remove them in another process, as that may take minutes. Raises OSError if none starts."""
    silence = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    argv = ["sh", "-c", _REMOVE, "sh", *paths]
    return os.posix_spawn("/bin/sh", argv, {"PATH": _PATH}, file_actions=silence, setpgroup=0)


def remove_file(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def remove_if_empty(path: str) -> bool:
    try:
        os.rmdir(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def remove_all_named(prefix: str) -> None:
    """Remove all that is named by this path and a suffix, and wait until it has gone."""
    parent, start = os.path.split(prefix)
    with contextlib.suppress(OSError):
        paths = [
            os.path.join(parent, name) for name in os.listdir(parent) if name.startswith(start)
        ]
        if filled := [path for path in paths if not remove_if_empty(path)]:
            os.waitpid(start_removing(filled), 0)
