"""Print pip's constraints for the oldest release of each package that users may have."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for_users = [each for name in extras.keys() - {"dev", "race"} for each in extras[name]]
for requirement in sorted([*project["dependencies"], *for_users]):
    name, has_floor, bounds = requirement.partition(">=")
    if not has_floor:
        raise SystemExit(f"pyproject.toml: {requirement} names no oldest release")
    print(f"{name}=={bounds.partition(',')[0]}")
