import os
import sys
import threading

import pytest

from streamclf.background import in_background


def test_the_work_runs_on_a_named_thread_and_its_error_comes_back():
    assert in_background("fit", lambda: threading.current_thread().name).result().startswith("fit")
    with pytest.raises(ZeroDivisionError):
        in_background("fit", lambda: 1 / 0).result()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has this policy")
def test_the_caller_keeps_its_scheduling_policy():
    before = os.sched_getscheduler(0)
    in_background("fit", int).result()
    assert os.sched_getscheduler(0) == before
