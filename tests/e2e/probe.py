"""Writes down all that a program can see of its surroundings: probe.py FILE."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path


def descriptor(number):
    target = str(Path(f"/proc/self/fd/{number}").readlink())
    return target if target == os.devnull else "open"


def node_file(name):
    """How many lines, and the count on each, less the hosts' names."""
    lines = Path(os.environ[name]).read_text().splitlines() if name in os.environ else ()
    return [line.split()[1:2] for line in lines]


cores = json.loads(
    subprocess.check_output([Path(sys.executable).parent / "tuiplan", "cores", "--json"])
)
seen = {
    **os.environ,
    **{
        name: resource.getrlimit(getattr(resource, name))[0]
        for name in dir(resource)
        if name.startswith("RLIMIT_")
    },
    "directory": str(Path.cwd()),
    "umask": os.umask(0),
    "niceness": os.nice(0),
    # Blocked, and ignored. Numbers 32 and 33 are the C library's own, which no program can use.
    "signals": [int(mask, 16) & ~(3 << 31) for mask in sys.argv[2].split()[1::2]],
    "input": descriptor(0),
    "descriptors": [number for number in range(64) if Path(f"/proc/self/fd/{number}").exists()],
    "cores": cores["cores"],
    "node files": [node_file(name) for name in ("PBS_NODEFILE", "PE_HOSTFILE")],
}
Path(sys.argv[1]).write_text(json.dumps(seen))
