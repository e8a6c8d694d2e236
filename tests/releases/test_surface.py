"""Programs written against a release keep working. `surface.py` makes each release's record."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.releases import surface

RELEASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted(Path(__file__).parent.glob("surfaces/*.json"))
}
each_release = pytest.mark.parametrize("release", RELEASES.values(), ids=list(RELEASES))


def lost(released, current):
    gone = [key for key in released if key not in current]
    return gone + [
        f"{key}: {fact}"
        for key, facts in released.items()
        for fact in facts
        if key in current and fact not in current[key]
    ]


def listing(names):
    """pytest would cut a long list short."""
    return "".join(f'\n"{name}",' for name in names)


@each_release
def test_every_command_and_flag_is_kept(release):
    missing = lost(release["commands"], surface.commands())
    assert not missing, listing(missing)


@pytest.mark.sweep
def test_every_json_key_is_kept():
    printed = subprocess.run(
        [sys.executable, "-P", surface.__file__], stdout=subprocess.PIPE, check=True
    ).stdout
    current = json.loads(printed)["json"]
    missing = [
        key
        for release in RELEASES.values()
        for key in lost(release["json"], current)
        if not key.startswith("tuiplan export")  # the manual promises only that it can be restored
    ]
    assert not missing, listing(missing)


def test_the_record_covers_every_command_that_prints_json():
    for command, facts in surface.commands().items():
        if "--json" in facts:
            assert any(f"{line} ".startswith(f"{command} ") for line in surface.SESSION), command


@each_release
def test_the_documented_modules_keep_their_names_fields_and_signatures(release):
    missing = lost(release["public"], surface.public())
    assert not missing, listing(missing)
