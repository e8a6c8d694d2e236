"""The Slurm lab, set up as real sites are."""

import json
import re

import pytest

from tests.e2e.sites import random_sites
from tests.labs.sites import SLURM, Site
from tests.support import ROOT, until, until_exists

pytestmark = SLURM
QUICK = 'poll = "1s"\ngrace = "3s"\n'


def add(user, *records):
    user.tuiplan("add", "-", stdin="".join(f"{json.dumps(each)}\n" for each in records))


def problems(user):
    found = user.json("doctor", status=None)
    return [f"{it['found']}. {it['remedy']}" for it in found if it["verdict"] == "problem"]


@pytest.mark.every_slurm
@pytest.mark.parametrize("seed", [1, 7, 12])
def test_a_campaign_ends_or_is_blocked_with_the_true_cause_at_a_random_site(stage, seed):
    random_sites.check(stage, random_sites.draw(seed))


def test_limits_that_are_lowered_later_are_read_again_and_none_is_guessed(stage):
    user = stage.open(job_qos="Flags=DenyOnLimit")
    user.init(QUICK)

    def run(group):
        task = {"group": group, "time": "1h", "objective": "time"}
        add(user, *[task | {"command": f"true {n}"} for n in range(8)])
        user.tuiplan("wait")

    stage.manage(f"modify qos {stage.job_qos} set MaxTRESPerNode=cpu=3")
    run("refused")
    stage.manage(f"modify qos {stage.job_qos} set Flags-=DenyOnLimit")
    stage.manage(f"modify account {stage.parent} set GrpTRES=cpu=1")
    run("held")
    assert len(stage.refusals) == 1
    assert "GrpTRES of account" in str([(job["cores"], job["reason"]) for job in user.our_jobs()])
    assert "guess" not in str(user.json("queues"))


def test_places_that_colleagues_fill_for_a_moment_teach_no_limit(stage):
    user = stage.open(
        partition_qos="GrpSubmitJobs=3 MaxSubmitJobsPerUser=50", partition="MaxNodes=1"
    )
    user.init(QUICK)
    for _ in range(2):
        stage.as_root("sbatch", "--hold", "--output=/dev/null", "--chdir=/", "--wrap=true")
    add(
        user,
        *[{"command": f"{until_exists('go')} # {n}", "threads": 8, "time": "1h"} for n in range(3)],
    )
    user.daemon("start")
    until(lambda: "colleagues" in (user.json("status")["waiting_because"] or ""))
    stage.as_root("scancel", "--user=root")
    until(lambda: user.counts() == {"running": 3})
    (queue,) = [each for each in user.json("queues") if each["name"] == "site"]
    assert queue["submit_limit"] == 3


def test_doctor_names_the_qos_that_a_partition_wants_and_nothing_is_submitted(stage):
    user = stage.open(partition="AllowQos=normal Hidden=YES")
    stage.manage(
        f"modify user labuser Account={stage.account} set DefaultQOS={stage.job_qos} QOS+=normal"
    )
    (problem,) = problems(user)
    assert "set `qos` under [queues.site] in the machine file to one of normal" in problem
    assert "`qos`" in user.tuiplan("run", "--", "true", status=1).stderr
    assert not user.our_jobs()
    user.init(QUICK + 'queues.site.qos = "normal"')
    user.tuiplan("wait")


def test_the_shells_settings_hold_for_its_tasks_under_ticks_from_cron(stage):
    user = stage.open()
    shell = {"SBATCH_ACCOUNT": "physics", "SBATCH_PARTITION": "debug", "SBATCH_TIMELIMIT": "9"}
    said = user.tuiplan(
        "add", "--", "echo $SLURM_JOB_ACCOUNT $SLURM_JOB_PARTITION >> ran", env=shell
    )
    assert "SBATCH_TIMELIMIT is ignored" in said.stderr
    user.tuiplan("init")
    user.daemon("tick")
    assert until(lambda: user.lines("ran")) == ["physics debug"]


def demanding(conf):
    """Hardware threads, two sizes of memory, typed GPUs and a filter."""
    conf = conf.replace("CR_Core_Memory", "CR_Core_Memory,CR_ONE_TASK_PER_CORE")
    conf = conf.replace("CoresPerSocket=8 ThreadsPerCore=1", "CoresPerSocket=4 ThreadsPerCore=2")
    conf = conf.replace("NodeName=n3 ", "NodeName=n3 RealMemory=65536 ")
    return (
        conf.replace("Gres=gpu:2", "Gres=gpu:a100_1g.5gb:1,gpu:a100:1") + "JobSubmitPlugins=lua\n"
    )


