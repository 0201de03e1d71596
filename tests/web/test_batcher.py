import asyncio

import pytest

from streamclf.web import batcher


@pytest.mark.parametrize("is_answered", [True, False])
def test_a_batch_waits_for_the_last_ones_answers_but_not_for_ever(monkeypatch, is_answered):
    monkeypatch.setattr(batcher, "_SPACING_SECONDS", 60 if is_answered else 0.05)
    batches = []

    async def work(records, _):
        batches.append(records)
        return [asyncio.Future() for _ in records]

    async def send():
        queue = batcher.RequestBatcher(work)
        (answer,) = await queue.submit([b"a"])
        later = [queue.submit([b"b"])]
        await asyncio.sleep(0)
        later.append(queue.submit([b"c"]))
        if is_answered:
            answer.set_result(b"")
        await asyncio.wait_for(asyncio.gather(*later), 10)

    asyncio.run(send())
    assert batches == [[b"a"], [b"b", b"c"]]
