"""The recorded output of the three programs named qstat."""

import re

import pytest

from tests.schedulers.sites import PBS, SGE, replies
from tests.support import shared
from tuiplan.model.errors import SchedulerError
from tuiplan.model.job import JobRef
from tuiplan.model.site.machine import Machine
from tuiplan.schedulers import commands
from tuiplan.schedulers.choose import which_qstat
from tuiplan.schedulers.commands import Reply
from tuiplan.schedulers.pbs import jobs, site
from tuiplan.schedulers.pbs.backend import Pbs
from tuiplan.schedulers.pbs.listings import records
from tuiplan.schedulers.protocol import Accepted, Rejected, Unknown
from tuiplan.schedulers.sge import jobs as sge_jobs
from tuiplan.schedulers.sge.accounting import parse_qacct


def pbs_jobs(path, torque=False):
    listed = records(path.read_text(errors="replace"), "Job Id: ")
    return [jobs.job_report(number, fields, torque) for number, fields in listed.items()]


def test_the_three_are_told_apart():
    said = (
        "pbs_version = 23.06.06",
        "\nVersion: 7.0.1\nCommit: b405f",
        "\nSGE 8.1.9\nusage: qstat",
        "",
    )
    assert list(map(which_qstat, said)) == ["pbs", "torque", "sge", None]


def test_a_pbs_listing():
    running, *others = pbs_jobs(PBS / "qstat-f.txt")
    waiting = next(job for job in others if job.name == "queued")
    assert running.state == "running"
    assert running.nodes == 2
    assert running.cores == 8
    assert running.memory == 2048
    assert running.hosts == "node1,node2"
    assert running.walltime == 1800
    assert running.log == "/home/labuser/work/a_rather_long_running_job_name.o1033"
    assert waiting.state == "pending"
    assert waiting.started is None
    assert bool(waiting.reason) is True


@pytest.mark.parametrize(
    ("name", "state", "code"),
    [
        ("ok", "completed", 0),
        ("failed", "failed", 3),
        ("walltime", "timeout", -29),
        ("deleted-running", "cancelled", 271),
        ("dependency-failed", "cancelled", None),
    ],
)
def test_pbs_outcomes(name, state, code):
    (job,) = pbs_jobs(PBS / f"qstat-xf-{name}.txt")
    assert job.state == state
    assert job.exit_code == code


@pytest.mark.parametrize("path", sorted(PBS.glob("odd/*.txt")), ids=lambda path: path.stem)
def test_values_that_spoil_pbs_json_or_look_like_attributes_spoil_nothing(path):
    (job,) = pbs_jobs(path)
    assert job.state == "pending"
    assert job.queue == "workq"
    assert job.name in path.read_text(errors="replace")


def test_which_rejections_are_worth_retrying():
    pbs = {name: jobs.submission(reply) for name, reply in replies(PBS).items()}
    assert {
        name
        for name, each in pbs.items()
        if isinstance(each, Rejected) and each.limit == "submit_limit"
    } == {
        *(
            "max_queued",
            "walltime-and-queue-full",
            "array-over-max_queued",
            "server-max_queued",
            "queued_jobs_threshold",
        )
    }
    assert pbs["walltime"].retry is False
    assert pbs["walltime"].limit == "size"
    assert pbs["no-route-accepted"] == Accepted("1056.pbshead")
    sge = {name: sge_jobs.submission(reply) for name, reply in replies(SGE).items()}
    assert {name for name, each in sge.items() if getattr(each, "retry", False)} == {
        "max_u_jobs",
        "max_u_jobs-terse",
        "qmaster-down",
    }
    assert sge["walltime-w-e"].limit == "size"
    assert isinstance(sge["name-space"], Unknown)


@pytest.fixture
def pbs(monkeypatch):
    def backend(answer):
        monkeypatch.setattr(commands, "run", lambda argv, **_: answer(argv))
        return Pbs(Machine(name="", scheduler="pbs"))

    return backend


def listing(number):
    return f"Job Id: {number}.master\n    Job_Name = j{number}\n    job_state = R\n\n"


def test_a_job_that_has_ended_is_no_outage_but_any_other_failure_is(pbs):
    def answering(status, error):
        return pbs(
            lambda argv: (
                Reply(0, "1.master.hpc.example.org\n2.master.hpc.example.org\n", "")
                if argv[0] == "qselect"
                else Reply(status, listing(1), error)
            )
        )

    assert [
        job.name
        for job in answering(
            35,
            "qstat: 2.master Job has finished, use -x or -H to obtain historical job information\n",
        ).poll()
    ] == ["j1"]
    with pytest.raises(SchedulerError, match="errno=15010"):
        answering(
            255, "Connection timed out\nqstat: cannot connect to server pbs01 (errno=15010)"
        ).poll()