def typed(gres):
    return "".join(
        gres.replace("File=", f"Type={model} File=").replace("[0-1]", str(number))
        for number, model in enumerate(("a100_1g.5gb", "a100"))
    )


@pytest.mark.every_slurm
def test_a_site_with_ways_of_its_own_works_once_doctors_lines_are_in_the_file(stage):
    rules = (ROOT / "tests/e2e/sites/filter.lua").read_text()
    stage.configure(
        {"slurm.conf": demanding, "gres.conf": typed, "job_submit.lua": lambda _: rules}
    )
    user = stage.open(partition="OverSubscribe=EXCLUSIVE")
    lines = {line for each in problems(user) for line in re.findall(r"`(\w+ = [^`]+)`", each)}
    assert lines == {'memory_request = "per_cpu"', 'min_time = "10m"', 'gpu_request = "gpus"'}
    said = user.tuiplan("run", "--time", "5s", "--", "true", status=1).stderr
    assert '`memory_request = "per_cpu"`' in said
    user.init(QUICK + "[queues.site]\n" + "\n".join(lines))
    assert not problems(user)
    mark = {
        "time": "5s",
        "command": "echo $TUIPLAN_TASK_NAME $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES >> ran",
    }
    add(
        user,
        mark | {"name": "large", "mem": "30G"},
        mark | {"name": "whole", "gpus": 1},
        mark | {"name": "slice", "gpus": 1, "gpu_model": "a100_1g.5gb", "queue": "regular"},
        mark | {"name": "mpi", "ranks": 8},
        mark | {"name": "rank", "mpi": True, "gpus": 1},
        mark
        | {
            "name": "hinted",
            "ranks": 4,
            "directives": ["--hint=nomultithread"],
            "queue": "regular",
        },
        mark
        | {
            "name": "cores",
            "threads": 4,
            "directives": ["--hint=nomultithread"],
            "queue": "regular",
        },
    )
    user.tuiplan("wait")
    ran = [line.split() for line in user.lines("ran")]
    assert ["large", "n3"] in [line[:2] for line in ran]
    assert ["whole", "n4", "1"] in ran
    assert ["rank", "n4", "1"] in ran
    assert ["slice", "n4", "0"] in ran
    assert len({line[1] for line in ran if line[0] == "mpi"}) == 2
    assert len(stage.refusals) == 1


def test_where_slurm_hides_its_nodes_gpus_and_limits_the_work_is_still_done(stage):
    stage.configure({"slurm.conf": lambda conf: f"{conf}PrivateData=nodes\n"})
    user = stage.open(partition="Nodes=n[1-3]", parent="GrpTRES=cpu=4")
    Site(user, "slurm").wrap("sacctmgr", "echo 'not for users' >&2; exit 1")
    assert "under [node]" in user.tuiplan("run", "--", "true", status=1).stderr
    user.init(QUICK + 'gpu_request = "none"\n[node]\ncores = 8\nmemory = "16G"\ngpus = 2')
    gpus = {
        "ranks": 2,
        "gpus": 2,
        "threads": 1,
        "command": "echo $SLURM_PROCID $CUDA_VISIBLE_DEVICES",
    }
    add(
        user,
        gpus,
        *[{"command": f"true {n}", "time": "10m", "objective": "time"} for n in range(7)],
    )
    user.tuiplan("wait")
    assert sorted(user.tuiplan("logs", 2).stdout.splitlines()) == ["0 0", "1 1"]
    assert max(job["cores"] for job in user.our_jobs()) > 4
    assert "guess" not in str(user.json("queues"))


def test_a_job_holds_a_generic_resource_for_each_task_that_runs_in_it(stage):
    def with_scratch(conf):
        conf = conf.replace("GresTypes=gpu", "GresTypes=gpu,lscratch")
        return conf.replace("NodeName=n1 ", "NodeName=n1 Gres=lscratch:700 ")

    count_only = "NodeName=n1 Name=lscratch Count=700 Flags=CountOnly\n"
    stage.configure({"slurm.conf": with_scratch, "gres.conf": lambda gres: gres + count_only})
    user = stage.user
    user.init(QUICK + "planning.max_nodes = 1")
    task = {
        "command": "touch up.$$; sleep 3; ls up.* | wc -l >> seen; sleep 1; rm up.$$",
        "directives": "--gres=lscratch:200",
        "time": "1m",
    }
    add(user, *(task | {"name": f"t{number}"} for number in range(6)))
    user.tuiplan("wait")
    assert max(map(int, user.lines("seen"))) == 3
    assert "--gres=lscratch:600" in user.sh("sh", "-c", "cat home/jobs/*/job.sh").stdout
