import random

import pytest

from tests.fuzz import TARGETS, fault_of


@pytest.mark.parametrize("inputs", [10, pytest.param(150, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_gives_a_value_or_a_clear_error(name, inputs):
    rng = random.Random(1)
    faults = (fault_of(name, rng) for _ in range(inputs))
    assert [fault for fault in faults if fault and not fault[0].endswith("slow")] == []
