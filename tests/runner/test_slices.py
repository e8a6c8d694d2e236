"""Warning a task, and giving it its time to save, in a real runner."""

import signal

from tests.runner.running import Run
from tests.support import until


def saving(name, seconds, warning="TERM"):
    """A program under a shell, which the warning kills at once."""
    save = f"sleep {seconds}; echo saved >> {name}; exit 0"
    return f"bash -c 'trap \"{save}\" {warning}; touch {name}; while :; do sleep 0.1; done'; false"


def test_a_slice_ends_as_the_task_answers_its_warning(tmp_path):
    (tmp_path / "input").write_text("given\n")
    staged = {"input_staging": [{"source": "input", "target": "input", "action": "copy"}]}
    tasks = [
        {"command": saving("a", 2)},
        {"command": saving("b", 2, "USR1"), "setup": {"checkpoint_signal": "USR1"}},
        {"command": "trap '' TERM; sleep 60"},
        {"command": "sleep 60", "setup": {"checkpoint_signal": "KILL"}},
        {"command": "exit 75"},
        {"command": "echo $TUIPLAN_SLICE", "slices": 2, "spent": 10},
        {"command": "sleep 60", "slices": 1, "spent": 99.9, "setup": {"timeout": 100}},
        {"command": saving("input", 2), "setup": {**staged, "sandbox": "box"}},
    ]
    run = Run(tmp_path, [{**each, "checkpoint": 5} for each in tasks], cores=8, walltime=12)
    ends = run.ends()
    assert [end["outcome"] for end in ends] == [
        *("sliced", "sliced", "unsaved", "sliced", "sliced", "done", "timeout", "sliced")
    ]
    assert "not stopped 5s after TERM" in ends[2]["reason"]
    assert [(tmp_path / name).read_text() for name in "ab"] == ["saved\n"] * 2
    assert run.output(6) == b"3\n"

    (later := tmp_path / "later").mkdir()
    resumed = {"command": "cat input", "checkpoint": 5, "slices": 1, "attempt": 2}
    setup = {**staged, "sandbox": "box", "cwd": str(tmp_path)}
    assert Run(later, ["true"] * 7 + [{**resumed, "setup": setup}]).output(8) == b"given\nsaved\n"


def test_a_job_that_is_ended_leaves_tasks_the_time_that_they_asked_for(tmp_path):
    tasks = [
        {"command": saving("a", 3), "checkpoint": 30},
        {"command": saving("b", 3), "setup": {"kill_after": 30}},
        {"command": saving("c", 30)},
    ]
    run = Run(tmp_path, tasks, cores=3)
    until(lambda: all((tmp_path / name).exists() for name in "abc"))
    run.process.send_signal(signal.SIGTERM)
    assert [end["outcome"] for end in run.ends()] == ["sliced", "interrupted", "interrupted"]
    assert [(tmp_path / name).read_text() for name in "abc"] == ["saved\n", "saved\n", ""]
