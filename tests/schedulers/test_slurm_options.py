"""Asking Slurm in the site's way, and beside the user's own directives."""

import re
from types import SimpleNamespace

import pytest

from tests.schedulers.slurm_sites import PLAIN, THREADED, machine, options, planned, site
from tuiplan.inputs.machine import shell_settings
from tuiplan.inputs.machine.machine_file import parse_machine_file, shipped_machines
from tuiplan.model.errors import InputError
from tuiplan.model.site import directives
from tuiplan.model.site.traits import traits_of
from tuiplan.model.task import Needs, Setup, Task
from tuiplan.schedulers.slurm import backend

TYPED = site(nodes=[f"{PLAIN} Gres=gpu:a100:2,gpu:a100_1g.5gb:2 AvailableFeatures=ib,new"] * 2)


def starting(prefix, found):
    return [each for each in found if each.startswith(prefix)]


@pytest.mark.parametrize(
    ("file", "asked"),
    [
        ("", ["--mem=3000M"]),
        ("memory_request = 'per_cpu'", ["--mem-per-cpu=1500M"]),
        ("memory_request = 'per_cpu'\nqueues.regular.memory_request = 'none'", []),
        ("directives = ['--mem-per-cpu 2G']", ["--mem-per-cpu=2G"]),
        ("directives = ['--mem=4G']\nmemory_request = 'per_cpu'", ["--mem=4G"]),
    ],
)
def test_memory_is_asked_for_once_and_in_the_way_that_is_set(file, asked):
    assert starting("--mem", options(machine(site(), file), threads=2, mem=3000)) == asked


@pytest.mark.parametrize(
    ("config", "usage", "asked"),
    [
        ({"SLURM_VERSION": "24.05.1"}, "", []),
        ({"SLURM_VERSION": "24.11.0"}, "--oom-kill-step[=0|1]", ["--oom-kill-step=0"]),
        ({"SLURM_VERSION": "24.11.0"}, "of older commands", []),
        ({"SLURM_VERSION": "25.05.0", "TaskPluginParam": "OOMKillStep"}, "", ["--oom-kill-step=0"]),
    ],
)
def test_a_kill_for_memory_is_kept_from_the_whole_step_where_slurm_knows_how(
    monkeypatch, config, usage, asked
):
    monkeypatch.setattr(backend, "read_site", lambda _: site(config=config))
    monkeypatch.setattr(backend, "ask", lambda *_: SimpleNamespace(out=usage, err=""))
    detected = backend.Slurm(machine(site())).detect()
    assert starting("--oom", options(detected, queue="regular")) == asked


def test_where_memory_is_not_asked_for_a_task_takes_cores_for_it():
    on = machine(site(), "memory_request = 'none'")
    assert "--cpus-per-task=3" in options(on, mem=5000)


def test_a_whole_node_is_asked_for_with_the_memory_that_was_planned():
    nodes = [PLAIN, PLAIN, PLAIN.replace("16384", "65536")]
    on = machine(site(nodes=nodes, partition={"OverSubscribe": "EXCLUSIVE"}))
    assert starting("--mem", options(on, mem=30 * 1024)) == ["--mem=65536M"]


@pytest.mark.parametrize(
    ("file", "needs", "asked"),
    [
        ("", {}, ["--gres=gpu:a100:1"]),
        ("", {"gpu_model": "A100_1G.5gb"}, ["--gres=gpu:a100_1g.5gb:1"]),
        ("gpu_model = 'a100_1g.5gb'", {}, ["--gres=gpu:a100_1g.5gb:1"]),
        ("gpu_request = 'gpus'", {}, ["--gpus=a100:1"]),
        (
            "gpu_request = 'gpus'",
            {"gpus": 4, "ranks": 4},
            ["--gpus=a100:4", "--gpus-per-node=a100:2"],
        ),
        ("gpu_request = 'none'", {}, []),
        ("directives = ['--gres=gpu:a100_1g.5gb:2']", {}, ["--gres=gpu:a100_1g.5gb:2"]),
        ("directives = ['--gres=scratch:10G']", {}, ["--gres=scratch:10G,gpu:a100:1"]),
        ("directives = ['--gpus-per-node=2']", {}, ["--gpus-per-node=a100:2"]),
    ],
)
def test_gpus_are_asked_for_by_type_and_in_the_way_that_is_set(file, needs, asked):
    assert starting("--g", options(machine(TYPED, file), **{"gpus": 1} | needs)) == asked


def test_a_model_that_the_site_names_in_a_feature_is_asked_for_as_a_constraint():
    nodes = [f"{PLAIN} Gres=gpu:2 AvailableFeatures={model}" for model in ("v100", "a100")]
    found = options(machine(site(nodes=nodes)), gpus=1, gpu_model="A100")
    assert {"--gres=gpu:1", "--constraint=a100"} <= set(found)


