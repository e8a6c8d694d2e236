"""A profile that was written for Snakemake's Slurm plug-in."""

import pytest

from snakemake_executor_plugin_tuiplan.resources import fields_of
from tuiplan.inputs.records.records import TaskMaker
from tuiplan.model.errors import InputError


def task_for(resources, threads=2):
    return TaskMaker({}, {}, 0).make({"command": "rule", **fields_of(threads, resources)})


@pytest.mark.parametrize(
    ("resources", "needs"),
    [
        ({"mem_mb": "<TBD>", "tmpdir": "/tmp", "disk_mb": 9}, {"threads": 2, "mem": None}),
        ({"mem_mb": 4000, "cpus_per_task": 6}, {"mem": 4000, "threads": 6}),
        ({"cpus_per_task": -1}, {"threads": 2}),
        ({"mem_mb": 1000, "mem_mb_per_cpu": 300}, {"mem": None, "mem_per_core": 300}),
        ({"slurm_partition": "a,b", "slurm_account": 123}, {"queue": "a", "account": "123"}),
        ({"gpu": 2, "cpus_per_gpu": 4}, {"gpus": 2, "threads": 8}),
        ({"gpu_model": "a100"}, {"gpus": 1, "gpu_model": "a100"}),
        ({"gres": "gpu:2"}, {"gpus": 2, "gpu_model": None}),
        ({"gres": "gpu:1g.5gb:3"}, {"gpus": 3, "gpu_model": "1g.5gb"}),
        ({"gres": "scratch:10G"}, {"gpus": 0, "directives": ("--gres=scratch:10G",)}),
        (
            {"constraint": "a|b", "qos": "high"},
            {"directives": ("--constraint='a|b'", "--qos=high")},
        ),
        ({"slurm_extra": "'--nice=5 -x n1'"}, {"directives": ("--exclude=n1", "--nice=5")}),
        ({"slurm_extra": "--wckey='a b'"}, {"directives": ("--wckey='a b'",)}),
        ({"tasks": 3}, {"ranks": 1, "threads": 6}),
        ({"mpi": "srun", "tasks": 12}, {"ranks": 12, "threads": 2, "mpi": False}),
        ({"mpi": "srun", "nodes": 2, "tasks_per_node": 3}, {"ranks": 6, "ranks_per_node": 3}),
        ({"mpi": "srun", "gpu": 2, "tasks_per_gpu": 2}, {"ranks": 4, "gpus": 2}),
    ],
)
def test_resources_become_a_tasks_needs(resources, needs):
    found = task_for(resources).needs
    assert {name: getattr(found, name) for name in needs} == needs


def test_runtime_is_an_estimate_in_minutes():
    task = task_for({"runtime": 90})
    assert (task.time, task.setup.timeout) == (5400, None)


@pytest.mark.parametrize("resources", [{"clusters": "other"}, {"gpu": "many"}, {"tasks": 1.5}])
def test_what_cannot_be_honoured_is_refused_by_name(resources):
    with pytest.raises(InputError, match=next(iter(resources))):
        task_for(resources)
