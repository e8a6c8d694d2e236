"""What a home makes of its machine and of the user's shell."""

from tuiplan.actions import machines
from tuiplan.home.paths import Home
from tuiplan.model.task import Task


def test_a_command_that_names_a_path_like_the_homes_scripts_gets_the_shells_account(
    tmp_path, monkeypatch
):
    home = Home(tmp_path)
    home.machine_file.write_text("scheduler = 'slurm'")
    monkeypatch.setenv("SBATCH_ACCOUNT", "physics")
    (task,) = machines.under_shell(home, [Task(f"python {tmp_path}/scripts/fit.py")])
    assert task.needs.account == "physics"
