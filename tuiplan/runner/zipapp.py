"""The runner as a zipapp in the home, so that an upgrade cannot touch a running job."""

import hashlib
import io
import os
import zipfile
from importlib import resources

from tuiplan.protocol import files, jobdir


def install(directory: str) -> str:
    """The path of this version's zipapp, which is written if it is not there."""
    sources = {"tuiplan/__init__.py": b""}
    sources["__main__.py"] = b"from tuiplan.runner.main import main\nmain()\n"
    for package in ("runner", "protocol", "resources"):
        for file in resources.files(f"tuiplan.{package}").iterdir():
            if file.name.endswith(".py"):
                sources[f"tuiplan/{package}/{file.name}"] = file.read_bytes()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in sorted(sources):
            archive.writestr(zipfile.ZipInfo(name), sources[name])
    digest = hashlib.sha256(content.getvalue()).hexdigest()[:12]
    path = os.path.join(directory, f"runner-{jobdir.VERSION}-{digest}.pyz")
    if not os.path.exists(path):
        files.create(path, [content.getvalue()])
    return path
