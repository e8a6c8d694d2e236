"""The runner as a zipapp in the home, so that an upgrade cannot touch a running job."""

import hashlib
import io
import marshal
import os
import zipfile
from importlib import resources
from importlib.util import MAGIC_NUMBER, source_hash

from tuiplan.protocol import files, jobdir


def install(directory: str) -> str:
    """The path of this version's zipapp, which is written if it is not there."""
    sources = {"tuiplan/__init__.py": b""}
    sources["__main__.py"] = b"from tuiplan.runner.main import main\nmain()\n"
    for package in ("runner", "protocol", "resources"):
        for file in resources.files(f"tuiplan.{package}").iterdir():
            if file.name.endswith(".py"):
                sources[f"tuiplan/{package}/{file.name}"] = file.read_bytes()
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


def _compiled(path: str, name: str, source: bytes) -> bytes:
    """It spares each runner the compiler's time and memory. Another Python takes the source."""
    code = compile(source, os.path.join(path, name), "exec", dont_inherit=True)
    unchecked = (1).to_bytes(4, "little")  # PEP 552
    return MAGIC_NUMBER + unchecked + source_hash(source) + marshal.dumps(code)
