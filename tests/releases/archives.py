"""Packs a home that a release made on the PBS stand-in, and unpacks it somewhere else.

An archive has marks in place of paths, and each database as SQL so that they can be put back.
"""

import contextlib
import io
import os
import sqlite3
import tarfile

from tests.labs.sites import stand_in

HOST = "login1"


def user_of_a_release(directory):
    """A user of the stand-in whose environment gives nothing away."""
    user = stand_in(directory, "pbs")
    state = f"{directory}/stand-in"
    user.environment = {"PATH": f"{state}:/usr/bin:/bin", "STAND_IN": state, "HOME": str(directory)}
    return user


def _is_database(path):
    return path.suffix in (".sqlite", ".published")


def pack(directory, archive, paths):
    """`paths` has the path that each mark stands for."""
    with tarfile.open(archive, "w:gz") as out:
        for path in sorted(directory.rglob("*")):
            if path.parent.name == "stand-in" and not path.name[0].isdigit():
                continue  # the stand-in's commands are made anew
            entry = out.gettarinfo(path, str(path.relative_to(directory)))
            content = path.read_bytes() if entry.isfile() else b""
            if _is_database(path):
                with contextlib.closing(sqlite3.connect(path)) as database:
                    content = "\n".join(database.iterdump()).encode()
            for mark, marked in paths.items():
                content = content.replace(os.fsencode(marked), mark.encode())
            entry.size, entry.uname, entry.gname = len(content), "", ""
            out.addfile(entry, io.BytesIO(content))


def unpack(archive, directory, paths, owner):
    """Returns the home's user. `owner` is the host that the release last ran on."""
    user = stand_in(directory, "pbs")
    with tarfile.open(archive) as source:
        for entry in source:
            path = directory / entry.name
            if entry.isdir():
                path.mkdir(mode=entry.mode, exist_ok=True)
                continue
            content = source.extractfile(entry).read()
            for mark, marked in paths.items():
                content = content.replace(mark.encode(), os.fsencode(marked))
            if path.parent.name == "owners":
                content = content.replace(HOST.encode(), owner.encode())
            if _is_database(path):
                with contextlib.closing(sqlite3.connect(path)) as database:
                    database.executescript(content.decode())
            else:
                path.write_bytes(content)
            if entry.isfile():
                path.chmod(entry.mode)
            os.utime(path, (entry.mtime, entry.mtime))
    return user


def end_jobs(user):
    """Ends what a failed test has left running."""
    for job in user.directory.glob("stand-in/*.job"):
        user.sh("qdel", f"{job.stem}.head", status=None)
