"""Inside a task, its own job id means that task to Slurm's commands. Slurm's are stand-ins here."""

import json
import os
import sys

import pytest

from tests.runner.running import REAL_ID, in_a_job
from tests.support import until, until_exists

# It says how it was called. As srun, it knows two options of a plug-in, and starts the ranks.
SLURM = """\
import json, os, subprocess, sys
name, *words = os.path.basename(sys.argv[0]), *sys.argv[1:]
if words == ["--container-image"]:
    sys.exit("srun: option '--container-image' requires an argument")
if words == ["--no-container-mount-home"]:
    sys.exit("srun: fatal: No command given to execute.")
with open(os.environ["CALLS"], "a") as calls:
    print(json.dumps([name, os.environ.get("SLURM_JOB_ID"), *words]), file=calls)
if os.environ.get("REFUSE"):
    sys.exit("srun: error: Unable to create step for job 1: Step limit reached for this job")
if name == "srun" and "/usr/bin/env" in words:
    count = next((int(word[9:]) for word in words if word.startswith("--ntasks=")), 1)
    for rank in range(count):
        of_slurm = {"SLURM_PROCID": str(rank), "TMPDIR": "/tmp", "CUDA_VISIBLE_DEVICES": "0,1,2"}
        subprocess.run(words[words.index("/usr/bin/env") :], env=os.environ | of_slurm)
"""
# Only the second waits for the task, as sbatch reads no directive after a command.
SCRIPTS = r"""
printf '#!/bin/sh\n' > next.sh
printf '#!/bin/sh\n#SBATCH -d afterok:%s\n' $SLURM_JOB_ID > waits.sh
printf '#!/bin/sh\ntrue\n#SBATCH -d afterok:%s\n' $SLURM_JOB_ID > late.sh
"""


class Job:
    def __init__(self, directory):
        self.directory = directory
        (programs := directory / "slurm").mkdir()
        for name in ("srun", "sbatch", "squeue", "scontrol", "scancel", "sacct", "sstat"):
            (programs / name).write_text(f"#!{sys.executable} -S\n{SLURM}")
            (programs / name).chmod(0o755)
        self.environment = {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "CALLS": str(directory / "calls"),
        }

    def run(self, *tasks, variables=None, **shape):
        variables = {"SLURM_JOB_NODELIST": "n1", "SLURM_JOB_PARTITION": "p", **(variables or {})}
        return in_a_job(
            self.directory, "slurm", list(tasks), variables, environment=self.environment, **shape
        )

    def said(self, task, **options):
        run = self.run(task, **options)
        assert run.ends()[0]["outcome"] == "done", run.output(1, 2)
        return run.output(1).decode().splitlines()

    @property
    def calls(self):
        path = self.directory / "calls"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("scontrol requeue $SLURM_JOB_ID; exit 0", "sliced"),
        ("trap '' TERM; scontrol requeue $SLURM_JOB_ID", "sliced"),
        ("scontrol requeuehold $SLURM_JOB_ID; exit 0", "failed"),
        ("scontrol requeue $SLURM_JOB_ID,17; exit 0", "failed"),
        ("scancel $SLURM_JOB_ID; sleep 60", "cancelled"),
        ("trap '' TERM; scancel $SLURM_JOB_ID", "cancelled"),
        ("trap 'exit 7' USR1; scancel -b -s USR1 $SLURM_JOB_ID; sleep 60 & wait", "failed"),
        ("scancel --state=PENDING $SLURM_JOB_ID; sleep 1", "done"),
    ],
)
def test_a_task_that_ends_its_own_job_ends_only_itself(job, command, outcome):
    run = job.run(command, until_exists("go"))
    until(lambda: run.records("end"))
    (job.directory / "go").touch()
    assert [end["outcome"] for end in run.ends()] == [outcome, "done"]
    assert job.calls == []


def test_an_end_says_by_a_kind_that_a_task_cancelled_itself_or_met_a_signal(job):
    run = job.run("scancel $SLURM_JOB_ID; sleep 60", "kill -SEGV $$", "exit 139")
    assert [end.get("how") for end in run.ends()] == ["cancelled_itself", "signalled", None]


def test_a_task_that_must_not_run_twice_cannot_be_requeued(job):
    run = job.run({"command": "scontrol requeue $SLURM_JOB_ID", "setup": {"restartable": False}})
    assert run.ends()[0]["outcome"] == "failed"
    assert b"presently disabled" in run.output(1, 2)


def test_each_command_describes_the_task_and_not_its_job(job):
    lines = [
        "squeue -h -j $SLURM_JOB_ID -o '%j %T %C %l' --jobs=$SLURM_JOB_ID",
        "squeue --noheader --job $SLURM_JOB_ID -O NumCPUs:3,MinMemory:.4",
        "squeue -j $SLURM_JOB_ID | awk '{print $5}' | xargs",
        "scontrol show job $SLURM_JOB_ID | grep -o 'NumCPUs=[0-9]'",
        "scontrol -o show jobid=$SLURM_JOB_ID | wc -l",
        "sacct -nXP -j $SLURM_JOB_ID --format=jobname,state,ncpus",
        "sstat -nP -j $SLURM_JOB_ID.batch -o MaxRSS | grep -c '^[1-9][0-9]*K$'",
    ]
    task = {
        "command": "\n".join(["set -e", *lines]),
        "name": "fit",
        "booking": {"threads": 2, "mem": 1024},
        "setup": {"timeout": 300},
    }
    said = job.said(task, cores=4)
    assert said == ["fit RUNNING 2 5:00", "2    1G", "ST R", "NumCPUs=2", "1", "fit|RUNNING|2", "1"]
    assert job.calls == []


