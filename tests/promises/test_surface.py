"""Programs written against a release keep working. `surface.py` makes each release's record."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.promises import surface
from tests.promises.retired import RETIRED
from tuiplan import moved

RELEASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted(Path(__file__).parent.glob("releases/*.json"))
}
each_release = pytest.mark.parametrize("release", RELEASES.values(), ids=list(RELEASES))
RETIRED_NAMES = {name for names in RETIRED.values() for name in names}


def lost(released, current):
    gone = [key for key in released if key not in current]
    return gone + [
        f"{key}: {fact}"
        for key, facts in released.items()
        for fact in facts
        if key in current and fact not in current[key]
    ]


def unresolved(release):
    missing = []
    for name, members in release["modules"].items():
        try:
            module = import_module(name)
        except ModuleNotFoundError:
            missing.append(name)
        else:
            missing += [f"{name}.{each}" for each in members if not hasattr(module, each)]
    return missing


def listing(names):
    """pytest would cut a long list short."""
    return "".join(f'\n"{name}",' for name in names)


@each_release
def test_every_command_and_flag_is_kept(release):
    missing = lost(release["commands"], surface.commands())
    assert not missing, listing(missing)


def test_every_json_key_is_kept():
    printed = subprocess.run(
        [sys.executable, "-P", surface.__file__], stdout=subprocess.PIPE, check=True
    ).stdout
    current = json.loads(printed)["json"]
    missing = [each for release in RELEASES.values() for each in lost(release["json"], current)]
    assert not missing, listing(missing)


def test_the_record_covers_every_command_that_prints_json():
    for command, facts in surface.commands().items():
        if "--json" in facts:
            assert any(f"{line} ".startswith(f"{command} ") for line in surface.SESSION), command


@each_release
def test_the_documented_modules_keep_their_names_fields_and_signatures(release):
    missing = lost(release["public"], surface.public())
    assert not missing, listing(missing)


@each_release
def test_every_other_module_and_name_can_still_be_imported(release):
    missing = [name for name in unresolved(release) if name not in RETIRED_NAMES]
    assert not missing, f"Add to tuiplan/moved.py or to retired.py:{listing(missing)}"


def test_only_internals_that_are_gone_are_listed_as_retired():
    gone = {name for release in RELEASES.values() for name in unresolved(release)}
    wrong = [
        name
        for name in sorted(RETIRED_NAMES)
        if name not in gone or name.startswith(surface.PUBLIC_MODULES)
    ]
    assert not wrong, f"Remove from retired.py:{listing(wrong)}"


def test_a_moved_module_is_imported_in_each_way_that_python_has():
    program = """
from tuiplan.store import access
import tuiplan.store.home
from tuiplan.runner.jobdir import *
from tuiplan.home.access import Owned
from tuiplan.home.paths import Home
print(access.Owned is Owned, tuiplan.store.home.Home is Home, MANIFEST)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "True True manifest.jsonl\n", done.stderr


def test_a_module_that_stays_keeps_its_own_names_and_forwards_the_others(monkeypatch):
    entry = moved.Moved("model.errors", pluralise="model.text.plural")
    monkeypatch.setitem(moved.MOVED, "model.units", entry)
    monkeypatch.setattr("tuiplan.model.units", import_module("tuiplan.model.units"))
    monkeypatch.delitem(sys.modules, "tuiplan.model.units")
    units = import_module("tuiplan.model.units")
    assert units.parse_duration("2m") == 120
    assert units.SchedulerError is import_module("tuiplan.model.errors").SchedulerError
    assert units.pluralise(2, "task") == "2 tasks"
    assert not hasattr(units, "never_there")
