"""The runner as a zipapp in the home, so that an upgrade cannot touch a running job."""

import hashlib
import io
import marshal
import os
import zipfile
from collections.abc import Iterator
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import Path

from tuiplan.protocol import files, jobdir


def install(directory: str) -> str:
    """The path of this version's zipapp, which is written if it is not there."""
    sources = {"tuiplan/__init__.py": b""}
    sources["__main__.py"] = b"from tuiplan.runner.main import main\nmain()\n"
    for package in ("runner", "protocol", "resources", "getopt"):
        for path_in_zip, file in _modules(f"tuiplan/{package}"):
            sources[path_in_zip] = file.read_bytes()
    digest = hashlib.sha256(MAGIC_NUMBER + repr(sorted(sources.items())).encode()).hexdigest()[:12]
    path = os.path.join(directory, f"runner-{jobdir.VERSION}-{digest}.pyz")
    if not os.path.exists(path):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, source in sorted(sources.items()):
                archive.writestr(zipfile.ZipInfo(name), source)
                archive.writestr(zipfile.ZipInfo(f"{name}c"), _compiled(path, name, source))
        files.create(path, [content.getvalue()])
    return path


def _modules(package: str) -> Iterator[tuple[str, Path]]:
    """Yield the source files of a package and its sub-packages, with their names in the zipapp."""
    root = Path(__file__).parents[2]
    for file in (root / package).rglob("*.py"):
        yield file.relative_to(root).as_posix(), file


def _compiled(path: str, name: str, source: bytes) -> bytes:
    """It spares each runner the compiler's time and memory. Another Python takes the source."""
    code = compile(source, os.path.join(path, name), "exec", dont_inherit=True)
    unchecked = (1).to_bytes(4, "little")  # PEP 552
    return MAGIC_NUMBER + unchecked + source_hash(source) + marshal.dumps(code)
