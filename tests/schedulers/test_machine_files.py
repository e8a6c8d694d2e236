"""The machine files of public sites."""

import pytest

from tests.schedulers.sites import directives, planned
from tuiplan.actions.machines import undetected
from tuiplan.inputs.machine.machine_file import find_machine_file, read_machine_file
from tuiplan.model.site.machine import Machine, Node, Queue
from tuiplan.model.task import Needs


@pytest.mark.parametrize(("name", "queue"), [("lumi-c", "standard"), ("eiger", "normal")])
def test_a_node_of_128_cores_runs_128_tasks_whether_or_not_its_threads_are_detected(name, queue):
    file = read_machine_file(find_machine_file(name))
    nodes = (Node(cores=256, threads_per_core=2, memory=229376, count=100),)
    detected = Machine(name="", scheduler="slurm", queues={queue: Queue(name=queue, nodes=nodes)})
    for machine in (undetected(file), file.resolve(detected)):
        jobs = planned(machine, Needs(), 12800).jobs
        assert {len(job.layout.worker_nodes) / job.shape.nodes for job in jobs} == {128}


def test_a_job_for_polaris_names_what_the_site_demands():
    polaris = undetected(read_machine_file(find_machine_file("polaris")))
    (job,) = planned(polaris, Needs(account="project", queue="debug")).jobs
    shape = {name: getattr(job.shape, name) for name in ("cores", "walltime", "account")}
    assert {"-A project", "-l filesystems=home:eagle"} <= set(directives(polaris, "debug", **shape))
    assert job.shape.walltime >= 300