def test_what_is_not_about_one_of_tuiplans_ids_goes_to_slurm_as_it_was_typed(job):
    lines = ["squeue -u me -o %.9i", "scancel 17", "scontrol show hostnames", "sbatch --wrap=true"]
    job.said("; ".join(lines))
    assert [" ".join([name, *words]) for name, _, *words in job.calls] == lines


@pytest.mark.parametrize(
    "line",
    [
        "sbatch next.sh -d $SLURM_JOB_ID",
        'sbatch --comment " -d $SLURM_JOB_ID" --wrap=true',
        "sbatch --dependency=singleton waits.sh",
        "sbatch late.sh",
    ],
)
def test_what_only_looks_like_a_dependency_on_a_task_goes_to_slurm(job, line):
    job.said(f"{SCRIPTS}\n{line}")
    assert [name for name, *_ in job.calls] == ["sbatch"]


@pytest.mark.parametrize(
    "line",
    [
        "sbatch -Qd afterok:$SLURM_JOB_ID next.sh",
        "sbatch --container-image x --dep=afterok:$SLURM_JOB_ID next.sh",
        "sbatch --propagate waits.sh",
        "sbatch < waits.sh",
        "sbatch <(cat waits.sh)",
    ],
)
def test_a_job_that_waits_for_a_task_is_kept_from_slurm(job, line):
    (said,) = job.said(f"{SCRIPTS}\n{line}", header={"tuiplan": ["/bin/echo", "tuiplan"]})
    assert said.startswith("tuiplan sbatch --home ")
    assert job.calls == []


def test_a_real_job_cannot_be_updated_to_wait_for_a_task(job):
    run = job.run("scontrol update JobId=17 Dependency=afterok:$SLURM_JOB_ID")
    assert run.ends()[0]["outcome"] == "failed"
    assert job.calls == []


def test_the_stand_ins_are_found_though_a_login_shell_replaces_the_path(job):
    assert job.said("bash -c 'PATH=/nowhere; squeue -h -j $SLURM_JOB_ID -o %T'") == ["RUNNING"]


def test_ranks_have_the_tasks_id_and_scratch_and_the_functions_that_it_exports(job):
    show = "echo $SLURM_JOB_ID $TMPDIR"
    own, rank = job.said(f"show() {{ {show}; }}; export -f show; show; srun bash -c show")
    assert rank == own
    assert job.calls[0][1] == REAL_ID


def test_a_steps_files_are_named_by_the_tasks_id(job):
    (own,) = job.said("echo $SLURM_JOB_ID; srun -o out-%j-%t.%%j true")
    assert f"--output=out-{own}-%t.%%j" in job.calls[0]


@pytest.mark.parametrize(
    "options",
    [
        "--unbuffer",
        "--no-container-mount-home",
        "--container-image ubuntu",
        "--wait-for-children",
        "-r 0",
        "-lN1 --exclusive --mpi pmix",
        "-K --ntasks=1 --",
    ],
)
def test_srun_never_guesses_where_its_program_begins(job, options):
    job.said(f"srun {options} ./solver -n 9")
    (call,) = job.calls
    assert call[-3:] == ["./solver", "-n", "9"]
    ours = call[call.index("/usr/bin/env") + 1 : -3]
    assert all("=" in word for word in ours)


def test_each_rank_that_asks_for_a_gpu_gets_one_of_its_own(job):
    command = "srun -n2 --gpus-per-task=1 printenv CUDA_VISIBLE_DEVICES; srun -n1 printenv {0}"
    task = {"command": command.format("CUDA_VISIBLE_DEVICES"), "booking": {"threads": 2, "gpus": 2}}
    said = job.said(task, variables={"CUDA_VISIBLE_DEVICES": "5,7"}, cores=2, gpus=2)
    assert said == ["5", "7", "5,7"]


def test_a_tasks_own_step_names_the_type_of_gpu_where_a_node_has_several(job):
    task = {"command": "srun true", "booking": {"gpus": 1}}
    variables = {"CUDA_VISIBLE_DEVICES": "0"}
    job.said(task, variables=variables, header={"gpu_type": "a100"}, gpus=1, launched=True)
    assert "--gres=gpu:a100:1" in job.calls[0]


def test_a_task_whose_step_the_job_refuses_goes_to_another_job(job):
    run = job.run("REFUSE=1 srun true; echo went on", {"command": "true", "seconds": 0}, cores=1)
    assert [end["outcome"] for end in run.ends()] == ["interrupted"]
    assert run.records("bye")[0]["reason"] == "it reached Slurm's limit on job steps"