def test_constraints_and_excluded_hosts_add_up_and_other_directives_stay():
    file = """directives = ["-C 'old|new' -x n9", "--comment='a b'", "-J mine", "-H"]"""
    found = options(machine(TYPED, file), avoid=("n1",), directives=("--constraint=ib",))
    assert {"--constraint=old|new&ib", "--exclude=n9,n1", '--comment="a b"', "--hold"} <= set(found)
    assert starting("--job-name", found) == ["--job-name=j"]


def test_a_task_whose_directive_cannot_be_kept_is_blocked():
    assert "--cpus-per-task" in planned(machine(site()), directives=("-c4",)).blocked[1]


def test_a_directive_chooses_the_partition():
    assert "--partition=debug" in options(machine(site(), "directives = ['-p debug']"))


def test_a_queue_may_be_a_qos_with_a_constraint():
    found = site(
        nodes=[PLAIN, f"{PLAIN} Gres=gpu:4 AvailableFeatures=gpu"],
        qos={"premium": {}},
        user={"qos": "normal,premium"},
    )
    on = machine(found, "[queues.fast]\nqos = 'premium'\nconstraint = 'gpu'")
    assert [node.gpus for node in on.queues["fast"].nodes] == [4]
    asked = options(on, queue="fast")
    assert {"--qos=premium", "--constraint=gpu"} <= set(asked)
    assert not starting("--partition", asked)


@pytest.mark.parametrize(
    ("file", "cpus", "threads"),
    [
        ("", 256, []),
        ("node.cores = 256\nnode.threads_per_core = 2", 256, []),
        ("node.cores = 128", 128, ["--threads-per-core=1"]),
        ("node.cores = 128\nnode.threads_per_core = 1", 128, ["--threads-per-core=1"]),
        ("directives = ['--hint=nomultithread']", 128, []),
    ],
)
def test_a_node_of_128_cores_runs_128_tasks_however_they_are_counted(file, cpus, threads):
    on = machine(site(nodes=[THREADED]), file)
    assert planned(on, 512).jobs[0].procs_per_node == 128
    assert f"--cpus-per-task={cpus}" in options(on, 512)
    assert starting("--threads", options(on, 512)) == threads
    assert "--ntasks-per-node=128" in options(on, ranks=128, mpi=True)


@pytest.mark.parametrize("name", ["lumi-c", "eiger"])
def test_the_public_files_fill_a_node_that_has_threads(name):
    found = site(nodes=[THREADED])
    text = shipped_machines()[name].read_text()
    found.partitions[1]["PartitionName"] = queue = re.search(r'default_queue = "(.*)"', text)[1]
    found.nodes[0]["Partitions"] = queue
    on = machine(found, text)
    assert planned(on, 512).jobs[0].procs_per_node == 128
    asked = set(options(on, 512))
    assert (
        "--cpus-per-task=256" in asked or {"--cpus-per-task=128", "--threads-per-core=1"} <= asked
    )


def under(environment, file="", **needs):
    found = shell_settings.read(environment, parse_machine_file(file, ""), traits_of("slurm"))
    (task,) = found.applied([Task("true", None, None, Needs(**needs), Setup())])
    return task.needs, found.notes


def test_the_shells_settings_go_with_the_tasks_but_their_own_win():
    shell = {"SBATCH_ACCOUNT": "small", "SBATCH_PARTITION": "debug", "SBATCH_QOS": "high"}
    assert under(shell) == (Needs(account="small", queue="debug", directives=("--qos=high",)), [])
    own = {"account": "big", "queue": "regular", "directives": ("-q low",)}
    assert under(shell, **own) == (Needs(**own), [])


@pytest.mark.parametrize(
    ("name", "file"),
    [("SBATCH_ACCOUNT", "account = 'big'"), ("SBATCH_TIMELIMIT", ""), ("SLURM_CLUSTERS", "")],
)
def test_a_variable_that_is_not_obeyed_is_named(name, file):
    needs, (note,) = under({name: "5"}, file)
    assert needs == Needs()
    assert name in note


def test_a_variable_cannot_add_a_line_to_a_script():
    with pytest.raises(InputError, match="SBATCH_QOS"):
        under({"SBATCH_QOS": "a\ntouch b"})


@pytest.mark.parametrize(
    "line", ["--part=other", "--partition other", "-pother", "-Qp other", "#SBATCH --part other"]
)
def test_a_directive_names_the_partition_in_any_spelling_that_sbatch_takes(line):
    assert directives.value_of([line], "--partition") == "other"


@pytest.mark.parametrize(
    ("line", "asked"),
    [
        ("--part=regular", ["--partition=regular"]),
        ("--res=mine", ["--reservation=mine"]),
        ("--nice 100", ["--nice=100"]),
        ("--comment --not-an-option", ["--comment=--not-an-option"]),
        ("--of-a-plugin x", ["--of-a-plugin=x"]),
    ],
)
def test_a_directive_reaches_the_job_once_under_its_full_name(line, asked):
    found = options(machine(site(), f"directives = ['{line}']"))
    assert starting(asked[0][:5], found) == asked
