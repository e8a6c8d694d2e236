"""The runner as a zipapp in the home, so that an upgrade cannot touch a running job."""

import hashlib
import io
import marshal
import os
import zipfile
from functools import lru_cache
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import Path

from tuiplan.protocol import files, jobdir


def install(directory: str) -> str:
    """Return the path of this version's zipapp, which is written if it is not there."""
    sources = {"tuiplan/__init__.py": b""}
    sources["__main__.py"] = b"from tuiplan.runner.main import main\nmain()\n"
    root = Path(__file__).parents[2]
    for package in ("runner", "protocol", "resources", "getopt"):
        for file in (root / "tuiplan" / package).rglob("*.py"):
            sources[file.relative_to(root).as_posix()] = file.read_bytes()
    digest = hashlib.sha256(MAGIC_NUMBER + repr(sorted(sources.items())).encode()).hexdigest()[:12]
    name = f"runner-{jobdir.VERSION}-{digest}.pyz"
    if not os.path.exists(path := os.path.join(directory, name)):
        files.create(path, [_archive(name, tuple(sorted(sources.items())))])
    return path


@lru_cache(maxsize=1)  # as simulations make many homes in one process
def _archive(name: str, sources: tuple[tuple[str, bytes], ...]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for module, source in sources:
            archive.writestr(zipfile.ZipInfo(module), source)
            archive.writestr(zipfile.ZipInfo(f"{module}c"), _compiled(f"{name}/{module}", source))
    return content.getvalue()


def _compiled(path: str, source: bytes) -> bytes:
    """Return bytecode, which spares each runner the compiler. Another Python takes the source."""
    code = compile(source, path, "exec", dont_inherit=True)
    unchecked = (1).to_bytes(4, "little")  # PEP 552
    return MAGIC_NUMBER + unchecked + source_hash(source) + marshal.dumps(code)
