import os
import subprocess
import sys
import threading

import pytest

import streamclf
from streamclf.background import BackgroundExecutor, in_background

OUTLIVING_MAIN = """
import atexit, random, sys, threading, streamclf
model = streamclf.Blend()

def consume():
    threading.main_thread().join()
    for x in (random.random() for _ in range(1000)):
        model.learn_one({"x": x}, x > 0.5)

threading.Thread(target=consume).start()
atexit.register(model.save, sys.argv[1])
"""


def test_the_work_runs_on_a_named_thread_and_its_error_comes_back():
    assert in_background("fit", lambda: threading.current_thread().name).result().startswith("fit")
    with pytest.raises(ZeroDivisionError):
        in_background("fit", lambda: 1 / 0).result()


def test_results_come_in_order_even_where_no_thread_may_start(monkeypatch):
    def squares():
        with BackgroundExecutor("squares", threads=2) as threads:
            return list(threads.map(pow, range(50), [2] * 50))

    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    assert squares() == [n * n for n in range(50)]
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert squares() == [n * n for n in range(50)]


def test_an_executor_that_is_abandoned_leaves_no_thread_waiting():
    thread = BackgroundExecutor("abandoned").submit(threading.current_thread).result()
    thread.join(timeout=60)
    assert not thread.is_alive()


def test_a_model_learns_and_is_saved_after_the_main_thread_has_ended(tmp_path):
    script = [sys.executable, "-c", OUTLIVING_MAIN, tmp_path / "model"]
    assert subprocess.run(script, capture_output=True, text=True, check=True).stderr == ""
    assert streamclf.load(tmp_path / "model").predict_one({"x": 0.9}) is True


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has this policy")
def test_the_caller_keeps_its_scheduling_policy():
    before = os.sched_getscheduler(0)
    in_background("fit", int).result()
    assert os.sched_getscheduler(0) == before
