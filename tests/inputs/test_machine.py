import math
import re

import pytest

from tuiplan.actions.machines import is_complete, undetected
from tuiplan.inputs.machine.machine_file import (
    parse_machine_file,
    read_machine_file,
    shipped_machines,
)
from tuiplan.model.errors import InputError
from tuiplan.model.site.machine import Machine, Node, Queue

NODES = (Node(count=3, cores=8, memory=1000), Node(count=1, cores=8, gpus=2))
DETECTED = Machine(
    name="lab",
    scheduler="slurm",
    default_queue="main",
    queues={
        name: Queue(
            name=name, nodes=NODES, max_time=600, submit_limit=5, sources={"max_time": "partition"}
        )
        for name in ("main", "debug")
    },
)


def resolved(text, detected=DETECTED):
    return parse_machine_file(text, "m.toml").resolve(detected)


def test_the_file_wins_and_the_rest_is_detected():
    machine = resolved(
        '[node]\nmemory = "2G"\n[queues.main]\nSubmit-Limit = "unlimited"\nnode.time_factor = 2'
    )
    main, debug = machine.queues.values()
    assert main.submit_limit == math.inf
    assert main.max_time == 600
    assert main.sources == {"max_time": "partition", "submit_limit": "machine file"}
    assert [(node.memory, node.gpus, node.time_factor) for node in main.nodes + debug.nodes] == [
        (2048, 0, 2),
        (2048, 2, 2),
        (2048, 0, 1),
        (2048, 2, 1),
    ]
    assert machine.use_queues == ("main",)


def test_a_debug_queue_is_not_chosen_unless_it_is_named():
    site = Machine(name="lab", scheduler="slurm", default_queue="debug", queues=DETECTED.queues)
    assert resolved("", site).use_queues == ()
    assert resolved('default_queue = "debug"', site).use_queues == ("debug",)


def test_standby_in_each_spelling():
    spellings = ("{SCORE = 5}", '"x=1,nStandby=1:SCORE:2|2:SCORE:3"', "4")
    assert [
        resolved(f"queues.main.standby = {spelt}").queues["main"].standby for spelt in spellings
    ] == [{"SCORE": 5}, {"SCORE": 5}, {"": 4}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "\n[queues.main]\nmax_node = 3",
            "line 3: queues.main.max_node: unknown setting 'max_node': did you mean 'max_nodes'",
        ),
        (
            '[node]\ncores = 8\n[queues.main.node]\ncores = "many"',
            "line 4: queues.main.node.cores: expected a number",
        ),
        ("poll = 60", "needs a unit"),
        ('use_queues = ["mian"]', "unknown queue 'mian': did you mean 'main'"),
        ('directives = ["--a\\nrm x"]', "one line"),
        ('launcher = "run {rank}"', "did you mean 'ranks'"),
        ("[carbon]\nintensity = 1\nsource = 'uk'", "only one of"),
        ("[queues.main]\nmin_time = '1h'", "min_time is above max_time"),
        ("name = ", "line 1|end of document"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, message):
    with pytest.raises(InputError, match=f"m.toml.*({message})"):
        resolved(text)


@pytest.mark.parametrize("name", sorted(shipped_machines().keys() - {"template", "laptop"}))
def test_shipped_machines_need_no_detection(name):
    assert is_complete(undetected(read_machine_file(shipped_machines()[name])))


def test_every_setting_of_the_template_is_accepted():
    text = re.sub(r"(?m)^# (?=\[|\w+ = )", "", shipped_machines()["template"].read_text())
    assert resolved(text).queues["regular"].standby == {"SCORE": 5}