def test_a_qstat_that_answers_only_for_the_first_id_is_asked_again(pbs):
    backend = pbs(
        lambda argv: Reply(0, listing(next(word[0] for word in argv if word[0].isdigit())), "")
    )
    assert [job.name for job in backend.outcomes([JobRef("a", "1.m"), JobRef("b", "2.m")])] == [
        "j1",
        "j2",
    ]


def test_torque_and_pbs_pro_samples():
    samples = shared("schedulers/captures")
    (done,) = pbs_jobs(samples / "torque/qstat-f-completed.txt", torque=True)
    assert done.state == "completed"
    assert done.ended - done.started == 6
    assert done.cores == 1
    nodes = records((samples / "torque/pbsnodes-a.txt").read_text(), "")
    assert next(site.hosts_of(nodes))[0].memory == 16053
    for name in ("qstat-f-2013.txt", "qstat-f-multiline-function.txt"):
        assert all(
            job.queue and job.state != "unknown"
            for job in pbs_jobs(samples / "pbspro" / name) or [None]
        )


def test_torques_ways_of_counting_cores_and_an_earlier_runs_status():
    sizes = [
        jobs.size_of(fields)[1]
        for fields in (
            {"exec_host": "n/0+n/1"},
            {"exec_host": "n/0-19"},
            {"Resource_List.nodes": "2:ppn=3+big:ppn=4"},
        )
    ]
    assert sizes == [2, 20, 10]
    assert jobs.job_report("1", {"job_state": "R", "exit_status": "-3"}, True).exit_code is None
    assert jobs.job_report("1", {"job_state": "C", "exit_status": "-11"}, True).state == "timeout"


def test_a_grid_engine_listing():
    found = sge_jobs.parse_qstat((SGE / "qstat-r.xml").read_text())
    assert [(job.scheduler_id, job.queue, job.cores, job.walltime) for job in found[1:3]] == [
        ("17", "all.q", 4, 600),
        ("18.1", "all.q", 1, None),
    ]
    assert sum(job.stuck for job in found) == 2
    assert max(job.elements for job in found) > 1
    assert (
        "can't open output file"
        in sge_jobs.pending_reasons((SGE / "qstat-j-eqw.txt").read_text())["16"]
    )
    with pytest.raises(SchedulerError):
        sge_jobs.parse_qstat("")


@pytest.mark.parametrize(
    ("name", "states"),
    [
        ("ok", ["completed"]),
        ("eqw", ["failed"]),
        ("h_rt", ["timeout"]),
        ("parallel", ["completed"]),
        ("deleted-running", ["cancelled"]),
    ],
)
def test_grid_engine_outcomes(name, states):
    assert [job.state for job in parse_qacct((SGE / f"qacct-{name}.txt").read_text())] == states


@pytest.mark.parametrize(
    ("name", "failed", "out_of_memory"),
    [
        ("h_vmem", None, True),
        ("h_rt", None, False),
        ("h_rt", "52  : cgroups enforced memory limit", True),
    ],
)
def test_grid_engines_kills_for_memory_are_told_from_those_for_time(name, failed, out_of_memory):
    text = (SGE / f"qacct-{name}.txt").read_text()
    (job,) = parse_qacct(re.sub(r"37  : .*", failed, text) if failed else text)
    assert job.out_of_memory is out_of_memory
    assert job.state == ("failed" if out_of_memory else "timeout")


@pytest.mark.parametrize(("status", "torque"), [("-26", False), ("-27", False), ("-10", True)])
def test_a_kill_of_pbs_for_memory_is_called_that(status, torque):
    job = jobs.job_report("1.server", {"job_state": "F", "Exit_status": status}, torque)
    assert job.out_of_memory
    assert job.reason == "it ran out of memory"


def conditions(job):
    return {name for name in ("own_wait", "suspended", "node_failed") if getattr(job, name)}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"job_state": "Q", "comment": "Not Running: Insufficient amount of resource"}, set()),
        ({"job_state": "Q", "comment": "User has reached queue q running job limit"}, {"own_wait"}),
        ({"job_state": "H"}, {"own_wait"}),
        ({"job_state": "S"}, {"suspended"}),
        ({"job_state": "F", "Exit_status": "-14"}, {"node_failed"}),
        ({"job_state": "R", "Exit_status": "-14"}, set()),
    ],
)
def test_a_pbs_jobs_condition_is_given_in_fields(fields, expected):
    assert conditions(jobs.job_report("1.server", fields, torque=False)) == expected


@pytest.mark.parametrize(
    ("letters", "expected"),
    [("qw", set()), ("hqw", {"own_wait"}), ("r", set()), ("s", {"suspended"})],
)
def test_a_grid_engine_jobs_condition_is_given_in_fields(letters, expected):
    text = f"<job_info><job_list><state>{letters}</state></job_list></job_info>"
    assert conditions(sge_jobs.parse_qstat(text)[0]) == expected
