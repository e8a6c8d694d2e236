"""The command that starts an interpreter for calls on a node."""

import hashlib
import os
import sys
from pathlib import Path

from tuiplan.calls import worker
from tuiplan.protocol import files

# Any Python can run this, and so say that it is the wrong one. Pickled code suits one version only.
_CHECK = """\
import sys
if sys.path[0] == "": del sys.path[0]
wanted, found = sys.argv[2], "%d.%d" % sys.version_info[:2]
remedy = "Give the Executor `python=` with a Python %s that has cloudpickle" % wanted
if found != wanted:
    sys.exit("%s is Python %s here, and the call was made by %s. %s"
             % (sys.executable, found, wanted, remedy))
try:
    import cloudpickle
except ImportError:
    sys.exit("%s cannot import cloudpickle here. %s" % (sys.executable, remedy))
import runpy
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def command(python: str, directory: Path) -> tuple[str, ...]:
    """Return the command. Its last word is random, so no two Executors share an interpreter."""
    source = Path(worker.__file__).read_bytes()
    path = directory / f"worker-{hashlib.sha256(source).hexdigest()[:12]}.py"
    if not files.exists(path):
        files.create(str(path), [source])
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return python, "-c", _CHECK, str(path), version, os.urandom(6).hex()
