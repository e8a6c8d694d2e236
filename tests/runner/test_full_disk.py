"""While the home's disk is full, a task's output waits, and none is dropped."""

import json
import subprocess

import pytest

from tests.runner.running import Run
from tests.support import until, until_exists
from tuiplan.protocol import reserve


@pytest.fixture
def small_disk(tmp_path, mount):
    return mount(tmp_path / "disk", "-t", "tmpfs", "-o", "size=40m", "none")


def fill(disk):
    subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler"], capture_output=True, check=False)


def kept_in_reserve(run):
    with open(reserve.path_of(run.directory, 0), "rb") as file:  # noqa: PTH123
        return [json.loads(line) for line in file if line.strip()]


@pytest.mark.parametrize("lines", [800_000, pytest.param(3_000_000, marks=pytest.mark.sweep)])
def test_all_output_is_there_once_there_is_room_again(tmp_path, small_disk, lines):
    tasks = [
        f"{until_exists(tmp_path / 'go')}; seq {lines}",
        f"{until_exists(tmp_path / 'go')}; sleep 2",
    ]
    run = Run(small_disk, tasks, cores=2, max_output=None)
    until(lambda: len(run.records("start")) == 2)
    fill(small_disk)
    (tmp_path / "go").touch()
    until(lambda: any(record["e"] == "end" for record in kept_in_reserve(run)))
    (small_disk / "filler").unlink()
    assert [end["outcome"] for end in run.ends()] == ["done", "done"]
    assert run.output(1).count(b"\n") == lines


def test_the_reserve_says_whose_output_had_not_reached_the_disk(tmp_path, small_disk):
    tasks = [f"{until_exists(tmp_path / 'go')}; {then}" for then in ("seq 9999", "true")]
    run = Run(small_disk, tasks, cores=2)
    until(lambda: len(run.records("start")) == 2)
    fill(small_disk)
    (tmp_path / "go").touch()

    def ends():
        found = [record for record in kept_in_reserve(run) if record["e"] == "end"]
        return len(found) == 2 and found

    unwritten = {end["task"]: end.get("unwritten", False) for end in until(ends)}
    (small_disk / "filler").unlink()
    run.ends()
    assert unwritten == {1: True, 2: False}
