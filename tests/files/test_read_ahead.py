import threading

import pytest

from streamclf.files.read_ahead import read_ahead


def test_each_item_is_prepared_once_and_in_order_whichever_thread_does_it():
    order = []
    assert list(read_ahead(iter(range(5000)), lambda n: order.append(n) or -n)) == [
        -n for n in range(5000)
    ]
    assert order == list(range(5000))


def test_an_item_is_given_while_the_reader_waits_for_the_next():
    taken = threading.Event()

    def trickle():
        yield 1
        taken.wait(30)
        yield 2 if taken.is_set() else None

    items = read_ahead(trickle(), str)
    assert next(items) == "1"
    taken.set()
    assert list(items) == ["2"]


@pytest.mark.parametrize("failing", ["reading", "preparing"])
def test_an_exception_comes_after_the_items_before_it(failing):
    def fail_at_20(n):
        return n + 0 // (n - 20)

    items = map(fail_at_20 if failing == "reading" else int, range(50))
    prepared = read_ahead(items, fail_at_20 if failing == "preparing" else int)
    assert [next(prepared) for _ in range(20)] == list(range(20))
    with pytest.raises(ZeroDivisionError):
        next(prepared)
