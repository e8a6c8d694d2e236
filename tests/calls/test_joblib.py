import os
import threading

import joblib
import numpy as np
import pytest
from joblib import Parallel, delayed

from tests.calls import functions
from tests.support import until
from tuiplan.api import Campaign, InputError
from tuiplan.joblib import cluster

pytestmark = pytest.mark.xdist_group("joblib")


@pytest.fixture(scope="module", autouse=True)
def on_the_cluster(shared_home):
    with cluster(home=shared_home):
        yield


def test_more_calls_than_joblib_hands_over_at_once_keep_their_order_and_names(shared_home):
    assert Parallel(n_jobs=3, batch_size=2)(map(delayed(hex), range(16))) == [*map(hex, range(16))]
    assert Campaign(shared_home).tasks(group="hex")[0].command == "hex(0) and 1 more"


def test_an_array_that_changes_between_two_uses_is_sent_anew():
    table = np.zeros(1 << 15)
    with Parallel() as parallel:
        for value in (1, 2):
            table[:] = value
            assert parallel(delayed(np.take)(table, at) for at in range(3)) == [value] * 3


def test_joblib_inside_a_call_stays_in_its_process():
    def inner():
        return {os.getpid(), *joblib.Parallel(2)(delayed(os.getpid)() for _ in range(2))}

    (pids,) = Parallel()([delayed(inner)()])
    assert len(pids) == 1
    assert os.getpid() not in pids


def test_an_exception_stops_the_other_calls(shared_home, gate):
    with pytest.raises(functions.Refusal):
        Parallel()([delayed(functions.refuse)("no"), delayed(functions.held)(gate)])
    until(lambda: Campaign(shared_home).tasks(group="held", state="cancelled"))


def test_a_late_call_that_cannot_be_pickled_raises_and_does_not_hang():
    with pytest.raises(InputError, match="cannot be sent to a node"):
        Parallel(n_jobs=2)(map(delayed(str), [1, 2, 3, 4, 5, 6, threading.Lock()]))
