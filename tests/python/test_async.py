"""The asyncio client."""

import asyncio
import threading

import numpy as np
import pytest

import tenfold
from tests.support.climate import daily
from tests.support.servers import eventually

#: Hours of work, were nothing to stop it.
ENDLESS = np.broadcast_to(np.float32([1, 2]), (2**40, 2))


def test_it_has_every_call_of_the_client(target, folder):
    x = daily(periods=60)
    x.to_netcdf(folder / "t.nc")

    async def main():
        async with tenfold.AsyncClient(target, timeout=120) as client:
            sums = await asyncio.gather(*(client.sum([n, 1e100, -1e100]) for n in range(100)))
            assert sums == list(range(100))
            t = await client.run((await client.open(f"{folder.name}/t.nc")).sel, lat=50)
            (highest,) = await client.compute(t.max())
            assert highest == x.sel(lat=50).max()
            with tenfold.record_calls() as calls:
                assert await client.sum(np.ones(400_000)) == 400_000
                with pytest.raises(tenfold.AxisError):
                    await client.sum([1], axis=3)
            assert len(calls) == (0 if target == "embedded" else 2)

    asyncio.run(main())


@pytest.mark.parametrize("streams", [False, True])
def test_cancelling_stops_a_servers_work(start_server, streams):
    server = start_server("--max-expanded-elements", 2**50, "--threads", 1)

    async def main():
        async with tenfold.AsyncClient(server.address, max_calls=1) as client:
            await client.describe()
            call = client.compute(tenfold.lazy(ENDLESS).var()) if streams else client.var(ENDLESS)
            tasks = [asyncio.create_task(one) for one in (call, client.sum([1]))]
            is_working = lambda: server.metric("tenfold_memory_used_bytes") > 200_000  # noqa: E731
            assert await asyncio.to_thread(eventually, is_working)
            for task in reversed(tasks):
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task
            assert await client.sum([1, 2]) == 3

    asyncio.run(main())
    assert eventually(lambda: server.metric("tenfold_memory_used_bytes") == 0)
    assert eventually(lambda: any(call["status"] == "CANCELLED" for call in server.events("call")))


def test_a_timeout_stops_the_embedded_engine():
    async def main():
        async with tenfold.AsyncClient("embedded", max_calls=1) as client:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(client.var(ENDLESS), 0.1)
            assert await client.sum([1, 2]) == 3

    asyncio.run(main())


def test_a_tensor_that_is_stored_too_late_is_deleted(target, monkeypatch):
    stored, has_stored, may_return = [], threading.Event(), threading.Event()
    put = tenfold.Client.put

    def slow_put(self, x):
        stored.append(put(self, x))
        has_stored.set()
        may_return.wait(60)
        return stored[0]

    monkeypatch.setattr(tenfold.Client, "put", slow_put)

    async def main():
        async with tenfold.AsyncClient(target) as client:
            task = asyncio.create_task(client.put([1]))
            await asyncio.to_thread(has_stored.wait, 60)
            task.cancel()
            may_return.set()
            with pytest.raises(asyncio.CancelledError):
                await task
            with pytest.raises(tenfold.NotFoundError):
                await client.stored(stored[0].handle)

    asyncio.run(main())
