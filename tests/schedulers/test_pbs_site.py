"""PBS's limits, refusals and directives, on what OpenPBS really printed."""

import math

import pytest
from msgspec.structs import replace

from tests.schedulers.sites import PBS, directives, limits_of, planned, replies, under
from tuiplan.model.errors import SchedulerError
from tuiplan.model.job import JobRef
from tuiplan.model.task import Needs
from tuiplan.schedulers import commands
from tuiplan.schedulers.pbs import jobs, site
from tuiplan.schedulers.pbs.backend import Pbs
from tuiplan.schedulers.pbs.listings import records
from tuiplan.schedulers.protocol import Allotment, Rejected

LIMITED = PBS / "limited"
_LISTINGS = {"qstat-Bf.txt": "Server: ", "qstat-Qf.txt": "Queue: ", "pbsnodes-av.txt": ""}


def machine(text="", directory=LIMITED, user="labuser", scheduler="pbs"):
    said = [records((directory / name).read_text(), head) for name, head in _LISTINGS.items()]
    return under(
        f"scheduler = '{scheduler}'\n{text}",
        lambda known: site.machine_of(scheduler, *said, user, {user}, group=user, known=known),
    )


@pytest.mark.parametrize(
    ("directory", "queue", "expected"),
    [
        (PBS, "short", {"submit_limit": 3, "run_limit": 1, "max_cores": 4, "max_time": 600}),
        (PBS, "long", {"min_time": 61, "user_cores": 16, "max_nodes": 2}),
        (LIMITED, "workq", {"user_cores": 6, "max_memory": 12288, "submit_limit": math.inf}),
        (LIMITED, "narrow", {"queued_cores": 3, "max_memory": 2048, "run_limit": 2}),
        (LIMITED, "wide", {"min_cores": 3, "max_time": 7200}),
        (LIMITED, "entry", {"max_time": 7200}),
    ],
)
def test_limits_come_from_the_queue_and_the_server(directory, queue, expected):
    found = limits_of(machine(directory=directory), queue)
    assert {name: found[name] for name in expected} == expected


def test_a_rule_with_a_name_outranks_the_generic_one():
    assert limits_of(machine(directory=PBS, user="otheruser"), "short")["submit_limit"] == 10
    assert limits_of(machine("directives = ['-P big']"), "narrow")["run_limit"] == 7
    assert limits_of(machine("directives = ['-W group_list=other']"), "workq")["user_cores"] == 1


def test_queues_routes_and_hosts_of_several_vnodes():
    queues = machine(directory=PBS).queues
    closed = {name for name, queue in queues.items() if queue.closed}
    assert closed == {"closed", "private", "routed_only"}
    assert queues["route"].routes == ("short", "long")
    assert queues["short"].nodes[0].cores == 8
    assert queues["short"].nodes[0].memory == 16384


def test_plans_keep_to_ceilings_and_to_floors_behind_a_routing_queue():
    narrow = planned(machine(), Needs(queue="narrow", mem=1024), 40).jobs
    assert max(job.shape.nodes * job.shape.memory for job in narrow) <= 2048
    (job,) = planned(machine(), Needs(queue="entry")).jobs
    assert job.shape.via == "entry"
    assert job.shape.queue == "wide"
    assert job.shape.cores == 3


@pytest.mark.parametrize(
    ("case", "retry", "limit"),
    [
        ("max_queued_res", True, "size"),
        ("resources_max.mem", False, "size"),
        ("hook", False, None),
        ("hook-like-a-limit", False, None),
        ("hook-silent", False, None),
        ("hook-too-slow", True, None),
    ],
)
def test_a_refusal_is_certain_and_keeps_the_sites_words(case, retry, limit):
    reply = replies(LIMITED)[case]
    refusal = jobs.submission(reply)
    assert isinstance(refusal, Rejected)
    assert refusal.retry == retry
    assert refusal.limit == limit
    assert reply.err.strip() in refusal.reason


def test_a_server_with_no_history_says_so_and_has_no_outcomes(monkeypatch):
    said = replies(LIMITED)
    monkeypatch.setattr(commands, "run", lambda argv, **_: said[f"no-history-{argv[0]}"])
    backend = Pbs(machine())
    assert backend.outcomes([JobRef("a", "0.pbshead")]) == []
    with pytest.raises(SchedulerError, match="job_history_enable"):
        backend.history(0)


def test_the_chunks_of_a_host_add_up():
    (job,) = records((PBS / "qstat-f-chunks.txt").read_text(), "Job Id: ").values()
    assert jobs.allotments(job) == [Allotment(4, 2048, 0), Allotment(3, 2048, 2)]
    spread = {"exec_host": "n/0*6", "exec_vnode": "(n[0]:ncpus=4:ngpus=1+n[1]:ncpus=2)"}
    assert jobs.allotments(spread) == [Allotment(6, None, 1)]


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("", {}, ["select=1:ncpus=2:mem=900mb", "place=scatter"]),
        (
            "",
            {"gpus": 1, "gpu_model": "A100"},
            ["select=1:ncpus=2:mem=900mb:ngpus=1:gpu_model=A100"],
        ),
        (
            "directives = ['-l select=9:ncpus=64:model=rom,walltime=9:00:00']",
            {},
            ["select=1:ncpus=2:model=rom:mem=900mb", "walltime=00:10:00"],
        ),
        ("directives = ['-l mem=2gb']", {}, ["select=1:ncpus=2:mem=2gb"]),
        ("directives = ['-l mem=1mb']", {}, ["select=1:ncpus=2:mem=900mb"]),
        (
            "directives = ['#PBS -l place=pack:group=rack -l filesystems=home:eagle']",
            {"nodes": 2, "exclusive": True},
            ["place=scatter:excl:group=rack", "filesystems=home:eagle"],
        ),
    ],
)
def test_resources_are_merged_with_the_users_by_meaning(text, shape, expected):
    lines = directives(machine(text), "workq", memory=900, **shape)
    asked = [line.removeprefix("-l ") for line in lines if line.startswith("-l ")]
    assert set(expected) <= set(asked)
    assert len({each.partition("=")[0] for each in asked}) == len(asked)


def test_a_site_can_be_spared_requests_for_memory_and_gpus():
    unasked = replace(machine(), memory_request="none", gpu_request="none")
    assert "-l select=1:ncpus=2" in directives(unasked, "workq", memory=900, gpus=1)


def test_torque_is_asked_in_its_own_words():
    torque = machine("directives = ['-l nodes=5:ppn=1:fast', '-m ae']", scheduler="torque")
    lines = directives(torque, "workq", nodes=2, memory=900)
    assert {"-l nodes=2:ppn=2:fast", "-l mem=1800mb", "-m ae"} <= set(lines)
    assert "-m n" not in lines


@pytest.mark.parametrize(
    ("nodes", "directory", "path"),
    [(1, "/jobs/1", "/dev/null"), (2, "/jobs/1", "/jobs/1/pbs.out"), (2, "/a b,c", "/dev/null")],
)
def test_no_output_is_copied_to_the_login_node(nodes, directory, path):
    assert f"-o localhost:{path}" in directives(machine(), "workq", directory, nodes=nodes)
